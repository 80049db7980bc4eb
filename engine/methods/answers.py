"""Sampled answers, and the choice among them, for the methods that draw several."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from engine.agent.actor import choose, longest_action
from engine.agent.context import StepContext
from engine.core.actions import is_admissible, parse_action
from engine.core.prompt import ACTION_CUE, Fragment, Prompt
from engine.core.records import Note
from engine.models.calls import Call
from engine.models.generation import Completion, Sampler
from envs.protocol import Observation


@dataclass(frozen=True)
class Answer:
    prompt: Prompt
    thought: Completion | None
    command: Completion
    action: str | None
    """The admissible action that the command names."""

    @property
    def lead(self) -> tuple[Fragment, ...]:
        """What comes between the prompt and the command."""
        return (self.thought.then(f"\n{ACTION_CUE}"),) if self.thought else ()

    def note(self, kind: str, **values: float) -> Note:
        dropped = [] if self.action else [f"(not admissible: {self.command.text})"]
        text = " ".join([self.thought.text, *dropped] if self.thought else dropped)
        return Note(kind, text, self.action, values)


async def answer(context: StepContext, call: Call, prompt: Prompt, sampler: Sampler, *, think: bool) -> Answer:
    thought, before_command = None, prompt
    if think:
        thought = await call.generate(prompt, context.settings.thought_tokens, sampler=sampler)
        before_command = prompt.then(thought.then(f"\n{ACTION_CUE}"))
    command = await call.generate(before_command, longest_action(context.actor.chat, context), sampler=sampler)
    return Answer(prompt, thought, command, _named_action(command.text, context.step.observation))


async def elect(context: StepContext, prompt: Prompt, answers: Sequence[Answer], weights: Sequence[float]) -> None:
    """Take the action with the most weight, the earliest on a tie. Only it and its reasoning enter the history."""
    step, totals = context.step, defaultdict[str, float](float)
    for one, weight in zip(answers, weights, strict=True):
        if one.action:
            totals[one.action] += weight
    action = max(totals, key=totals.__getitem__, default=None)
    winner = next(one for one in answers if one.action == action)
    step.thought, step.prompt = winner.thought.text if winner.thought else None, prompt.then(*winner.lead)
    step.actor_action = action
    for voted in sorted(totals, key=lambda voted: -totals[voted]):
        await context.note(Note("vote", action=voted, values={"total": totals[voted]}))
    if action is None:
        await choose(context, context.actor.call(step), step.prompt)
        await context.note(Note("fallback", "No answer was admissible, so the top score decides.", step.actor_action))


def _named_action(command: str, observation: Observation) -> str | None:
    return command if is_admissible(command, observation) else parse_action(command, observation.actions)
