"""Traj-Bootstrap (Sarukkai et al.): the parts of earlier successes that are most like the present are the examples."""

from dataclasses import replace
from itertools import accumulate
from statistics import fmean
from typing import Literal

from engine.agent.actor import build_prompt, format_demo, line_tokens
from engine.agent.context import StepContext
from engine.agent.experience import Example
from engine.core.events import Thought
from engine.core.prompt import ACTION_CUE, Prompt
from engine.core.records import Note

_STEPS_EITHER_SIDE = 5
_PLAN_CUE, _PLAN_INTRO = "Plan:", "A plan for the next task:"
_PLANNING = f'Reply with a one-line plan for the task after "{_PLAN_CUE}".'
Ranked = list[tuple[Example, float]]


async def decide(context: StepContext) -> None:
    settings, step, actor, history = context.settings, context.step, context.actor, context.history
    store = _store(context)
    if settings.benchmark.worth_planning and not history:
        await _write_plan(context, await _most_alike(context, store, None))
    plan = next((note.text for note in [*history, step][0].deliberation if note.kind == "plan"), None)
    alike = await _most_alike(context, store, plan)
    # The demonstrations are in the store, so the prompt has them only when they are retrieved.
    bare = replace(context, briefing=replace(context.briefing, demonstrations=()))

    if history:
        examples, _ = await _excerpts(context, alike, plan, "thought", history[-1].thought or "")
    else:
        examples, _ = await _excerpts(context, alike, plan, "observation", step.observation.text)
    thought = await actor.call(step).generate(
        build_prompt(bare, preface=examples),
        settings.thought_tokens,
        sampler=context.sampler("thought"),
        on_text=context.show_writing,
    )
    step.thought = thought.text
    await context.driver.notice(Thought(step))

    examples, notes = await _excerpts(context, alike, plan, "thought", thought.text)
    for note in notes:
        await context.note(note)
    limit = line_tokens(context)
    step.prompt = build_prompt(bare, preface=examples, reserve=limit).then(thought.then(f"\n{ACTION_CUE}"))
    step.actor_action = (await actor.call(step).generate(step.prompt, limit, sampler=context.sampler("action"))).text


def _store(context: StepContext) -> list[Example]:
    assert context.experience is not None
    episode, given = context.episode, context.briefing.demonstrations[: context.settings.demos]
    seeds = [Example(f"demonstration {number}", episode.task.type, shown) for number, shown in enumerate(given, 1)]
    return [one for one in seeds + context.experience.successes(before=episode.number) if one.demonstration.turns]


async def _most_alike(context: StepContext, store: list[Example], plan: str | None) -> Ranked:
    keys = [
        await context.similarities(context.episode.goal, [one.demonstration.goal for one in store]),
        await context.similarities(context.episode.task.type, [one.type for one in store]),
    ]
    if plan:
        keys.append(await context.similarities(plan, list(map(_plan_of, store))))
    ranked = zip(store, map(fmean, zip(*keys, strict=True)), strict=True)
    return sorted(ranked, key=lambda entry: -entry[1])[: context.settings.examples]


async def _write_plan(context: StepContext, alike: Ranked) -> None:
    actor, chat = context.actor, context.actor.chat

    def asking(goal: str) -> str:
        return f"Task: {chat.quote(goal)}{chat.to_assistant}{_PLAN_CUE}"

    shown = [
        f"{asking(one.demonstration.goal)} {chat.quote(_plan_of(one))}{chat.end_of_turn}{chat.to_user}"
        for one, _ in alike
    ]
    opening = chat.encode(chat.opening(f"{context.briefing.instruction}\n{_PLANNING}"), "")
    asked = "".join(reversed(_that_fit(context, shown))) + asking(context.episode.goal)
    prompt = Prompt((opening, chat.encode(asked, "\n")))
    plan = await actor.call(context.step).generate(
        prompt, 2 * context.settings.thought_tokens, sampler=context.sampler("plan"), on_text=context.show_writing
    )
    await context.note(Note("plan", plan.text, prompt=prompt))


async def _excerpts(
    context: StepContext, alike: Ranked, plan: str | None, key: Literal["observation", "thought"], query: str
) -> tuple[str, list[Note]]:
    """The steps around the one in each example that is closest to the query, with the best example last."""
    chat, shown, notes = context.actor.chat, [], []
    for example, similarity in alike:
        whole = example.demonstration
        closeness = await context.similarities(query, [getattr(turn, key) for turn in whole.turns])
        closest = closeness.index(max(closeness))
        start, end = max(0, closest - _STEPS_EITHER_SIDE), min(len(whole.turns), closest + _STEPS_EITHER_SIDE + 1)
        excerpt = replace(whole, turns=whole.turns[start:end])
        shown.append(format_demo(chat, excerpt, context.settings, finished=end == len(whole.turns)))
        text = f"{example.source}, steps {start}-{end - 1}: {whole.goal}"
        notes.append(Note("example", text, values={"similarity": similarity}))
    shown = _that_fit(context, shown)
    return "".join(reversed(shown)) + (f"{_PLAN_INTRO} {chat.quote(plan)}\n" if plan else ""), notes[: len(shown)]


def _that_fit(context: StepContext, shown: list[str]) -> list[str]:
    """The first of them that leave half of the context to the episode."""
    actor = context.actor
    sizes = accumulate(len(actor.chat.encode(text, "\n").tokens) for text in shown)
    return [text for text, size in zip(shown, sizes, strict=True) if size <= actor.context_limit // 2]


def _plan_of(example: Example) -> str:
    return example.plan or ", ".join(turn.action for turn in example.demonstration.turns)
