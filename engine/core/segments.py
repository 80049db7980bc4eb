"""Training sequences, and the groups of them that share a pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.core.prompt import shared_length

# Segments share a pass only while its activations stay about those of one long episode.
_PACK_POSITIONS = 3000


@dataclass(frozen=True)
class Segment:
    """Consecutive steps whose prompts extend one another, so that one pass trains them all."""

    tokens: tuple[int, ...]
    targets: tuple[int, ...]
    """The positions that the loss covers."""
    pairs: int


def packs(batch: Sequence[Segment]) -> list[list[Segment]]:
    """The batch in groups that take one pass each, so that the instruction they start with is computed once."""
    groups: list[list[Segment]] = []
    for segment in sorted(batch, key=lambda segment: segment.tokens):
        if groups and positions([*groups[-1], segment]) < min(
            _PACK_POSITIONS, positions(groups[-1]) + positions([segment])
        ):
            groups[-1].append(segment)
        else:
            groups.append([segment])
    return groups


def common_start(pack: Sequence[Segment]) -> int:
    """How many tokens all of a pack's segments begin with, before any that predicts a target."""
    if len(pack) == 1:
        return 0
    return min(min(shared_length(pack[0].tokens, segment.tokens), segment.targets[0] - 1) for segment in pack)


def positions(pack: Sequence[Segment]) -> int:
    """What a pack puts through the model. A segment's last token is only predicted."""
    return sum(len(segment.tokens) - 1 for segment in pack) - common_start(pack) * (len(pack) - 1)
