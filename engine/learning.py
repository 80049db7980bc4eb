"""Online fine-tuning: when to update, on what, and which adapter is in force. All of it is read from the store."""

import time
from itertools import islice

from engine.buffer import batches, segments_of
from engine.events import Driver, Training, Updated
from engine.models.loading import LocalModel
from engine.models.training import Trainer
from engine.records import Run, Update
from engine.situation import seeded
from engine.store import Store
from envs.errors import BadInputError


class Learner:
    def __init__(self, run: Run, store: Store, model: LocalModel) -> None:
        self._run, self._store, self._model = run, store, model
        # The stored version last put into the network, and the network's own count at that moment.
        self._loaded: tuple[int, int] | None = None

    def latest_version(self) -> int:
        updates = self._store.updates(self._run.id)
        return updates[-1].version if updates else 0

    def is_due(self) -> bool:
        updates = self._store.updates(self._run.id)
        learned_up_to = updates[-1].after_episode if updates else -1
        return 0 < self._run.settings.sft_every <= sum(number > learned_up_to for number in self._buffer())

    async def activate(self, version: int) -> None:
        """Make a stored adapter the actor's, which also undoes an update that was cut short."""
        network = self._model.network
        if self._loaded != (version, network.tuned_version):
            adapter = self._store.adapter(self._run.id, version) if version else None
            await self._model.owner.work(network.load_adapter, adapter)
            self._loaded = version, network.tuned_version

    async def update(self, driver: Driver, *, with_steered: bool = False) -> None:
        """Train the latest adapter on the whole buffer, and store the result as the next version."""
        settings, model, started = self._run.settings, self._model, time.perf_counter()
        buffer, version = self._buffer(with_steered), self.latest_version() + 1
        if not buffer:
            raise BadInputError("There is no successful episode to train on yet.")
        await driver.notice(Training(version, (), settings.sft_steps))
        with_thoughts = settings.sft_target == "thought+action"
        segments = [
            segment
            for number in buffer
            for segment in segments_of(
                self._store.episode(self._run.id, number), model.chat, with_thoughts=with_thoughts
            )
        ]
        draw = seeded(settings.seed, version, "update")
        start = self._store.adapter(self._run.id, version - 1) if version > 1 else None
        trainer = await model.owner.work(Trainer, model.network, model.backend, settings, start, draw.getrandbits(63))

        losses: list[float] = []
        training_tokens = 0
        for batch in islice(batches(segments, settings.sft_pairs, draw), settings.sft_steps):
            targets = sum(len(segment.targets) for segment in batch)
            losses.append(sum([await model.owner.work(trainer.accumulate, segment, targets) for segment in batch]))
            await model.owner.work(trainer.step)
            training_tokens += sum(len(segment.tokens) - 1 for segment in batch)
            await driver.notice(Training(version, tuple(losses), settings.sft_steps))

        update = Update(
            version=version,
            after_episode=max(episode.number for episode in self._store.episodes(self._run.id) if episode.ending),
            episodes=len(buffer),
            pairs=sum(segment.pairs for segment in segments),
            losses=tuple(losses),
            training_tokens=training_tokens,
            seconds=time.perf_counter() - started,
        )
        adapter = await model.owner.work(trainer.save)
        self._store.add_update(self._run.id, update, adapter, keep_earlier=settings.keep_adapters == "all")
        self._loaded = version, model.network.tuned_version
        await driver.notice(Updated(update))

    def _buffer(self, with_steered: bool = False) -> list[int]:
        successes = self._store.successes(
            self._run.id, with_steered=with_steered or self._run.settings.train_on_steered
        )
        return [episode.number for episode in successes]
