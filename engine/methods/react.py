"""ReAct (Yao et al.): the model writes its command freely, and thinks first if it wants to."""

from dataclasses import replace

from engine.actor import ACTION_CUE, THOUGHT_CUE, context, line_tokens
from engine.events import Thought
from engine.models.calls import Sampler
from engine.situation import Situation
from envs.protocol import Briefing, Demonstration, Turn

THINK, ACKNOWLEDGEMENT = "think:", "OK."
_THINKING = f'To reason, which changes nothing, use the action "{THINK} your reasoning".'


async def decide(situation: Situation) -> None:
    await reply(situation)


async def reply(situation: Situation, preface: str | None = None, sampler: Sampler | None = None) -> None:
    settings, step, actor = situation.settings, situation.step, situation.writer
    if settings.thought_turns:
        situation = replace(situation, briefing=_with_thought_turns(situation.briefing))
    limit, call = line_tokens(situation), actor.call(step)
    prompt = context(situation, cue="" if settings.think else None, preface=preface, reserve=2 * limit)
    line = await call.write(
        prompt,
        limit,
        sampler=sampler,
        on_text=lambda text: situation.show_writing(text.removeprefix(THOUGHT_CUE).lstrip()),
    )
    step.thought = None
    if settings.think and line.text.startswith(THOUGHT_CUE):
        step.thought = line.text.removeprefix(THOUGHT_CUE).strip()
        prompt = prompt.then(line.then(f"\n{ACTION_CUE}"))
        line = await call.write(prompt, limit, sampler=sampler)
    elif settings.think:
        prompt = prompt.then(actor.chat.encode(ACTION_CUE, "\n"))
    step.prompt, step.actor_action = prompt, line.text.removeprefix(ACTION_CUE).strip()
    step.stand_in = ACKNOWLEDGEMENT if settings.thought_turns and step.actor_action.startswith(THINK) else None
    await situation.driver.notice(Thought(step))


def _with_thought_turns(briefing: Briefing) -> Briefing:
    def apart(turn: Turn) -> list[Turn]:
        thinking = [Turn(turn.observation, "", f"{THINK} {turn.thought}"), Turn(ACKNOWLEDGEMENT, "", turn.action)]
        return thinking if turn.thought else [turn]

    shown = (
        Demonstration(one.goal, tuple(part for turn in one.turns for part in apart(turn)))
        for one in briefing.demonstrations
    )
    return Briefing(f"{briefing.instruction}\n{_THINKING}", tuple(shown))
