"""The one episode loop. `eval` lets it run; the inspector holds it and steers it."""

from dataclasses import dataclass, replace

from engine.acting import NOTHING_HAPPENS, carry_out, is_admissible
from engine.critic import consult_critic
from engine.events import Acted, AskCritic, Driver, EpisodeEnded, EpisodeStarted, StepStarted
from engine.experience import Experience
from engine.methods import find_method
from engine.records import Ending, Episode, Outcome, Step
from engine.settings import Settings
from engine.situation import Cast, Situation
from engine.store import Store
from engine.threaded import ThreadedEnvironment
from envs.protocol import Briefing, Observation


@dataclass(frozen=True)
class EpisodeLoop:
    settings: Settings
    environment: ThreadedEnvironment
    briefing: Briefing
    cast: Cast
    store: Store
    driver: Driver
    experience: Experience

    async def play(self, episode: Episode, observation: Observation) -> None:
        """Play a stored episode from `observation` to its end, committing each step as it happens."""
        try:
            await self.driver.notice(EpisodeStarted(episode))
            while episode.ending is None:
                observation = await self._step(episode, observation)
        except BaseException as error:
            if episode.ending is None:
                episode.ending, episode.error = "interrupted", str(error) or None
                self.store.end_episode(episode)
            raise
        await self.driver.notice(EpisodeEnded(episode))

    async def _step(self, episode: Episode, observation: Observation) -> Observation:
        advice = await self.environment.advice()
        step = Step(len(episode.steps), observation, expert_action=advice.action if advice else None)
        step.attempt = episode.attempt
        situation = Situation(
            self.settings, self.briefing, episode, step, self.cast, self.driver, advice, self.experience
        )
        await self.driver.notice(StepStarted(step))
        await find_method(self.settings.method).decide(situation)
        action = await self._settle_action(situation)

        step.invalid = step.stand_in is None and not is_admissible(action, observation)
        # A person's mistake goes through, so that they hear of it from the environment.
        if step.invalid and step.chosen_by != "human" and not (action and self.settings.benchmark.takes_free_text):
            step.stand_in = NOTHING_HAPPENS
        after = await carry_out(step, observation, self.environment)
        ending = self._ending(after, step, steps=len(situation.history) + 1)
        step.outcome = Outcome(after.reward, ending is not None, after.success)
        if ending not in (None, "success") and step.attempt + 1 < self.settings.attempts:
            step.outcome = Outcome(after.reward, done=False, success=False, closing=after.text)
            after, ending = await self.environment.reset(episode.task.id), None
        self.store.add_step(episode, step, after, ending)
        episode.steps.append(step)
        episode.ending, episode.last_observation = ending, after
        await self.driver.notice(Acted(step))
        return after

    async def _settle_action(self, situation: Situation) -> str:
        """The critic's action if there is one and otherwise the actor's, unless a person says different."""
        step = situation.step
        step.steered = step.gate != step.proposed_gate
        step.proposed_action = _take_recommendation(step)
        while isinstance(wish := await self.driver.steer_action(step), AskCritic):
            step.steered = True
            if step.gate and not step.gate.open:
                step.gate = replace(step.gate, forced=True)
            await consult_critic(situation, wish.hint)
            _take_recommendation(step)
        if wish is not None and wish.action != step.action:
            step.action, step.chosen_by, step.steered = wish.action, "human", True
            step.stand_in, step.gives_up = None, False
        assert step.action is not None
        return step.action

    def _ending(self, observation: Observation, step: Step, steps: int) -> Ending | None:
        """How the attempt ends, if it does."""
        if observation.success:
            return "success"
        if observation.done or not observation.actions or step.gives_up:
            return "failure"
        return "step_limit" if steps >= self.settings.max_steps else None


def _take_recommendation(step: Step) -> str | None:
    if step.critique and step.critique.parsed:
        step.action, step.chosen_by = step.critique.action, "critic"
    else:
        step.action, step.chosen_by = step.actor_action, "actor"
    return step.action
