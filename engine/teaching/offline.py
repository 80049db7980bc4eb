"""Train an adapter on fixed examples, before any evaluation."""

import math
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from engine.core.prompt import ACTION_CUE, Prompt
from engine.core.records import Episode, Role, Step, top_action
from engine.core.seeding import seeded
from engine.core.segments import Segment, packs
from engine.core.settings import Settings
from engine.models.drafts import Drafter
from engine.models.local.loading import LocalModel
from engine.training.buffer import segments_of
from engine.training.trainer import Trainer
from envs.tool_calls import first_json, parse_call

_WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class OfflineSFT:
    """Its examples are episodes whose steps have the role's prompt, with the teacher's reasoning, and the action.

    The actions of one that was lost are pushed down.
    """

    model: LocalModel
    settings: Settings
    role: Role
    rounds: int

    def plan(self, episodes: Sequence[Episode], epochs: int, round_number: int) -> list[list[Segment]]:
        """A round's batches, in order."""
        draw = seeded(self.settings.seed, "teach", round_number)
        return [batch for _ in range(epochs) for batch in self._epoch(episodes, draw)]

    async def train(
        self, trainer: Trainer, plan: Sequence[Sequence[Segment]], round_number: int, done: int
    ) -> AsyncIterator[float]:
        """Take the round's optimiser steps after the first `done`, yielding each one's loss."""
        assert self.settings.learning_rate is not None
        for number in range(done, len(plan)):
            # Seeded for each step, so that dropout draws the same after an interruption.
            await self.model.scheduler.work(
                trainer.seed, seeded(self.settings.seed, round_number, number).getrandbits(63)
            )
            rate = self.settings.learning_rate * schedule(round_number * len(plan) + number, self.rounds * len(plan))
            yield await trainer.learn(packs(plan[number], nested=True), rate)

    async def check(self, episodes: Sequence[Episode], on_progress: Callable[[float], None]) -> dict[str, float] | None:
        """On held-out steps: how many, the share whose top action is the teacher's, and that action's mean loss.

        The actor is given the teacher's thought. A critic writes its own rationale, as the teacher's tells the answer.
        """
        agreed, losses = [], []
        drafter = Drafter()
        for done, episode in enumerate(episodes):
            on_progress(done / len(episodes))
            session = self.model.session(self.role, self.settings.max_context, drafter)
            for step in episode.steps:
                assert step.prompt is not None and step.action is not None
                prompt, call = step.prompt, session.call(Step(step.number, step.observation))
                if self.role == "critic":
                    prompt = Prompt(prompt.fragments[:-1])
                    _, own = await call.generate_line(prompt, self.settings.rationale_tokens, then=f"\n{ACTION_CUE}")
                    prompt = prompt.then(own)
                actions = list(dict.fromkeys([*step.observation.actions, step.action]))
                scores = await call.score(prompt, actions)
                right = scores[actions.index(step.action)]
                if parse_call(step.action):
                    # A call has no listed rivals, so it counts only if it is what the model would write.
                    written = await call.generate(prompt, len(right.token_ids), stop="")
                    agreed.append(first_json(written.text) == first_json(self.model.chat.spelled(step.action)))
                else:
                    agreed.append(top_action(scores) is right)
                losses.append(-right.logprob)
        if not agreed:
            return None
        return {"steps": len(agreed), "agreement": sum(agreed) / len(agreed), "loss": sum(losses) / len(losses)}

    def _epoch(self, episodes: Sequence[Episode], draw: random.Random) -> Iterator[list[Segment]]:
        """Batches of whole episodes that start alike, so that an optimiser step computes their prefix only once."""
        with_thoughts = self.role == "critic" or self.settings.sft_target == "thought+action"
        filling: dict[tuple[int, ...] | None, list[Segment]] = defaultdict(list)

        def add(prefix: tuple[int, ...] | None, segments: list[Segment]) -> Iterator[list[Segment]]:
            filling[prefix] += segments
            if sum(segment.pairs for segment in filling[prefix]) >= self.settings.sft_pairs:
                yield filling.pop(prefix)

        for episode in draw.sample(episodes, len(episodes)):
            won = episode.ending == "success"
            if segments := segments_of(episode, self.model.chat, with_thoughts=with_thoughts and won):
                first = episode.exemplary_steps[0].prompt
                yield from add(first.prefix if first else None, [replace(one, avoided=not won) for one in segments])
        for prefix in list(filling):
            yield from add(None, filling.pop(prefix))
        yield from filling.values()


def schedule(done: int, total: int) -> float:
    """A short linear warm-up, then linear decay towards zero."""
    warm_up = math.ceil(total * _WARM_UP_SHARE)
    return min((done + 1) / warm_up, (total - done) / (total - warm_up + 1))
