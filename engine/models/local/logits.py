"""Read predictions off a pass's logits, with two transfers from the device however many actions there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from engine.models.requests import Branch, Prediction, Sampling


@dataclass(frozen=True)
class LogitRows:
    """The rows of a pass that predict a branch's next token, and each token of each of its continuations."""

    branch: Branch
    tip: int
    paths: Sequence[Sequence[int]]


def read(logits: Tensor, projected: Sequence[int], readings: Sequence[LogitRows]) -> list[Prediction]:
    """`projected` are the rows of the pass that `logits` has."""
    logprobs, place = logits.float().log_softmax(-1), {row: index for index, row in enumerate(projected)}
    rows = [reading.tip for reading in readings] + [row for one in readings for row in chain(*one.paths)]
    scored = [token for reading in readings for token in chain(*reading.branch.continuations)]
    row_index = torch.tensor([place[row] for row in rows], device=logits.device)
    scored_index = torch.tensor(scored, dtype=torch.long, device=logits.device)

    tips = [logprobs[place[reading.tip]] for reading in readings]
    chosen = _likeliest(logprobs)[row_index[: len(readings)]]
    for index, reading in enumerate(readings):
        if reading.branch.sampling:
            chosen[index] = _sample(tips[index], reading.branch.sampling)
        elif reading.branch.allowed is not None:
            bits = np.unpackbits(
                np.frombuffer(reading.branch.allowed, np.uint8), count=len(tips[index]), bitorder="little"
            )
            chosen[index] = tips[index].masked_fill(torch.from_numpy(bits == 0).to(logits.device), -torch.inf).argmax()
    values = logprobs[row_index, torch.cat([chosen, scored_index])].tolist()
    of_actions = iter(values[len(readings) :])
    return [
        Prediction(
            token,
            logprob,
            tip.topk(reading.branch.alternatives).indices.tolist() if reading.branch.alternatives else [],
            [list(islice(of_actions, len(path))) for path in reading.paths],
        )
        for reading, tip, token, logprob in zip(readings, tips, chosen.tolist(), values, strict=False)
    ]


def _likeliest(logprobs: Tensor) -> Tensor:
    """Each row's. On a CPU, numpy finds it ten times as fast as torch."""
    return torch.from_numpy(logprobs.numpy().argmax(1)) if logprobs.is_cpu else logprobs.argmax(1)


def _sample(logprobs: Tensor, sampling: Sampling) -> Tensor:
    """By Gumbel noise, under which rounding changes the token only at a near-tie. A cumulative sum is less stable."""
    scaled = logprobs / sampling.temperature
    if sampling.top_p < 1:
        probs, order = scaled.softmax(-1).sort(descending=True)
        beyond = torch.empty_like(order, dtype=torch.bool).scatter_(0, order, probs.cumsum(0) - probs >= sampling.top_p)
        scaled = scaled.masked_fill(beyond, -torch.inf)
    uniform = torch.rand(len(scaled), generator=torch.Generator().manual_seed(sampling.seed))
    return (scaled - (-uniform.to(scaled.device).log()).log()).argmax()
