"""The one episode loop. `eval` lets it run; the inspector holds it and steers it."""

from dataclasses import dataclass, replace

from engine.agent.context import EpisodeModels, StepContext
from engine.agent.critics import consult_critic
from engine.agent.experience import Experience
from engine.core.actions import is_admissible
from engine.core.events import Acted, AskCritic, Driver, EpisodeEnded, EpisodeStarted, StepStarted
from engine.core.records import Ending, Episode, Outcome, Step
from engine.core.settings import Settings
from engine.methods import decide
from engine.run.threaded import ThreadedEnvironment
from engine.store import Store
from envs.errors import BadInputError
from envs.protocol import Advice, Briefing, Observation
from envs.tool_calls import checked_call

NOTHING_HAPPENS = "Nothing happens."


@dataclass(frozen=True)
class EpisodeLoop:
    settings: Settings
    environment: ThreadedEnvironment
    briefing: Briefing
    models: EpisodeModels
    driver: Driver
    store: Store | None = None
    """Where finished steps go. An episode that is only tried has none."""
    experience: Experience | None = None
    tau: float | None = None

    async def play(self, episode: Episode, observation: Observation, thought: str | None = None) -> None:
        """Play a stored episode from `observation` to its end, committing each step. `thought` is for the first."""
        try:
            await self.driver.notice(EpisodeStarted(episode))
            while episode.ending is None:
                observation, thought = await self._step(episode, observation, thought), None
        except BaseException as error:
            if episode.ending is None:
                episode.ending, episode.error = "interrupted", str(error) or None
                if self.store:
                    self.store.end_episode(episode)
            raise
        await self.driver.notice(EpisodeEnded(episode))

    async def _step(self, episode: Episode, observation: Observation, thought: str | None) -> Observation:
        advice = await self.environment.advice()
        step = Step(len(episode.steps), observation, expert_action=advice.action if advice else None)
        step.attempt = episode.attempt
        context = replace(self.context(episode, step, advice), thought=thought)
        await self.driver.notice(StepStarted(step, advice))
        await decide(context)
        await self._resolve_action(context)
        return await self.act(context, observation)

    def context(self, episode: Episode, step: Step, advice: Advice | None) -> StepContext:
        return StepContext(
            self.settings, self.briefing, episode, step, self.models, self.driver, advice, self.experience, self.tau
        )

    async def act(self, context: StepContext, observation: Observation) -> Observation:
        """The second half of a step: run the action that was decided, and return what follows."""
        episode, step, action = context.episode, context.step, context.step.action
        assert action is not None
        step.invalid = step.synthetic_observation is None and not is_admissible(action, observation)
        if step.invalid and observation.tools:
            step.synthetic_observation = _what_is_wrong(action, observation)
        # A person's mistake goes through, so that they hear of it from the environment.
        elif step.invalid and step.chosen_by != "human" and not (action and self.settings.benchmark.takes_free_text):
            step.synthetic_observation = NOTHING_HAPPENS
        if self.store and observation.tools and not self.environment.replayable:
            self.store.mark_effects(episode.run)
        after = await carry_out(step, observation, self.environment)
        ending = self._ending(after, step, steps=len(context.history) + 1)
        step.outcome = Outcome(after.reward, ending is not None, after.success)
        if ending not in (None, "success") and step.attempt + 1 < self.settings.attempts:
            step.outcome = Outcome(after.reward, done=False, success=False, closing=after.text)
            after, ending = await self.environment.reset(episode.task.id), None
        if self.store:
            self.store.add_step(episode, step, after, ending)
        episode.steps.append(step)
        episode.ending, episode.last_observation = ending, after
        await self.driver.notice(Acted(step))
        return after

    async def _resolve_action(self, context: StepContext) -> None:
        """The critic's action if there is one and otherwise the actor's, unless a person says different."""
        step = context.step
        step.steered = step.gate != step.proposed_gate
        step.proposed_action = _take_recommendation(step)
        while isinstance(override := await self.driver.steer_action(step), AskCritic):
            step.steered = True
            if step.gate and not step.gate.open:
                step.gate = replace(step.gate, forced=True)
            await consult_critic(context, override.hint)
            _take_recommendation(step)
        if override is not None and override.action != step.action:
            step.action, step.chosen_by, step.steered = override.action, "human", True
            step.synthetic_observation, step.gives_up = None, False

    def _ending(self, observation: Observation, step: Step, steps: int) -> Ending | None:
        """How the attempt ends, if it does."""
        if observation.success:
            return "success"
        if observation.truncated:
            return "step_limit"
        if observation.done or not (observation.actions or observation.tools) or step.gives_up:
            return "failure"
        return "step_limit" if steps >= self.settings.max_steps else None


def _what_is_wrong(action: str, observation: Observation) -> str:
    try:
        checked_call(action, observation.tools)
    except BadInputError as error:
        return f"That call was not made. {error}"
    return NOTHING_HAPPENS


def _take_recommendation(step: Step) -> str | None:
    if step.critique and step.critique.advice is not None:
        step.action, step.chosen_by = step.critique.advice, "critic"
    else:
        step.action, step.chosen_by = step.actor_action, "actor"
    return step.action


async def carry_out(step: Step, observation: Observation, environment: ThreadedEnvironment) -> Observation:
    """What follows the step's action, where `observation` came before it."""
    if step.synthetic_observation is None:
        return await environment.step(str(step.action))
    return replace(observation, text=step.synthetic_observation, reward=0.0)
