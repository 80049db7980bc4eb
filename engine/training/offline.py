"""Train an adapter before any evaluation: on an expert's play, or on a stored run's successes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch

from engine.core.records import Adapter, Episode, Step, top_action
from engine.core.seeding import seeded
from engine.core.segments import Segment, packs
from engine.core.settings import Settings
from engine.models.local.loading import LocalModel
from engine.training.buffer import batches, segments_of
from engine.training.trainer import Trainer

_WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class Check:
    """The actor on held-out steps, given the teacher's history and thought."""

    steps: int
    agreement: float
    """The share of them whose top-scored action is the teacher's."""
    loss: float
    """The mean negative log-probability of the teacher's action."""


@dataclass(frozen=True)
class Lesson:
    adapter: Adapter
    episodes: int
    pairs: int
    losses: list[float]
    training_tokens: int
    before: Check | None
    after: Check | None


@dataclass(frozen=True)
class OfflineSFT:
    model: LocalModel
    settings: Settings
    on_progress: Callable[[str, float], None]

    async def teach(self, episodes: Sequence[Episode], start: Adapter | None, epochs: int, held_out: int) -> Lesson:
        """`episodes` are successes with prompts. The adapter is kept, and so also checked, in float16."""
        model, settings, draw = self.model, self.settings, seeded(self.settings.seed, "teach")
        shuffled = draw.sample(episodes, len(episodes))
        unseen, taught = shuffled[:held_out], shuffled[held_out:]
        with_thoughts = settings.sft_target == "thought+action"
        segments = [part for one in taught for part in segments_of(one, model.chat, with_thoughts=with_thoughts)]
        pairs = sum(segment.pairs for segment in segments)
        plan = list(_up_to(batches(segments, settings.sft_pairs, draw), pairs * epochs))

        trainer = await model.scheduler.work(Trainer, model, settings, start, draw.getrandbits(63))
        before, losses = await self._check(unseen, "Checking before"), []
        for done, batch in enumerate(plan):
            losses.append(
                await trainer.learn(packs(batch, nested=True), settings.learning_rate * _schedule(done, len(plan)))
            )
            recent = losses[-10:]
            self.on_progress(f"Training: loss {sum(recent) / len(recent):.3f}", (done + 1) / len(plan))
        adapter = await model.scheduler.work(model.network.save_adapter, settings, "actor", torch.float16)
        await model.scheduler.work(model.network.load_adapter, adapter)
        after = await self._check(unseen, "Checking after")
        return Lesson(adapter, len(taught), pairs, losses, trainer.training_tokens, before, after)

    async def _check(self, episodes: Sequence[Episode], doing: str) -> Check | None:
        agreed, losses = [], []
        for done, episode in enumerate(episodes):
            self.on_progress(doing, done / len(episodes))
            actor = self.model.session("actor", self.settings.max_context)
            for step in episode.steps:
                assert step.prompt is not None and step.action is not None
                actions = list(dict.fromkeys([*step.observation.actions, step.action]))
                scores = await actor.call(Step(step.number, step.observation)).score(step.prompt, actions)
                agreed.append(top_action(scores).text == step.action)
                losses.append(-scores[actions.index(step.action)].logprob)
        return Check(len(agreed), sum(agreed) / len(agreed), sum(losses) / len(losses)) if agreed else None


def _up_to(endless: Iterator[list[Segment]], pairs: int) -> Iterator[list[Segment]]:
    while pairs > 0:
        batch = next(endless)
        pairs -= sum(segment.pairs for segment in batch)
        yield batch


def _schedule(done: int, total: int) -> float:
    """A short linear warm-up, then linear decay towards zero."""
    warm_up = math.ceil(total * _WARM_UP_SHARE)
    return min((done + 1) / warm_up, (total - done) / (total - warm_up + 1))
