"""The actor: its prompt, its thought and its distribution over the admissible actions."""

from dataclasses import replace

from engine.events import Driver, Scored, Thought, Writing
from engine.models.calls import Call, Speaker
from engine.models.chat import ChatFormat
from engine.prompt import Fragment, Prompt, fit_history
from engine.records import Episode, top_action
from engine.settings import Settings
from engine.situation import Cast, Situation
from envs.protocol import Briefing

THOUGHT_CUE = "Thought:"
ACTION_CUE = "Action:"
_REPLY_WITH_THOUGHT = f'Reply with one line of reasoning after "{THOUGHT_CUE}", then one action after "{ACTION_CUE}".'
_REPLY_WITH_ACTION = f'Reply with one action after "{ACTION_CUE}".'
# Tokens that the cue and the end of the line before it may take.
CUE_TOKENS = 8
_OPENING_FRAGMENTS = 2
_QUERY_TOKENS = 24


async def propose(situation: Situation) -> None:
    """Think, score, and note the top action as the actor's."""
    settings, step, driver, actor = situation.settings, situation.step, situation.driver, situation.cast.actor
    assert actor is not None
    prompt, step.dropped_turns = _context(situation, actor)
    call = actor.call(step)
    if settings.think:
        step.thought, thought = await call.generate(
            prompt,
            settings.thought_tokens,
            then="\n" + ACTION_CUE,
            on_text=lambda text: driver.notice(Writing(step, "actor", text)),
        )
        prompt = prompt.then(thought)
        await driver.notice(Thought(step))
    if step.observation.blank:
        await _fill_blank(situation, call, prompt, actor.chat)
    step.scores = await call.score(prompt, step.observation.actions, length_norm=settings.length_norm)
    step.prompt = prompt
    step.actor_action = top_action(step.scores).text
    await driver.notice(Scored(step))


def transcribe(episode: Episode, briefing: Briefing, settings: Settings, actor: Speaker) -> Episode:
    """An episode that no model played, with the prompts that the actor would have had for its thoughts and actions."""
    retold = replace(episode, steps=[])
    for played in episode.steps:
        step = replace(played)
        situation = Situation(settings, briefing, retold, step, Cast(actor), Driver(), advice=None)
        step.prompt, step.dropped_turns = _context(situation, actor)
        if settings.think:
            step.prompt = step.prompt.then(thought_fragment(actor.chat, step.thought or ""))
        retold.steps.append(step)
    return retold


def thought_fragment(chat: ChatFormat, thought: str) -> Fragment:
    """Someone else's reasoning, as if the actor had written it."""
    return chat.encode(f" {chat.quote(thought)}\n{ACTION_CUE}")


async def _fill_blank(situation: Situation, call: Call, prompt: Prompt, chat: ChatFormat) -> None:
    """Put the actor's own queries among the step's actions. The environment's make up any shortfall."""
    observation, wanted = situation.step.observation, situation.settings.queries
    assert observation.blank is not None
    before, after = observation.blank
    written = await call.alternatives(prompt.then(chat.encode(f" {before}")), wanted, _QUERY_TOKENS, stop=after)
    offered = [action for action in observation.actions if action.startswith(before)]
    queries = list(dict.fromkeys([*(f"{before}{words}{after}" for words in written), *offered]))[:wanted]
    others = [action for action in observation.actions if action not in offered]
    situation.step.observation = replace(observation, actions=(*queries, *others), blank=None)


def longest_action(chat: ChatFormat, situation: Situation) -> int:
    observation = situation.step.observation
    longest = max(len(chat.action(action).tokens) for action in observation.actions)
    return max(longest, _QUERY_TOKENS + CUE_TOKENS) if observation.blank else longest


def _context(situation: Situation, actor: Speaker) -> tuple[Prompt, int]:
    """The last step's prompt with its action and the new observation appended, and how many turns it now lacks."""
    settings, chat, observation = situation.settings, actor.chat, situation.step.observation
    seen = f"{chat.quote(observation.text)}{chat.to_assistant}{THOUGHT_CUE if settings.think else ACTION_CUE}"
    if situation.episode.steps:
        last = situation.episode.steps[-1]
        assert last.prompt is not None and last.action is not None
        grown = last.prompt.then(chat.action(last.action), chat.encode(chat.to_user + seen, chat.end_of_turn))
        fragments, dropped_before = grown.fragments, last.dropped_turns
    else:
        stem = _fitting_stem(situation, actor)
        fragments, dropped_before = (stem, chat.encode(f" {chat.quote(observation.goal)}\n{seen}")), 0

    # A turn is its thought if any, its action, and the observation that followed.
    size = 3 if settings.think else 2
    turns = [fragments[start : start + size] for start in range(_OPENING_FRAGMENTS, len(fragments), size)]
    reserve = longest_action(chat, situation) + (settings.thought_tokens + CUE_TOKENS if settings.think else 0)
    prompt, dropped = fit_history(Prompt(fragments[:_OPENING_FRAGMENTS]), turns, reserve, actor.context_limit)
    return prompt, dropped_before + dropped


def _fitting_stem(situation: Situation, actor: Speaker) -> Fragment:
    """The run's own successes can be long, so the older ones go until half the context is left for the episode."""
    settings, briefing = situation.settings, situation.briefing
    while True:
        stem, shown = actor.chat.encode(_stem(actor.chat, briefing, think=settings.think), ""), briefing.demonstrations
        if len(stem.tokens) <= actor.context_limit // 2 or len(shown) <= settings.demos:
            return stem
        briefing = replace(briefing, demonstrations=shown[: settings.demos] + shown[settings.demos + 1 :])


def _stem(chat: ChatFormat, briefing: Briefing, *, think: bool) -> str:
    """The instruction and the demonstrations, played out as earlier turns of the conversation."""
    parts = [chat.opening(f"{briefing.instruction}\n{_REPLY_WITH_THOUGHT if think else _REPLY_WITH_ACTION}")]
    for demonstration in briefing.demonstrations:
        parts.append(f"Task: {chat.quote(demonstration.goal)}\n")
        for turn in demonstration.turns:
            thought = f"{THOUGHT_CUE} {turn.thought}\n" if think else ""
            answer = chat.quote(f"{thought}{ACTION_CUE} {turn.action}")
            parts += [chat.quote(turn.observation), chat.to_assistant, answer, chat.end_of_turn, chat.to_user]
        parts.append("That task is done.\n")
    return "".join([*parts, "Task:"])
