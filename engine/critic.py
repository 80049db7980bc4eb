"""The critic: a model under its own role prompt, or a simulation built on the environment's expert."""

import re
from collections.abc import Sequence
from itertools import pairwise

from engine.actor import ACTION_CUE, CUE_TOKENS, longest_action
from engine.events import CriticAsked, Critiqued, Writing
from engine.models.calls import Speaker
from engine.prompt import Prompt, fit_history
from engine.records import Critique, top_action
from engine.settings import split_probability
from engine.situation import Situation

ROLE = (
    "You review the next move of an agent that is working on a task. Check that the move is aimed at what the task "
    "names. Look in the history for loops and for actions that have already failed. Keep the proposed action if it "
    "is sound, and otherwise replace it with a better admissible one."
)
_RATIONALE_CUE = "Rationale:"
_REPLY = f'Reply with one short sentence after "{_RATIONALE_CUE}", then one admissible action after "{ACTION_CUE}".'
_DECORATION = "\"'`*_ "


async def consult_critic(situation: Situation, hint: str | None = None) -> None:
    """Add a critique of the actor's proposal to the step."""
    step, critic = situation.step, situation.cast.critic
    await situation.driver.notice(CriticAsked(step))
    step.critiques.append(await _ask_model(situation, critic, hint) if critic else _simulate(situation, hint))
    await situation.driver.notice(Critiqued(step))


def parse_action(answer: str, actions: Sequence[str]) -> str | None:
    """The admissible action that an answer states, or None. Case, quotes and a remark after it are forgiven."""
    stated = " ".join(answer.split()).lstrip(_DECORATION)
    if stated in actions:
        return stated
    named = [
        action
        for action in actions
        if re.match(rf"{re.escape(action)}[{_DECORATION}]*($|[.,;!](\s|$)|[.!][{_DECORATION}]+$|\(|- )", stated, re.I)
    ]
    return max(named, key=len, default=None)


async def _ask_model(situation: Situation, critic: Speaker, hint: str | None) -> Critique:
    settings, step = situation.settings, situation.step
    actions, answer_tokens = step.observation.actions, longest_action(critic.chat, situation) + CUE_TOKENS
    prompt = _prompt(situation, critic, hint, reserve=settings.rationale_tokens + CUE_TOKENS + answer_tokens)
    call = critic.call(step)
    rationale, written = await call.generate(
        prompt,
        settings.rationale_tokens,
        then="\n" + ACTION_CUE,
        on_text=lambda text: situation.driver.notice(Writing(step, "critic", text)),
    )
    prompt = prompt.then(written)
    if settings.critic_choice == "parse":
        answer, _ = await call.generate(prompt, answer_tokens)
        return Critique(parse_action(answer, actions), rationale, answer=answer, hint=hint, prompt=prompt)
    scores = await call.score(prompt, actions, length_norm=settings.length_norm)
    return Critique(top_action(scores).text, rationale, hint=hint, prompt=prompt)


def _prompt(situation: Situation, critic: Speaker, hint: str | None, reserve: int) -> Prompt:
    """One user turn whose history only grows, so that the cache loses nothing but the question at its end."""
    chat, step = critic.chat, situation.step
    steps = [*situation.episode.steps, step]
    system = (
        f"{situation.settings.critic_role or ROLE}\n{_REPLY}\n\nThe agent was told:\n{situation.briefing.instruction}"
    )
    task = f" {situation.episode.goal}\nObservation: {steps[0].observation.text}\n"
    opening = Prompt((chat.encode(chat.opening(system) + "Task:", ""), chat.encode(chat.quote(task))))
    turns = [
        [chat.encode(chat.quote(f"{ACTION_CUE} {before.action}\nObservation: {after.observation.text}\n"), "\n")]
        for before, after in pairwise(steps)
    ]
    lines = ["Admissible actions:", *step.observation.actions, "", f"Proposed action: {step.actor_action}"]
    if hint:
        lines.append(f"A hint from the user: {hint}")
    lines.append("Should the agent keep or replace the proposed action, and why?")
    question = chat.encode(chat.quote("\n".join(lines)) + chat.to_assistant + _RATIONALE_CUE, "\n")
    history, _ = fit_history(opening, turns, len(question.tokens) + reserve, critic.context_limit)
    return history.then(question)


def _simulate(situation: Situation, hint: str | None) -> Critique:
    _, reliability = split_probability(situation.settings.critic, default=1)
    draw = situation.random(f"critic {len(situation.step.critiques)}")
    if draw.random() >= reliability:
        action, rationale = draw.choice(situation.step.observation.actions), "A random admissible action."
        return Critique(action, rationale, simulated=True, hint=hint)
    if situation.advice is None:
        return Critique(None, "The expert has no advice here.", simulated=True, hint=hint)
    return Critique(situation.advice.action, situation.advice.reason, simulated=True, hint=hint)
