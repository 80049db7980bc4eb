"""Reflexion (Shinn et al.): ReAct, tried again after a failure with notes that the model has written on it."""

from itertools import pairwise

from engine.agent.actor import fitted
from engine.agent.context import StepContext
from engine.core.actions import is_admissible
from engine.core.prompt import ACTION_CUE, THOUGHT_CUE, Prompt
from engine.core.records import Note, Step
from engine.methods import react
from engine.models.generation import Sampler

_NOTES_SHOWN, _SHORTEST_REPLY, _TRIES, _WARMER = 3, 5, 6, 0.2
_PLAN_CUE = "New plan:"
_ROLE = f"""\
You failed at a task and will try it again from the start. Do not describe the world. In one short paragraph, name \
your mistake and the concrete actions that you will take instead. Two samples, from other tasks:
{_PLAN_CUE} I tried to take the letter from the shut safe again and again, and nothing happened. This time I will \
open the safe first, and change my command whenever one fails.
{_PLAN_CUE} I spent my steps going between two places that I had searched, and settled for a blue cap when a white \
one was wanted. This time I will look in each place once, and check the colour before I choose."""
_QUESTION = f'That attempt failed. Write your plan after "{_PLAN_CUE}".'


async def decide(context: StepContext) -> None:
    step, history = context.step, context.history
    if step.attempt and not history:
        await _reflect(context)
    notes = _notes(context)
    for sampler in _ever_warmer(context, "reply"):
        await react.write_turn(context, context.actor.chat.quote(notes) or None, sampler)
        command = str(step.actor_action)
        if len(command) >= _SHORTEST_REPLY or is_admissible(command, step.observation):
            break
    repeats = any((last.thought, last.action) == (step.thought, step.actor_action) for last in history[-1:])
    if repeats and context.settings.benchmark.repeating_is_stuck:
        step.gives_up = True
        await context.note(Note("stuck", "The same reply twice in a row, so this attempt ends here."))


async def _reflect(context: StepContext) -> None:
    step, actor, chat = context.step, context.actor, context.actor.chat
    failed = [past for past in context.episode.steps if past.attempt == step.attempt - 1]
    assert failed[-1].outcome is not None
    turns = [_turn(did, then.observation.text) for did, then in pairwise(failed)]
    turns.append(_turn(failed[-1], str(failed[-1].outcome.closing)))

    system = chat.opening(f"{_ROLE}\n\nYou were told:\n{context.briefing.instruction}")
    task = f"{_notes(context)}Task: {context.episode.goal}\nObservation: {failed[0].observation.text}\n"
    opening = Prompt((chat.encode(system, ""), chat.encode(chat.quote(task), "\n")))
    question = chat.encode(_QUESTION + chat.to_assistant + _PLAN_CUE, "\n")
    limit = 2 * context.settings.thought_tokens
    told = [[chat.encode(chat.quote(turn), "\n")] for turn in turns]
    prompt = fitted(actor, opening, told, chat.size(question) + limit)[0].then(question)
    for sampler in _ever_warmer(context, "reflection"):
        plan = await actor.call(step).generate(
            prompt, limit, stop=chat.end_of_turn, sampler=sampler, on_text=context.show_writing
        )
        if len(plan.text) >= _SHORTEST_REPLY:
            break
    await context.note(Note("reflection", " ".join(plan.text.split()), prompt=prompt))


def _turn(step: Step, answer: str) -> str:
    thought = f"{THOUGHT_CUE} {step.thought}\n" if step.thought else ""
    return f"{thought}{ACTION_CUE} {step.action}\nObservation: {answer}\n"


def _notes(context: StepContext) -> str:
    steps = [*context.episode.steps, context.step]
    notes = [f"- {note.text}\n" for step in steps for note in step.deliberation if note.kind == "reflection"]
    return "".join(["Your notes from failed attempts at the next task:\n", *notes[-_NOTES_SHOWN:]]) if notes else ""


def _ever_warmer(context: StepContext, purpose: str) -> list[Sampler]:
    return [Sampler(context.random(f"{purpose} {tries}"), _WARMER * tries) for tries in range(_TRIES)]
