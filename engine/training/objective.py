"""What training minimises. A new loss is another `Objective`, given to the `Trainer`."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from engine.core.segments import Pack

_AVOIDED_WEIGHT = 2.0
# Keeps the loss finite where an avoided answer's probability rounds to 1.
_LEAST_CHANCE = 1e-6


class Objective(Protocol):
    def __call__(self, logprobs: Tensor, pack: Pack, batch: Sequence[Pack]) -> Tensor:
        """One pack's share of the batch's loss. `logprobs` are those of its target tokens, segment by segment."""


def supervised(logprobs: Tensor, pack: Pack, batch: Sequence[Pack]) -> Tensor:
    """SFT, as a mean over the batch's target tokens. An avoided answer has the unlikelihood loss, -log(1 - p)."""
    loss = logprobs.new_zeros(())
    for segment, own in zip(pack.segments, logprobs.split([len(one.targets) for one in pack.segments]), strict=True):
        if segment.avoided:
            answers = torch.stack([answer.sum() for answer in own.split(segment.answer_lengths)])
            loss = loss - _AVOIDED_WEIGHT * (_LEAST_CHANCE - answers.expm1()).log().sum()
        else:
            loss = loss - own.sum()
    return loss / sum(len(segment.targets) for one in batch for segment in one.segments)
