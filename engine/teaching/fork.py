"""Train on what a person has just corrected in a fork."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from engine.core.events import Driver, Training, Updated
from engine.core.records import Episode, Update
from engine.core.seeding import seeded
from engine.core.segments import Pack, packs
from engine.core.trained_on import task_hashes, trained_on, with_trained_on
from engine.models.local.loading import LocalModel
from engine.store import Store
from engine.teaching.options import LEARNING_RATE
from engine.training.buffer import segments_of
from engine.training.objective import supervised
from engine.training.trainer import Trainer

_EVEN_ODDS = math.log(0.5)


class _Watched:
    """Plain SFT, which keeps the log-probability that each action had."""

    def __init__(self) -> None:
        self.actions: list[float] = []

    def __call__(self, logprobs: Tensor, pack: Pack, batch: Sequence[Pack]) -> Tensor:
        lengths = [length for segment in pack.segments for length in segment.answer_lengths]
        self.actions += [action.sum().item() for action in logprobs.split(lengths)]
        return supervised(logprobs, pack, batch)


async def learn_correction(episode: Episode, model: LocalModel, store: Store, driver: Driver) -> None:
    """Store the result as the fork's next adapter. The actor's own, which other screens are using, stays as it is.

    The steps before the correction are its anchor, and it stops as soon as the actor would take them all.
    """
    settings, started, work = store.run(episode.run).settings, time.perf_counter(), model.scheduler.work
    last = max(step.number for step in episode.steps if step.is_corrected)
    segments = segments_of(replace(episode, steps=episode.steps[: last + 1]), model.chat, with_thoughts=False)
    version = store.latest_version(episode.run) + 1
    before = (episode.run, version - 1) if version > 1 else (store.root(episode.run).id, episode.adapter_version)
    start = store.adapter(*before)
    await driver.notice(Training(version, (), settings.sft_steps))
    seed, fresh = seeded(settings.seed, version, "update").getrandbits(63), start and replace(start, optimiser=None)
    trainer = await work(Trainer, model, settings, fresh, seed, "trial")
    losses, learnt = list[float](), False
    while len(losses) < settings.sft_steps and not learnt:
        watched = _Watched()
        losses.append(await trainer.learn(packs(segments, nested=True), LEARNING_RATE, watched))
        learnt = min(watched.actions) > _EVEN_ODDS
        await driver.notice(Training(version, tuple(losses), settings.sft_steps))
    hashes = trained_on(start) | task_hashes(settings, episode.task, episode.steps[0].observation)
    adapter, pairs = with_trained_on(await work(trainer.save), hashes), sum(segment.pairs for segment in segments)
    update = Update(
        version, episode.number, 1, pairs, tuple(losses), trainer.training_tokens, time.perf_counter() - started
    )
    store.add_update(episode.run, update, adapter, keep_earlier=True)
    await driver.notice(Updated(update))
