"""What training minimises. A new loss is another `Objective`, given to the `Trainer`."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from engine.core.segments import Pack


class Objective(Protocol):
    def __call__(self, logprobs: Tensor, pack: Pack, batch: Sequence[Pack]) -> Tensor:
        """One pack's share of the batch's loss. `logprobs` are those of its target tokens, segment by segment."""


def supervised(logprobs: Tensor, pack: Pack, batch: Sequence[Pack]) -> Tensor:
    """SFT: the mean negative log-probability of the batch's target tokens."""
    return -logprobs.sum() / sum(len(segment.targets) for one in batch for segment in one.segments)
