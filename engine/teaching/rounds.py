"""`teach`: rounds of gathering examples and training on them, each saved so that an interruption loses little."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from engine.agent.actor import attach_prompts
from engine.agent.agent import Agent
from engine.core.records import Adapter, Episode, Step, Update
from engine.core.seeding import seeded
from engine.core.trained_on import task_hashes, trained_on, with_trained_on
from engine.core.validation import changed
from engine.teaching.labels import labelled_for_critic, relabelled_for_actor
from engine.teaching.offline import OfflineSFT
from engine.teaching.options import Lesson, NothingToTeachError
from engine.teaching.progress import LessonFile
from engine.teaching.rollouts import advised_play
from engine.training.trainer import Trainer
from envs.protocol import Advice, Briefing, Environment

_CHECKPOINT_SECONDS = 20.0
_MOST_HELD_OUT = 20
_FAULTS_IN_A_ROW = 3


@dataclass
class Teaching:
    lesson: Lesson
    agent: Agent
    file: LessonFile
    on_progress: Callable[[str, float], None]

    def __post_init__(self) -> None:
        assert self.agent.actor is not None
        self._model, self._settings, self._role = self.agent.actor, self.agent.settings, self.lesson.role
        self._starts = self.file.starting_adapters()
        self._sft = OfflineSFT(self._model, self._settings, self._role, rounds=max(1, self.lesson.on_policy))

    async def run(self, environment: Environment | None) -> tuple[Adapter, dict[str, Any]]:
        """The adapter, in float16, and what `teach --json` says of it. With no environment, nothing is played."""
        count, rounds = len(self.file.tasks()), self._sft.rounds
        unseen: list[Episode] = []
        episodes = pairs = avoided = 0
        hashes = set(trained_on(self._first()))
        for number in range(rounds):
            part = range(count * number // rounds, count * (number + 1) // rounds)
            if environment:
                await self._gather(environment, part, number)
            taught = self.file.examples(part)
            if number == 0:
                unseen, taught = self._hold_out(taught)
            if "before" not in self.file.notes():
                self.file.note("before", await self._check(self._latest(), unseen, "Checking before"))
            await self._train(taught, part, number)
            episodes, pairs = episodes + len(taught), pairs + sum(len(episode.steps) for episode in taught)
            avoided += sum(len(episode.steps) for episode in taught if episode.ending != "success")
            for episode in taught:
                assert episode.last_observation is not None
                hashes |= task_hashes(self._settings, episode.task, episode.last_observation)

        work, network, checkpoints = self._model.scheduler.work, self._model.network, self.file.checkpoints()
        await work(network.load_adapter, self._latest(), self._role)
        adapter = await work(network.save_adapter, self._settings, self._role, torch.float16)
        return with_trained_on(adapter, hashes), {
            "role": self._role,
            "episodes": episodes,
            "pairs": pairs,
            "avoided": avoided,
            "losses": [loss for checkpoint in checkpoints for loss in checkpoint.losses],
            "training_tokens": sum(checkpoint.training_tokens for checkpoint in checkpoints),
            "skipped": self.file.notes().get("skipped", []),
            "before": self.file.notes()["before"],
            "after": await self._check(adapter, unseen, "Checking after"),
        }

    def _first(self) -> Adapter | None:
        """A critic with no adapter of its own starts from the actor's, which already knows the world."""
        return self._starts[self._role] or self._starts["actor"]

    def _latest(self) -> Adapter | None:
        return self.file.latest_adapter() or self._first()

    async def _gather(self, environment: Environment, part: range, number: int) -> None:
        first = self.file.tasks_done()
        if not (tasks := self.file.tasks()[first : part.stop]):
            return
        agent = Agent(changed(self._settings, method="expert"))
        if self.lesson.on_policy:
            agent = self.agent
            for role, adapter in {**self._starts, self._role: self._latest()}.items():
                await agent.activate(role, adapter)
            if self.lesson.stand_in:
                simulated = changed(self._settings, critic=self.lesson.stand_in, critic_adapter=None)
                agent = replace(agent, settings=simulated)
            elif agent.critic and (self._role == "actor" or not (number or self._starts["critic"])):
                agent = replace(agent, settings=changed(self._settings, gate="never"))
        doing = self._in_round(f"the {'actor' if self.lesson.on_policy else 'expert'} plays", number)
        self.on_progress(doing, (first - part.start) / len(part))
        faults: list[Exception] = []
        async for played in advised_play(agent, environment, tasks, first - part.start):
            if isinstance(played, Exception):
                # Failed tasks are stored only once another has worked, so that a mended cause lets them be played.
                faults.append(played)
                if len(faults) == min(_FAULTS_IN_A_ROW, len(part)):
                    raise played
                continue
            self._skip(faults)
            episode = played[0]
            self.file.add_examples(episode.task, self._examples(*played), episode.steps[0].observation)
            self.on_progress(doing, (episode.number + 1) / len(part))
        self._skip(faults)

    def _skip(self, faults: list[Exception]) -> None:
        while faults:
            task = self.file.tasks()[self.file.tasks_done()]
            self.file.note("skipped", [*self.file.notes().get("skipped", []), f"{task.id}: {faults.pop(0)}"])
            self.file.add_examples(task, [])

    def _examples(self, episode: Episode, advice: list[Advice | None], briefing: Briefing) -> list[Step]:
        settings, session = self._settings, self._model.session(self._role, self._settings.max_context)
        if not self.lesson.on_policy and not (episode.ending == "success" and all(advice)):
            return []
        if self._role == "critic":
            draw = seeded(settings.seed, "label", episode.task.id)
            return labelled_for_critic(episode, advice, briefing, settings, session, draw)
        if self.lesson.on_policy:
            return relabelled_for_actor(episode, advice, settings, session)
        for step, advised in zip(episode.steps, advice, strict=True):
            if settings.chooses_to_think and advised and advised.is_guess:
                step.thought = None
        return attach_prompts(episode, briefing, settings, session).steps

    def _hold_out(self, episodes: list[Episode]) -> tuple[list[Episode], list[Episode]]:
        if not episodes:
            failed = "advised on none of these steps" if self.lesson.on_policy else "solved none of these tasks"
            raise NothingToTeachError(f"The expert {failed}. Raise --max-steps, or teach --from a stored run.")
        corrected = list(filter(_is_correction, episodes))
        episodes = [episode for episode in episodes if not _is_correction(episode)]
        count = self.lesson.held_out
        count = min(_MOST_HELD_OUT, (len(episodes) + 8) // 10) if count is None else count
        if count >= len(episodes) + any(episode.ending == "success" for episode in corrected):
            kind = "first round's episodes" if self.lesson.on_policy else "successes"
            raise NothingToTeachError(f"--held-out {count} leaves none of the {len(episodes)} {kind} to train on.")
        shuffled = seeded(self._settings.seed, "teach").sample(episodes, len(episodes))
        return shuffled[:count], shuffled[count:] + corrected

    async def _check(self, adapter: Adapter | None, episodes: list[Episode], doing: str) -> dict[str, float] | None:
        if episodes:
            await self._model.scheduler.work(self._model.network.load_adapter, adapter, self._role)
        return await self._sft.check(episodes, lambda share: self.on_progress(doing, share))

    async def _train(self, episodes: list[Episode], part: range, number: int) -> None:
        work, plan = self._model.scheduler.work, self._sft.plan(episodes, self.lesson.epochs, number)
        losses = [loss for saved in self.file.checkpoints() if saved.after_episode == part[-1] for loss in saved.losses]
        if len(losses) == len(plan):
            return
        seed = seeded(self._settings.seed, "adapter").getrandbits(63)
        trainer = await work(Trainer, self._model, self._settings, self._latest(), seed, self._role)
        saved, saved_at = len(losses), time.monotonic()
        async for loss in self._sft.train(trainer, plan, number, len(losses)):
            losses.append(loss)
            if (seconds := time.monotonic() - saved_at) >= _CHECKPOINT_SECONDS or len(losses) == len(plan):
                version, tokens = len(self.file.checkpoints()) + 1, trainer.training_tokens
                checkpoint = Update(version, part[-1], len(episodes), 0, tuple(losses[saved:]), tokens, seconds)
                self.file.add_checkpoint(checkpoint, await work(trainer.save))
                saved, saved_at, trainer.training_tokens = len(losses), time.monotonic(), 0
            recent = losses[-10:]
            doing = self._in_round(f"training: loss {sum(recent) / len(recent):.3f}", number)
            self.on_progress(doing, len(losses) / len(plan))

    def _in_round(self, doing: str, number: int) -> str:
        rounds = self._sft.rounds
        return f"Round {number + 1} of {rounds}, {doing}" if rounds > 1 else doing.capitalize()


def _is_correction(episode: Episode) -> bool:
    """These are never held out. Corrected wins are too few to spare, and a loss has no right answers to check."""
    return episode.ending != "success" or any(step.is_corrected for step in episode.steps)
