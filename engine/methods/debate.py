"""Debate (Du et al.), once a step: copies of the actor answer, read one another's answers, answer again, and vote."""

from dataclasses import replace
from functools import partial

from engine.actor import ACTION_CUE, CUE_TOKENS, THOUGHT_CUE, context, longest_action, next_turn
from engine.methods.answers import Answer, answer, elect
from engine.models.calls import Call
from engine.prompt import Prompt
from engine.situation import Situation

_OTHERS, _AGAIN = "Before you act, other agents answered:", "Take their answers as advice, and answer again."


async def decide(situation: Situation) -> None:
    settings, step, actor = situation.settings, situation.step, situation.actor
    one_answer = settings.thought_tokens + longest_action(actor.chat, situation) + 3 * CUE_TOKENS
    one_round = settings.samples * one_answer + len(next_turn(situation, _OTHERS + _AGAIN).tokens)
    shared = context(situation, reserve=(settings.rounds - 1) * one_round)
    prompts = [shared] * settings.samples
    for number in range(1, settings.rounds + 1):
        answers = await actor.together(step, shared, partial(_speak, situation, number), list(enumerate(prompts)))
        for one in answers:
            await situation.note(replace(one.note(f"round {number}"), prompt=one.prompt if number > 1 else None))
        prompts = [_after_hearing(situation, own, answers) for own in answers]
    await elect(situation, shared, answers, [1] * len(answers))


async def _speak(situation: Situation, number: int, call: Call, turn: tuple[int, Prompt]) -> Answer:
    copy, prompt = turn
    sampler = situation.sampler(f"round {number} copy {copy}")
    return await answer(situation, call, prompt, sampler, think=situation.settings.think)


def _after_hearing(situation: Situation, own: Answer, answers: list[Answer]) -> Prompt:
    heard = [
        f"- {f'{THOUGHT_CUE} {other.thought.text} ' if other.thought else ''}{ACTION_CUE} {other.command.text}"
        for other in answers
        if other is not own
    ]
    said = situation.actor.chat.action(own.command.text)
    return own.prompt.then(*own.lead, said, next_turn(situation, "\n".join([_OTHERS, *heard, _AGAIN])))
