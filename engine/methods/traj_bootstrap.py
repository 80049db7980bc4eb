"""Traj-Bootstrap (Sarukkai et al.): the parts of earlier successes that are most like the present are the examples."""

from dataclasses import replace
from itertools import accumulate
from statistics import fmean
from typing import Literal

from engine.actor import ACTION_CUE, context, line_tokens, played_out
from engine.events import Thought
from engine.experience import Example
from engine.prompt import Prompt
from engine.records import Note
from engine.situation import Situation

_STEPS_EITHER_SIDE = 5
_PLAN_CUE, _PLAN_INTRO = "Plan:", "A plan for the next task:"
_PLANNING = f'Reply with a one-line plan for the task after "{_PLAN_CUE}".'
Ranked = list[tuple[Example, float]]


async def decide(situation: Situation) -> None:
    settings, step, actor, history = situation.settings, situation.step, situation.actor, situation.history
    store = _store(situation)
    if settings.benchmark.worth_planning and not history:
        await _write_plan(situation, await _most_alike(situation, store, None))
    plan = next((note.text for note in [*history, step][0].deliberation if note.kind == "plan"), None)
    alike = await _most_alike(situation, store, plan)
    # The demonstrations are in the store, so the prompt has them only when they are retrieved.
    bare = replace(situation, briefing=replace(situation.briefing, demonstrations=()))

    if history:
        examples, _ = await _excerpts(situation, alike, plan, "thought", history[-1].thought or "")
    else:
        examples, _ = await _excerpts(situation, alike, plan, "observation", step.observation.text)
    thought = await actor.call(step).write(
        context(bare, preface=examples),
        settings.thought_tokens,
        sampler=situation.sampler("thought"),
        on_text=situation.show_writing,
    )
    step.thought = thought.text
    await situation.driver.notice(Thought(step))

    examples, notes = await _excerpts(situation, alike, plan, "thought", thought.text)
    for note in notes:
        await situation.note(note)
    limit = line_tokens(situation)
    step.prompt = context(bare, preface=examples, reserve=limit).then(thought.then(f"\n{ACTION_CUE}"))
    step.actor_action = (await actor.call(step).write(step.prompt, limit, sampler=situation.sampler("action"))).text


def _store(situation: Situation) -> list[Example]:
    assert situation.experience is not None
    episode, given = situation.episode, situation.briefing.demonstrations[: situation.settings.demos]
    seeds = [Example(f"demonstration {number}", episode.task.type, shown) for number, shown in enumerate(given, 1)]
    return [one for one in seeds + situation.experience.successes(before=episode.number) if one.demonstration.turns]


async def _most_alike(situation: Situation, store: list[Example], plan: str | None) -> Ranked:
    keys = [
        await situation.similarities(situation.episode.goal, [one.demonstration.goal for one in store]),
        await situation.similarities(situation.episode.task.type, [one.type for one in store]),
    ]
    if plan:
        keys.append(await situation.similarities(plan, list(map(_plan_of, store))))
    ranked = zip(store, map(fmean, zip(*keys, strict=True)), strict=True)
    return sorted(ranked, key=lambda entry: -entry[1])[: situation.settings.examples]


async def _write_plan(situation: Situation, alike: Ranked) -> None:
    actor, chat = situation.actor, situation.actor.chat

    def asking(goal: str) -> str:
        return f"Task: {chat.quote(goal)}{chat.to_assistant}{_PLAN_CUE}"

    shown = [
        f"{asking(one.demonstration.goal)} {chat.quote(_plan_of(one))}{chat.end_of_turn}{chat.to_user}"
        for one, _ in alike
    ]
    opening = chat.encode(chat.opening(f"{situation.briefing.instruction}\n{_PLANNING}"), "")
    asked = "".join(reversed(_that_fit(situation, shown))) + asking(situation.episode.goal)
    prompt = Prompt((opening, chat.encode(asked, "\n")))
    plan = await actor.call(situation.step).write(
        prompt, 2 * situation.settings.thought_tokens, sampler=situation.sampler("plan"), on_text=situation.show_writing
    )
    await situation.note(Note("plan", plan.text, prompt=prompt))


async def _excerpts(
    situation: Situation, alike: Ranked, plan: str | None, key: Literal["observation", "thought"], query: str
) -> tuple[str, list[Note]]:
    """The steps around the one in each example that is closest to the query, with the best example last."""
    chat, shown, notes = situation.actor.chat, [], []
    for example, similarity in alike:
        whole = example.demonstration
        closeness = await situation.similarities(query, [getattr(turn, key) for turn in whole.turns])
        closest = closeness.index(max(closeness))
        start, end = max(0, closest - _STEPS_EITHER_SIDE), min(len(whole.turns), closest + _STEPS_EITHER_SIDE + 1)
        excerpt = replace(whole, turns=whole.turns[start:end])
        shown.append(played_out(chat, excerpt, think=True, finished=end == len(whole.turns)))
        text = f"{example.source}, steps {start}-{end - 1}: {whole.goal}"
        notes.append(Note("example", text, values={"similarity": similarity}))
    shown = _that_fit(situation, shown)
    return "".join(reversed(shown)) + (f"{_PLAN_INTRO} {chat.quote(plan)}\n" if plan else ""), notes[: len(shown)]


def _that_fit(situation: Situation, shown: list[str]) -> list[str]:
    """The first of them that leave half of the context to the episode."""
    actor = situation.actor
    sizes = accumulate(len(actor.chat.encode(text, "\n").tokens) for text in shown)
    return [text for text, size in zip(shown, sizes, strict=True) if size <= actor.context_limit // 2]


def _plan_of(example: Example) -> str:
    return example.plan or ", ".join(turn.action for turn in example.demonstration.turns)
