"""The actor: its prompt, its thought and its distribution over the admissible actions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from engine.agent.candidates import QUERY_TOKENS, note_doubts, offer, weigh_candidates
from engine.agent.context import EpisodeModels, StepContext
from engine.agent.gating import verdict_is_settled
from engine.core.events import Driver, Scored, Thought
from engine.core.method_table import find_method
from engine.core.prompt import ACTION_CUE, THOUGHT_CUE, Fragment, Prompt, turns_to_drop
from engine.core.records import Episode, top_action
from engine.core.settings import Settings
from engine.models.calls import ARGUMENT_TOKENS, Call, ModelSession
from engine.models.chat import ChatFormat
from engine.models.tool_format import tools_in_words
from envs.protocol import Briefing, Demonstration
from envs.tool_calls import Tool

_TASK_CUE = "Task:"
_REPLY_WITH_THOUGHT = f'Reply with one line of reasoning after "{THOUGHT_CUE}", then one action after "{ACTION_CUE}".'
_REPLY_WITH_ACTION = f'Reply with one action after "{ACTION_CUE}".'
_REPLY_WITH_CHOICE = f'{_REPLY_WITH_ACTION} Now and then, you may first plan in one line after "{THOUGHT_CUE}".'
# Tokens that the cue and the end of the line before it may take.
CUE_TOKENS = 8
_OPENING_FRAGMENTS = 2


async def propose(context: StepContext) -> None:
    """Think, score, and note the top action as the actor's."""
    prompt, call = build_prompt(context), context.actor.call(context.step)
    await choose(context, call, await think(context, call, prompt))


async def think(context: StepContext, call: Call, prompt: Prompt) -> Prompt:
    """Write the step's thought, if it has one, and return the prompt that an action follows."""
    settings, step, chat = context.settings, context.step, context.actor.chat
    if not settings.think:
        return prompt
    if context.thought is not None:
        step.thought = context.thought or None
        await context.driver.notice(Thought(step))
        return with_thought(chat, prompt, step.thought)
    cue, acting = Fragment("", ()), _first_words(chat, ACTION_CUE)
    if settings.chooses_to_think:
        cue = await call.likeliest(prompt, [acting, _first_words(chat, THOUGHT_CUE)])
        if cue == acting:
            return prompt.then(acting)
    step.thought, thought = await call.generate_line(
        prompt.then(cue),
        settings.thought_tokens,
        then="\n" + ACTION_CUE,
        actions=() if step.observation.is_open else step.observation.actions,
        on_text=context.show_writing,
    )
    await context.driver.notice(Thought(step))
    return prompt.then(cue + thought)


async def choose(context: StepContext, call: Call, prompt: Prompt, written: Sequence[str] | None = None) -> None:
    """Score the step's candidates, or a method's `written` ones, and note the top one as the actor's."""
    step, settings = context.step, context.settings
    if written is None:
        # The baselines weigh more than the top action, and need every score.
        settled = partial(verdict_is_settled, context) if find_method(settings.method).is_sags_actor else None
        step.scores = await weigh_candidates(context, call, prompt, settled)
        await note_doubts(context, step.scores)
    else:
        actions = list(dict.fromkeys([*step.observation.actions, *written]))
        step.scores = await call.score(prompt, actions, length_norm=settings.length_norm)
    offer(context, [action.text for action in step.scores])
    step.prompt = prompt
    step.actor_action = top_action(step.scores).text
    await context.driver.notice(Scored(step))


def attach_prompts(episode: Episode, briefing: Briefing, settings: Settings, actor: ModelSession) -> Episode:
    """An episode that no model played, with the prompts that the actor would have had for its thoughts and actions."""
    retold = replace(episode, steps=[])
    for played in episode.steps:
        step = replace(played)
        context = StepContext(settings, briefing, retold, step, EpisodeModels(actor), Driver(), advice=None)
        step.prompt = build_prompt(context)
        if settings.think:
            step.prompt = with_thought(actor.chat, step.prompt, step.thought)
        retold.steps.append(step)
    return retold


def with_thought(chat: ChatFormat, prompt: Prompt, thought: str | None) -> Prompt:
    """The prompt up to its action, with someone else's reasoning as if the actor had written it."""
    if prompt.fragments[-1].text.endswith(THOUGHT_CUE):
        return prompt.then(thought_fragment(chat, thought or ""))
    if not thought:
        return prompt.then(_first_words(chat, ACTION_CUE))
    return prompt.then(_first_words(chat, THOUGHT_CUE) + thought_fragment(chat, thought))


def thought_fragment(chat: ChatFormat, thought: str) -> Fragment:
    """A line of reasoning that follows its cue, and the cue of the action."""
    return chat.encode(f" {chat.quote(thought)}\n{ACTION_CUE}")


def _first_words(chat: ChatFormat, cue: str) -> Fragment:
    return chat.encode(chat.answer_space + cue, "\n")


def longest_action(chat: ChatFormat, context: StepContext) -> int:
    observation = context.step.observation
    longest = max((chat.size(chat.action(action)) for action in observation.actions), default=0)
    if observation.tools:
        return max(longest, ARGUMENT_TOKENS + 4 * CUE_TOKENS)
    return max(longest, QUERY_TOKENS + CUE_TOKENS) if observation.blank else longest


def line_tokens(context: StepContext) -> int:
    """The longest line that is written freely, which any admissible action must fit."""
    return max(context.settings.thought_tokens, longest_action(context.actor.chat, context) + CUE_TOKENS)


def build_prompt(
    context: StepContext, *, cue: str | None = None, preface: str | None = None, reserve: int = 0
) -> Prompt:
    """The last step's prompt with its action and the new observation appended. The step notes the turns it lacks.

    `cue` replaces the usual start of the reply. `preface`, already quoted, goes before the task and may change from
    step to step. `reserve` tokens stay free, beyond those of a thought and an action.
    """
    settings, step, chat, history = context.settings, context.step, context.actor.chat, context.history
    first = [*history, step][0].observation
    # A preface goes between the prefix and the word that usually ends it, so that episodes still share the prefix.
    prefix_end, before_goal = (_TASK_CUE, "") if preface is None else ("", preface + _TASK_CUE)
    task = f"{before_goal} {chat.quote(first.goal)}\n{_asking(context, first.text, cue)}"
    opening = chat.encode(task) if preface is None else chat.encode(task, "\n")
    if history:
        last = history[-1]
        assert last.prompt is not None and last.action is not None
        text = step.observation.text + _new_tools(step.observation.tools, last.prompt)
        grown = last.prompt.then(chat.past_action(last.action), next_turn(context, text, cue, last.action))
        prefix, later, dropped_before = grown.fragments[0], grown.fragments[_OPENING_FRAGMENTS:], last.dropped_turns
    else:
        prefix, later, dropped_before = _fitting_prefix(context, prefix_end), (), 0

    # A turn is what led up to its action, in a run with thoughts; the action; and the observation that followed.
    size = 3 if settings.think else 2
    turns = [later[start : start + size] for start in range(0, len(later), size)]
    reserve += longest_action(chat, context) + (settings.thought_tokens + CUE_TOKENS if settings.think else 0)
    prompt, dropped = fitted(context.actor, Prompt((prefix, opening)), turns, reserve)
    step.dropped_turns = dropped_before + dropped
    return prompt


def next_turn(context: StepContext, text: str, cue: str | None = None, action: str = "") -> Fragment:
    """What follows an action: the text as the user's turn or a tool's result, and the start of the reply."""
    chat = context.actor.chat
    return chat.encode(chat.answer_to(action, text) + _asking(context, "", cue), chat.end_of_turn)


def fitted(
    session: ModelSession, opening: Prompt, turns: Sequence[Sequence[Fragment]], reserve: int
) -> tuple[Prompt, int]:
    """The opening with as many of the latest turns as leave `reserve` tokens free, and how many were dropped."""
    size, limit = session.chat.size, session.context_limit
    sizes = [sum(map(size, turn)) for turn in turns]
    dropped = turns_to_drop(sum(map(size, opening.fragments)), sizes, reserve, limit)
    return opening.then(*chain.from_iterable(turns[dropped:])), dropped


def format_demo(chat: ChatFormat, demonstration: Demonstration, settings: Settings, *, finished: bool = True) -> str:
    """A demonstration as earlier turns of the conversation."""
    parts = [f"{_TASK_CUE} {chat.quote(demonstration.goal)}\n"]
    for before, turn in zip([None, *demonstration.turns], demonstration.turns, strict=False):
        has_thought = bool(turn.thought) if settings.chooses_to_think else settings.think
        thought = f"{THOUGHT_CUE} {turn.thought}\n" if has_thought else ""
        seen = chat.answer_to(before.action, turn.observation) if before else chat.quote(turn.observation)
        answer = f"{chat.quote(thought)}{ACTION_CUE} {chat.spelled(turn.action)}"
        parts += [seen, chat.to_assistant, answer, chat.end_of_turn]
    parts += [chat.to_user] if demonstration.turns else []
    return "".join([*parts, "That task is done.\n" if finished else "The rest of that task is left out.\n"])


def _reply_format(settings: Settings) -> tuple[str, str]:
    """What the actor is told about its replies, and the cue that each is begun with."""
    if settings.chooses_to_think:
        return _REPLY_WITH_CHOICE, ""
    return (_REPLY_WITH_THOUGHT, THOUGHT_CUE) if settings.think else (_REPLY_WITH_ACTION, ACTION_CUE)


def _asking(context: StepContext, text: str, cue: str | None) -> str:
    chat, usual = context.actor.chat, _reply_format(context.settings)[1]
    return f"{chat.quote(text)}{chat.answer_start(usual if cue is None else cue)}"


def _new_tools(tools: Sequence[Tool], prompt: Prompt) -> str:
    """A prompt only grows, so tools that come later are told of in an observation. A chat server gets them apart."""
    text = prompt.text if tools and prompt.tokens else None
    new = [tool for tool in tools if text and not re.search(f"[\"']{re.escape(tool['name'])}[\"']", text)]
    return f"\nThere are new tools:\n{tools_in_words(new)}" if new else ""


def _fitting_prefix(context: StepContext, end: str) -> Fragment:
    """The run's own successes can be long, so the older ones go until half the context is left for the episode."""
    settings, actor, chat = context.settings, context.actor, context.actor.chat
    opening = chat.opening(
        f"{context.briefing.instruction}\n{_reply_format(settings)[0]}", context.step.observation.tools
    )
    shown = [format_demo(chat, one, settings) for one in context.briefing.demonstrations]
    while True:
        prefix = chat.encode("".join([opening, *shown, end]), "")
        if chat.size(prefix) <= actor.context_limit // 2 or len(shown) <= settings.demos:
            return prefix
        del shown[settings.demos]
