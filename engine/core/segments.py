"""Training sequences, and the packs of them that share a pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from engine.core.prompt import shared_length

# Segments share a pass only while its activations stay about those of one long episode.
_PACK_POSITIONS = 3000


@dataclass(frozen=True)
class Segment:
    """A token sequence to train on: one prompt and answer, or consecutive steps whose prompts extend one another."""

    tokens: tuple[int, ...]
    targets: tuple[int, ...]
    """The positions that the loss covers."""
    pairs: int
    avoided: bool = False
    """Whether its answers are to be made less likely."""

    @property
    def answer_lengths(self) -> list[int]:
        """How many targets each answer has. Its tokens stand together, and an observation parts it from the next."""
        return [len(list(run)) for _, run in groupby(target - place for place, target in enumerate(self.targets))]


@dataclass(frozen=True)
class Pack:
    segments: Sequence[Segment]
    shared: Sequence[int]
    """How many tokens each segment takes over from the one before it, and so does not compute."""

    @classmethod
    def of(cls, segments: Sequence[Segment], *, nested: bool = False) -> "Pack":
        """The segments share the start that all have in common or, if `nested`, all that each two neighbours have."""
        shared = [
            min(shared_length(before.tokens[:-1], segment.tokens), segment.targets[0] - 1)
            for before, segment in pairwise(segments)
        ]
        if not nested:
            shared = [min([segments[0].targets[0] - 1, *shared])] * len(shared)
        return cls(segments, [0, *shared])

    @property
    def positions(self) -> int:
        """How many go through the model. A segment's last token is only predicted."""
        return sum(len(segment.tokens) - 1 for segment in self.segments) - sum(self.shared)


def packs(batch: Sequence[Segment], *, nested: bool = False) -> list[Pack]:
    """The batch in groups that take one pass each, so that what they start with is computed once.

    Online updates are not `nested`: dropout's draws follow the layout, and a stored run must resume as it began.
    """
    groups: list[Pack] = []
    for segment in sorted(batch, key=lambda segment: segment.tokens):
        alone = Pack.of([segment])
        joined = Pack.of([*groups[-1].segments, segment], nested=nested) if groups else None
        limit = _PACK_POSITIONS + (alone.positions if nested else 0)
        if joined and joined.positions < min(limit, groups[-1].positions + alone.positions):
            groups[-1] = joined
        else:
            groups.append(alone)
    return groups
