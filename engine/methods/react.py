"""ReAct (Yao et al.): the model writes its command freely, and thinks first if it wants to."""

from dataclasses import replace

from engine.agent.actor import build_prompt, line_tokens
from engine.agent.context import StepContext
from engine.core.events import Thought
from engine.core.prompt import ACTION_CUE, THOUGHT_CUE
from engine.models.generation import Sampler
from envs.protocol import Briefing, Demonstration, Turn

THINK, ACKNOWLEDGEMENT = "think:", "OK."
_THINKING = f'To reason, which changes nothing, use the action "{THINK} your reasoning".'


async def decide(context: StepContext) -> None:
    await write_turn(context)


async def write_turn(context: StepContext, preface: str | None = None, sampler: Sampler | None = None) -> None:
    settings, step, actor = context.settings, context.step, context.actor
    if settings.thought_turns:
        context = replace(context, briefing=_with_thought_turns(context.briefing))
    limit, call = line_tokens(context), actor.call(step)
    # An actor that was taught to think always was always given the cue, and never learnt to write it.
    is_cued = settings.think and settings.always_think
    cue = "" if settings.think and not is_cued else None
    prompt = build_prompt(context, cue=cue, preface=preface, reserve=2 * limit)
    line = await call.generate(
        prompt,
        limit,
        sampler=sampler,
        on_text=lambda text: context.show_writing(text.removeprefix(THOUGHT_CUE).lstrip()),
    )
    step.thought = None
    if is_cued or (settings.think and line.text.startswith(THOUGHT_CUE)):
        step.thought = line.text.removeprefix(THOUGHT_CUE).strip()
        prompt = prompt.then(line.then(f"\n{ACTION_CUE}"))
        line = await call.generate(prompt, limit, sampler=sampler)
    elif settings.think:
        prompt = prompt.then(actor.chat.encode(actor.chat.answer_space + ACTION_CUE, "\n"))
    step.prompt, step.actor_action = prompt, line.text.removeprefix(ACTION_CUE).strip()
    step.synthetic_observation = (
        ACKNOWLEDGEMENT if settings.thought_turns and step.actor_action.startswith(THINK) else None
    )
    await context.driver.notice(Thought(step))


def _with_thought_turns(briefing: Briefing) -> Briefing:
    def apart(turn: Turn) -> list[Turn]:
        thinking = [Turn(turn.observation, "", f"{THINK} {turn.thought}"), Turn(ACKNOWLEDGEMENT, "", turn.action)]
        return thinking if turn.thought else [turn]

    shown = (
        Demonstration(one.goal, tuple(part for turn in one.turns for part in apart(turn)))
        for one in briefing.demonstrations
    )
    return Briefing(f"{briefing.instruction}\n{_THINKING}", tuple(shown))
