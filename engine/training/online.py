"""Online fine-tuning: when to update, on what, and which adapter is in force. All of it is read from the store."""

import math
import time
from itertools import islice

from engine.core.events import Driver, Training, Updated
from engine.core.records import Rollout, Run, Update
from engine.core.seeding import seeded
from engine.core.segments import Segment, packs
from engine.core.trained_on import task_hashes, trained_on, with_trained_on
from engine.models.local.devices import release_memory
from engine.models.local.loading import LocalModel
from engine.store import Store
from engine.training.buffer import batches, segments_of
from engine.training.trainer import DivergedError, Trainer
from envs.errors import BadInputError


class OnlineSFT:
    def __init__(self, run: Run, store: Store, model: LocalModel) -> None:
        self._run, self._store, self._model = run, store, model
        # The stored version last put into the network, and the network's own count at that moment.
        self._loaded: tuple[int, int] | None = None
        self._successes: dict[int, tuple[list[Segment], set[str]]] = {}

    def latest_version(self) -> int:
        return self._store.latest_version(self._run.id)

    def successes_wanted(self) -> float:
        """How many more bring on the next update."""
        settings = self._run.settings
        so_far = self._store.successes_since_update(self._run.id, with_steered=settings.train_on_steered)
        updates = self._store.updates(self._run.id) if settings.rescue else []
        so_far += sum(not updates or number > updates[-1].after_episode for number in self._rescues())
        return (settings.sft_every or math.inf) - so_far

    async def activate(self, version: int) -> None:
        """Make a stored adapter the actor's, which also undoes an update that was cut short."""
        network = self._model.network
        if self._loaded != (version, network.weights_version("actor")):
            adapter = self._store.adapter(self._run.id, version)
            await self._model.scheduler.work(network.load_adapter, adapter)
            self._loaded = version, network.weights_version("actor")

    async def update(self, driver: Driver, *, with_steered: bool = False) -> None:
        """Train the latest adapter on the whole buffer, and store the result as the next version."""
        update = await self._train(driver, with_steered)
        await self.activate(update.version)
        await self._model.scheduler.work(release_memory)
        await driver.notice(Updated(update))

    async def _train(self, driver: Driver, with_steered: bool) -> Update:
        settings, model, started = self._run.settings, self._model, time.perf_counter()
        buffer, version = self._buffer(with_steered), self.latest_version() + 1
        if not buffer:
            raise BadInputError("There is no successful episode to train on yet.")
        assert settings.learning_rate is not None
        await driver.notice(Training(version, (), settings.sft_steps))
        successes = [self._success(number) for number in buffer]
        segments = [segment for own, _ in successes for segment in own]
        draw = seeded(settings.seed, version, "update")
        start = self._store.adapter(self._run.id, version - 1)
        trainer = await model.scheduler.work(Trainer, model, settings, start, draw.getrandbits(63))
        adapter = await model.scheduler.work(trainer.save)

        losses: list[float] = []
        diverged = False
        try:
            for batch in islice(batches(segments, settings.sft_pairs, draw), settings.sft_steps):
                losses.append(await trainer.learn(packs(batch), settings.learning_rate))
                await driver.notice(Training(version, tuple(losses), settings.sft_steps))
            adapter = await model.scheduler.work(trainer.save)
        except DivergedError:
            diverged = True

        learnt = [] if diverged else [hashes for _, hashes in successes]
        adapter = with_trained_on(adapter, trained_on(start).union(*learnt))
        update = Update(
            version=version,
            after_episode=self._store.last_ended(self._run.id),
            episodes=len(buffer),
            pairs=sum(segment.pairs for segment in segments),
            losses=tuple(losses),
            training_tokens=trainer.training_tokens,
            seconds=time.perf_counter() - started,
            diverged=diverged,
        )
        self._store.add_update(self._run.id, update, adapter, keep_earlier=settings.keep_adapters == "all")
        return update

    def _buffer(self, with_steered: bool = False) -> list[int]:
        with_steered = with_steered or self._run.settings.train_on_steered
        return sorted([*self._store.success_numbers(self._run.id, with_steered=with_steered), *self._rescues()])

    def _rescues(self) -> dict[int, Rollout]:
        return self._store.rescues(self._run.id) if self._run.settings.rescue else {}

    def _success(self, number: int) -> tuple[list[Segment], set[str]]:
        """Its training sequences and its task's hashes. They never change, so they are not read at every update."""
        if number not in self._successes:
            store, run, rescue = self._store, self._run.id, self._rescues().get(number)
            episode = store.rescued(run, rescue) if rescue else store.episode(run, number)
            with_thoughts = self._run.settings.sft_target == "thought+action"
            self._successes[number] = (
                segments_of(episode, self._model.chat, with_thoughts=with_thoughts),
                task_hashes(self._run.settings, episode.task, episode.steps[0].observation),
            )
        return self._successes[number]
