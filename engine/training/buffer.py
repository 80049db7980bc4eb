"""Turn successful episodes into training sequences that equal the scoring sequences token for token."""

import random
from collections.abc import Iterator, Sequence

from engine.agent.actor import with_thought
from engine.core.prompt import Prompt
from engine.core.records import Episode, Step
from engine.core.segments import Segment
from engine.models.chat import ChatFormat
from envs.errors import BadInputError


def segments_of(episode: Episode, chat: ChatFormat, *, with_thoughts: bool) -> list[Segment]:
    segments: list[Segment] = []
    substituted: list[Segment] = []
    for step in episode.exemplary_steps:
        if rationale := with_thoughts and _overruling_rationale(step):
            substituted.append(_pair(step, chat, with_thoughts, rationale))
            continue
        pair = _pair(step, chat, with_thoughts)
        if segments and pair.tokens[: len(segments[-1].tokens)] == segments[-1].tokens:
            earlier = segments.pop()
            pair = Segment(pair.tokens, earlier.targets + pair.targets, earlier.pairs + 1)
        segments.append(pair)
    return segments + substituted


def batches(segments: Sequence[Segment], pairs: int, draw: random.Random) -> Iterator[list[Segment]]:
    """Endless batches of whole segments with at least `pairs` pairs, or the whole buffer if it has fewer."""
    if not segments:
        raise BadInputError("The successes have no admissible action to train on. Play more episodes first.")
    pairs = min(pairs, sum(segment.pairs for segment in segments))
    batch: list[Segment] = []
    while True:
        for segment in draw.sample(segments, len(segments)):
            batch.append(segment)
            if sum(taken.pairs for taken in batch) >= pairs:
                yield batch
                batch = []


def _overruling_rationale(step: Step) -> str | None:
    overruled = step.chosen_by == "critic" and step.action != step.actor_action
    return step.critique.rationale if overruled and step.critique else None


def _pair(step: Step, chat: ChatFormat, with_thoughts: bool, rationale: str | None = None) -> Segment:
    assert step.prompt is not None and step.action is not None
    prompt = step.prompt
    before_thought = Prompt(prompt.fragments[:-1])
    if rationale:
        prompt = with_thought(chat, before_thought, rationale)
    tokens = prompt.tokens + chat.action(step.action).tokens
    first_target = len(before_thought.tokens if with_thoughts else prompt.tokens)
    return Segment(tokens, tuple(range(first_target, len(tokens))), pairs=1)
