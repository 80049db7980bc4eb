"""A language model as the critic. Its scores are weighed with the actor's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.agent.actor import CUE_TOKENS, fitted, longest_action
from engine.agent.candidates import weigh_candidates
from engine.agent.context import StepContext
from engine.agent.critics.brief import Brief
from engine.core.actions import is_admissible, named_action
from engine.core.events import Writing
from engine.core.loops import times_taken
from engine.core.prompt import ACTION_CUE, RATIONALE_CUE, Prompt
from engine.core.records import Critique, Step, probabilities, top_action
from engine.models.calls import CallFailedError, ModelSession
from envs.protocol import TRY_SOMETHING_NEW


@dataclass(frozen=True)
class ModelCritic:
    session: ModelSession

    async def critique(self, context: StepContext, hint: str | None) -> Critique:
        prompt = self.prompt(context, hint)
        try:
            return await self._critique(context, hint, prompt)
        except CallFailedError as failure:
            return Critique(None, "", answer="", hint=hint, prompt=prompt, error=str(failure))

    async def _critique(self, context: StepContext, hint: str | None, prompt: Prompt) -> Critique:
        settings, step = context.settings, context.step
        call, seen = self.session.call(step), step.observation
        rationale, written = await call.generate_line(
            prompt,
            settings.rationale_tokens,
            then="\n" + ACTION_CUE,
            actions=seen.actions if settings.critic_choice == "score" and not seen.is_open else (),
            on_text=lambda text: context.driver.notice(Writing(step, "critic", text)),
        )
        prompt = prompt.then(written)
        if settings.critic_choice == "parse":
            limit = self._answer_tokens(context)
            if seen.tools:
                # A call may take several lines.
                answer = (await call.generate(prompt, limit, stop="")).text
            else:
                answer, _ = await call.generate_line(prompt, limit)
            return Critique(named_action(answer, seen), rationale, answer=answer, hint=hint, prompt=prompt)
        # A user's hint may ask for the very action that would be ruled out.
        ruled_out = set() if hint else _ruled_out(context, rationale)
        # The top two may both be ruled out.
        settled = _is_clear if settings.critic_repeats and not ruled_out else None
        scores = await weigh_candidates(context, call, prompt, settled)
        allowed = [one for one in scores if one.text not in ruled_out] or scores
        if not is_admissible(answer := top_action(allowed).text, seen):
            return Critique(None, rationale, answer=answer, hint=hint, prompt=prompt)
        critique = Critique(top_action(allowed).text, rationale, hint=hint, prompt=prompt, scores=tuple(scores))
        # A person who gives a hint wants it followed, and an actor that goes round in circles is sure of nothing.
        if hint or times_taken(context.history, step.observation.text, step.actor_action):
            return critique
        return replace(critique, outweighed=is_outweighed(step, critique, settings.critic_weight))

    def prompt(self, context: StepContext, hint: str | None = None) -> Prompt:
        """The prompt up to the rationale's cue, with as much history as leaves room for the answer."""
        chat = self.session.chat
        brief = Brief.of(context, hint, chat)
        system = chat.encode(chat.opening(brief.system, context.step.observation.tools) + "Task:", "")
        opening = Prompt((system, chat.encode(brief.task)))
        turns = [[chat.encode(turn, "\n")] for turn in brief.turns]
        question = chat.encode(brief.question + chat.to_assistant + RATIONALE_CUE, "\n")
        reserve = chat.size(question) + context.settings.rationale_tokens + CUE_TOKENS + self._answer_tokens(context)
        return fitted(self.session, opening, turns, reserve)[0].then(question)

    def _answer_tokens(self, context: StepContext) -> int:
        return longest_action(self.session.chat, context) + CUE_TOKENS


def _ruled_out(context: StepContext, rationale: str) -> set[str | None]:
    """A small model can tell that it is searching, but not which places a long history has named."""
    settings, seen = context.settings, context.step.observation.text
    if settings.critic_recall == "turns" and rationale.endswith(TRY_SOMETHING_NEW):
        return {past.action for past in context.history}
    return {past.action for past in context.history if past.observation.text == seen and not settings.critic_repeats}


def _is_clear(known: Sequence[float], least_entropy: float, most_entropy: float) -> bool:
    """Whether what is left unscored is too little to matter in a vote."""
    return most_entropy - least_entropy <= 0.01


def is_outweighed(step: Step, critique: Critique, weight: float) -> bool:
    """Whether the actor's action has the higher weighted mean probability. At a weight of 1 there is no vote.

    A product would let either side veto, and a critic whose rationale names its action gives the others next to none.
    """
    if weight == 1 or step.actor_action is None or critique.action is None:
        return False
    actor, critic = probabilities(step.scores), probabilities(critique.scores)

    def vote(action: str) -> float:
        return (1 - weight) * actor.get(action, 0) + weight * critic.get(action, 0)

    return vote(step.actor_action) > vote(critique.action)
