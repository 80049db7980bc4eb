"""The actor: its prompt, its thought and its distribution over the admissible actions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from engine.events import Driver, Scored, Thought
from engine.models.calls import Call, Speaker
from engine.models.chat import ChatFormat
from engine.prompt import Fragment, Prompt, fit_history
from engine.records import Episode, top_action
from engine.settings import Settings
from engine.situation import Cast, Situation
from envs.protocol import Briefing, Demonstration

THOUGHT_CUE = "Thought:"
ACTION_CUE = "Action:"
_TASK_CUE = "Task:"
_REPLY_WITH_THOUGHT = f'Reply with one line of reasoning after "{THOUGHT_CUE}", then one action after "{ACTION_CUE}".'
_REPLY_WITH_ACTION = f'Reply with one action after "{ACTION_CUE}".'
# Tokens that the cue and the end of the line before it may take.
CUE_TOKENS = 8
_OPENING_FRAGMENTS = 2
_QUERY_TOKENS = 24


async def propose(situation: Situation) -> None:
    """Think, score, and note the top action as the actor's."""
    prompt, call = context(situation), situation.actor.call(situation.step)
    await choose(situation, call, await think(situation, call, prompt))


async def think(situation: Situation, call: Call, prompt: Prompt) -> Prompt:
    """Write the step's thought, if the run has thoughts, and return the prompt that an action follows."""
    settings, step = situation.settings, situation.step
    if not settings.think:
        return prompt
    step.thought, thought = await call.generate(
        prompt, settings.thought_tokens, then="\n" + ACTION_CUE, on_text=situation.show_writing
    )
    await situation.driver.notice(Thought(step))
    return prompt.then(thought)


async def choose(situation: Situation, call: Call, prompt: Prompt) -> None:
    if situation.step.observation.blank:
        await _fill_blank(situation, call, prompt, situation.actor.chat)
    await score_actions(situation, call, prompt)


async def score_actions(situation: Situation, call: Call, prompt: Prompt) -> None:
    step = situation.step
    step.scores = await call.score(prompt, step.observation.actions, length_norm=situation.settings.length_norm)
    step.prompt = prompt
    step.actor_action = top_action(step.scores).text
    await situation.driver.notice(Scored(step))


def transcribe(episode: Episode, briefing: Briefing, settings: Settings, actor: Speaker) -> Episode:
    """An episode that no model played, with the prompts that the actor would have had for its thoughts and actions."""
    retold = replace(episode, steps=[])
    for played in episode.steps:
        step = replace(played)
        situation = Situation(settings, briefing, retold, step, Cast(actor), Driver(), advice=None)
        step.prompt = context(situation)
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


def line_tokens(situation: Situation) -> int:
    """The longest line that is written freely, which any admissible action must fit."""
    return max(situation.settings.thought_tokens, longest_action(situation.writer.chat, situation) + CUE_TOKENS)


def context(situation: Situation, *, cue: str | None = None, preface: str | None = None, reserve: int = 0) -> Prompt:
    """The last step's prompt with its action and the new observation appended. The step notes the turns it lacks.

    `cue` replaces the usual start of the reply. `preface`, already quoted, goes before the task and may change from
    step to step. `reserve` tokens stay free, beyond those of a thought and an action.
    """
    settings, step, chat, history = situation.settings, situation.step, situation.writer.chat, situation.history
    first = [*history, step][0].observation
    # A preface goes between the stem and the word that usually ends it, so that episodes still share the stem.
    stem_end, before_goal = (_TASK_CUE, "") if preface is None else ("", preface + _TASK_CUE)
    task = f"{before_goal} {chat.quote(first.goal)}\n{_asking(situation, first.text, cue)}"
    opening = chat.encode(task) if preface is None else chat.encode(task, "\n")
    if history:
        last = history[-1]
        assert last.prompt is not None and last.action is not None
        grown = last.prompt.then(chat.action(last.action), next_turn(situation, step.observation.text, cue))
        stem, later, dropped_before = grown.fragments[0], grown.fragments[_OPENING_FRAGMENTS:], last.dropped_turns
    else:
        stem, later, dropped_before = _fitting_stem(situation, stem_end), (), 0

    # A turn is its thought if any, its action, and the observation that followed.
    size = 3 if settings.think else 2
    turns = [later[start : start + size] for start in range(0, len(later), size)]
    reserve += longest_action(chat, situation) + (settings.thought_tokens + CUE_TOKENS if settings.think else 0)
    prompt, dropped = fitted(situation, Prompt((stem, opening)), turns, reserve)
    step.dropped_turns = dropped_before + dropped
    return prompt


def next_turn(situation: Situation, text: str, cue: str | None = None) -> Fragment:
    """What follows an action: the text as the user's turn, and the start of the reply."""
    chat = situation.writer.chat
    return chat.encode(chat.to_user + _asking(situation, text, cue), chat.end_of_turn)


def fitted(
    situation: Situation, opening: Prompt, turns: Sequence[Sequence[Fragment]], reserve: int
) -> tuple[Prompt, int]:
    """`fit_history` in the actor's context, whether or not its tokens are known."""
    sized, limit = situation.writer.chat.sized, situation.writer.context_limit
    measured = Prompt(tuple(map(sized, opening.fragments)))
    _, dropped = fit_history(measured, [list(map(sized, turn)) for turn in turns], reserve, limit)
    return opening.then(*chain.from_iterable(turns[dropped:])), dropped


def played_out(chat: ChatFormat, demonstration: Demonstration, *, think: bool, finished: bool = True) -> str:
    """A demonstration as earlier turns of the conversation."""
    parts = [f"{_TASK_CUE} {chat.quote(demonstration.goal)}\n"]
    for turn in demonstration.turns:
        thought = f"{THOUGHT_CUE} {turn.thought}\n" if think else ""
        answer = chat.quote(f"{thought}{ACTION_CUE} {turn.action}")
        parts += [chat.quote(turn.observation), chat.to_assistant, answer, chat.end_of_turn, chat.to_user]
    return "".join([*parts, "That task is done.\n" if finished else "The rest of that task is left out.\n"])


def _asking(situation: Situation, text: str, cue: str | None) -> str:
    chat, usual = situation.writer.chat, THOUGHT_CUE if situation.settings.think else ACTION_CUE
    return f"{chat.quote(text)}{chat.to_assistant}{usual if cue is None else cue}"


def _fitting_stem(situation: Situation, end: str) -> Fragment:
    """The run's own successes can be long, so the older ones go until half the context is left for the episode."""
    settings, actor, chat = situation.settings, situation.writer, situation.writer.chat
    reply = _REPLY_WITH_THOUGHT if settings.think else _REPLY_WITH_ACTION
    opening = chat.opening(f"{situation.briefing.instruction}\n{reply}")
    shown = [played_out(chat, one, think=settings.think) for one in situation.briefing.demonstrations]
    while True:
        stem = chat.encode("".join([opening, *shown, end]), "")
        if len(chat.sized(stem).tokens) <= actor.context_limit // 2 or len(shown) <= settings.demos:
            return stem
        del shown[settings.demos]
