"""Debate (Du et al.), once a step: copies of the actor answer, read one another's answers, answer again, and vote."""

from dataclasses import replace
from functools import partial

from engine.agent.actor import CUE_TOKENS, build_prompt, longest_action, next_turn
from engine.agent.context import StepContext
from engine.core.prompt import ACTION_CUE, THOUGHT_CUE, Prompt
from engine.methods.answers import Answer, answer, elect
from engine.models.calls import Call

_OTHERS, _AGAIN = "Before you act, other agents answered:", "Take their answers as advice, and answer again."


async def decide(context: StepContext) -> None:
    settings, step, actor = context.settings, context.step, context.actor
    one_answer = settings.thought_tokens + longest_action(actor.chat, context) + 3 * CUE_TOKENS
    one_round = settings.samples * one_answer + actor.chat.size(next_turn(context, _OTHERS + _AGAIN))
    shared = build_prompt(context, reserve=(settings.rounds - 1) * one_round)
    prompts = [shared] * settings.samples
    for number in range(1, settings.rounds + 1):
        answers = await actor.map_branches(step, shared, partial(_speak, context, number), list(enumerate(prompts)))
        for one in answers:
            await context.note(replace(one.note(f"round {number}"), prompt=one.prompt if number > 1 else None))
        prompts = [_after_hearing(context, own, answers) for own in answers]
    await elect(context, shared, answers, [1] * len(answers))


async def _speak(context: StepContext, number: int, call: Call, turn: tuple[int, Prompt]) -> Answer:
    copy, prompt = turn
    sampler = context.sampler(f"round {number} copy {copy}")
    return await answer(context, call, prompt, sampler, think=context.settings.think)


def _after_hearing(context: StepContext, own: Answer, answers: list[Answer]) -> Prompt:
    heard = [
        f"- {f'{THOUGHT_CUE} {other.thought.text} ' if other.thought else ''}{ACTION_CUE} {other.command.text}"
        for other in answers
        if other is not own
    ]
    said = context.actor.chat.past_action(own.command.text)
    return own.prompt.then(*own.lead, said, next_turn(context, "\n".join([_OTHERS, *heard, _AGAIN])))
