"""The critic: a local or hosted model under its own role prompt, or a simulation built on the environment's expert."""

import asyncio
import re
import time
from dataclasses import dataclass
from itertools import pairwise

from engine.agent.actor import ACTION_CUE, CUE_TOKENS, longest_action
from engine.agent.context import StepContext
from engine.core.actions import parse_action
from engine.core.events import CriticAsked, Critiqued, Writing
from engine.core.prompt import Fragment, Prompt, fit_history
from engine.core.records import Critique, Usage, top_action
from engine.core.setting_values import split_probability
from engine.models.calls import ModelSession
from engine.models.hosted.client import HostedModel

ROLE = (
    "You review the next move of an agent that is working on a task. Check that the move is aimed at what the task "
    "names. Look in the history for loops and for actions that have already failed. Keep the proposed action if it "
    "is sound, and otherwise replace it with a better admissible one."
)
_RATIONALE_CUE = "Rationale:"
_REPLY = f'Reply with one short sentence after "{_RATIONALE_CUE}", then one admissible action after "{ACTION_CUE}".'
_HOSTED_ANSWER_TOKENS = 48


async def consult_critic(context: StepContext, hint: str | None = None) -> None:
    """Add a critique of the actor's proposal to the step, unless the driver dismisses the critic first.

    The critic works in a task of its own. A driver hears `CriticAsked` in that task, and may cancel it.
    """
    try:
        await asyncio.create_task(_add_critique(context, hint))
    except asyncio.CancelledError:
        if (episode := asyncio.current_task()) and episode.cancelling():
            raise


async def _add_critique(context: StepContext, hint: str | None) -> None:
    step, critic = context.step, context.models.critic
    await context.driver.notice(CriticAsked(step))
    if isinstance(critic, HostedModel):
        step.critiques.append(await _ask_hosted(context, critic, hint))
    else:
        step.critiques.append(await _ask_model(context, critic, hint) if critic else _simulate(context, hint))
    await context.driver.notice(Critiqued(step))


def split_reply(reply: str) -> tuple[str, str]:
    """The rationale and the stated action of a whole reply. Without a cue, its last line is taken as the action."""
    *before, after = re.split(rf"(?:^|(?<=[\n.!] )|(?<=\n))[*_#\s]*{ACTION_CUE[:-1]}[*_]*:[*_\s]*", reply, flags=re.I)
    lines = after.strip().splitlines() or [""]
    rationale, answer = (" ".join(before), lines[0]) if before else (after, lines[-1])
    return re.sub(rf"^[*_#\s]*{_RATIONALE_CUE[:-1]}[*_]*:[*_]*", "", rationale, flags=re.I).strip(), answer


async def _ask_model(context: StepContext, critic: ModelSession, hint: str | None) -> Critique:
    settings, step = context.settings, context.step
    actions, answer_tokens = step.observation.actions, longest_action(critic.chat, context) + CUE_TOKENS
    prompt = _prompt(context, critic, hint, reserve=settings.rationale_tokens + CUE_TOKENS + answer_tokens)
    call = critic.call(step)
    rationale, written = await call.generate_line(
        prompt,
        settings.rationale_tokens,
        then="\n" + ACTION_CUE,
        actions=actions if settings.critic_choice == "score" else (),
        on_text=lambda text: context.driver.notice(Writing(step, "critic", text)),
    )
    prompt = prompt.then(written)
    if settings.critic_choice == "parse":
        answer, _ = await call.generate_line(prompt, answer_tokens)
        return Critique(parse_action(answer, actions), rationale, answer=answer, hint=hint, prompt=prompt)
    scores = await call.score(prompt, actions, length_norm=settings.length_norm)
    return Critique(top_action(scores).text, rationale, hint=hint, prompt=prompt)


async def _ask_hosted(context: StepContext, critic: HostedModel, hint: str | None) -> Critique:
    settings, step, brief = context.settings, context.step, _Brief.of(context, hint)

    def sized(text: str) -> Fragment:
        """The server's token ids are unknown, so only their number is right, and that roughly."""
        return Fragment(text, (0,) * critic.count_tokens(text))

    max_tokens = settings.rationale_tokens + _HOSTED_ANSWER_TOKENS
    opening = Prompt((sized(brief.system), sized(f"Task:{brief.task}")))
    reserve = critic.count_tokens(brief.question) + max_tokens
    history, _ = fit_history(opening, [[sized(turn)] for turn in brief.turns], reserve, settings.max_context)
    user = [*(fragment.text for fragment in history.fragments[1:]), brief.question]

    started = time.perf_counter()
    reply = await critic.ask([("system", brief.system), ("user", "".join(user))], max_tokens)
    seconds = time.perf_counter() - started
    step.usage.append(
        Usage("critic", reply.prompt_tokens, reply.output_tokens, seconds=seconds, estimated=reply.estimated)
    )
    rationale, answer = split_reply(reply.text)
    prompt = Prompt(tuple(Fragment(text, ()) for text in [f"{brief.system}\n\n", *user]))
    action = parse_action(answer, step.observation.actions)
    return Critique(action, rationale, answer=answer, hint=hint, prompt=prompt, error=reply.error)


@dataclass(frozen=True)
class _Brief:
    """What any critic is told. The history only grows, so a cache loses nothing but the question at its end."""

    system: str
    task: str
    turns: list[str]
    question: str

    @classmethod
    def of(cls, context: StepContext, hint: str | None) -> "_Brief":
        step, role = context.step, context.settings.critic_role or ROLE
        steps = [*context.episode.steps, step]
        question = ["Admissible actions:", *step.observation.actions, "", f"Proposed action: {step.actor_action}"]
        if hint:
            question.append(f"A hint from the user: {hint}")
        return cls(
            system=f"{role}\n{_REPLY}\n\nThe agent was told:\n{context.briefing.instruction}",
            task=f" {context.episode.goal}\nObservation: {steps[0].observation.text}\n",
            turns=[
                f"{ACTION_CUE} {did.action}\nObservation: {then.observation.text}\n" for did, then in pairwise(steps)
            ],
            question="\n".join([*question, "Should the agent keep or replace the proposed action, and why?"]),
        )


def _prompt(context: StepContext, critic: ModelSession, hint: str | None, reserve: int) -> Prompt:
    chat, brief = critic.chat, _Brief.of(context, hint)
    opening = Prompt((chat.encode(chat.opening(brief.system) + "Task:", ""), chat.encode(chat.quote(brief.task))))
    turns = [[chat.encode(chat.quote(turn), "\n")] for turn in brief.turns]
    question = chat.encode(chat.quote(brief.question) + chat.to_assistant + _RATIONALE_CUE, "\n")
    history, _ = fit_history(opening, turns, len(question.tokens) + reserve, critic.context_limit)
    return history.then(question)


def _simulate(context: StepContext, hint: str | None) -> Critique:
    _, reliability = split_probability(context.settings.critic, default=1)
    draw = context.random(f"critic {len(context.step.critiques)}")
    if draw.random() >= reliability:
        action, rationale = draw.choice(context.step.observation.actions), "A random admissible action."
        return Critique(action, rationale, simulated=True, hint=hint)
    if context.advice is None:
        return Critique(None, "The expert has no advice here.", simulated=True, hint=hint)
    return Critique(context.advice.action, context.advice.reason, simulated=True, hint=hint)
