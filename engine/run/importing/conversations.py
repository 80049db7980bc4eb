"""Read one conversation, as OpenAI-format messages or as an ATIF trajectory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from engine.analysis.atif import AGENT, TOOL
from engine.core.records import Ending, Episode, Usage
from engine.run.importing.records import RecordError
from engine.run.importing.transcript import Transcript, text_of

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_MOST_TOKENS = 2**31


@dataclass(frozen=True)
class Conversation:
    episode: Episode
    model: str | None
    tools: Any
    """As the log lists them, if it does."""


def read_conversation(record: Any) -> Conversation:
    match record:
        case list(messages) if messages:
            return _from_messages(messages, {})
        case {"messages": list(messages)} if messages:
            return _from_messages(messages, record)
        case {"schema_version": str(version), "steps": list(steps)} if version.startswith("ATIF") and steps:
            return _from_atif(steps, record)
    raise RecordError("this is no conversation. Give a list of messages, an object with `messages`, or ATIF.")


def _from_messages(messages: list[Any], facts: Mapping[str, Any]) -> Conversation:
    transcript, turn_start = Transcript(), 0
    for number, message in enumerate(messages, 1):
        role = str(_object(message, f"message {number}").get("role")).lower()
        if role not in _ROLES:
            raise RecordError(
                f"message {number} has the role {message.get('role')!r}. Use one of: {', '.join(_ROLES)}."
            )
        text = text_of(message.get("content") or message.get("refusal") or message.get("content"))
        if role in ("tool", "function"):
            transcript.answer(message.get("tool_call_id"), text, turn_start)
        elif role != "assistant":
            transcript.hear("user" if role == "user" else "system", text)
        else:
            calls = [_object(one, f"a tool call of message {number}") for one in _list(message, "tool_calls")]
            calls += [{"function": message["function_call"]}] if message.get("function_call") else []
            reasoning = text_of(message.get("reasoning_content") or message.get("reasoning"))
            turn_start = len(transcript.acts) if calls else turn_start
            for place, call in enumerate(calls):
                function = _object(call.get("function", call), f"a tool call of message {number}")
                thought = None if place else _joined(reasoning, text)
                transcript.call(function.get("name"), function.get("arguments"), call.get("id"), thought)
            if not calls and (text or reasoning):
                transcript.act(text, reasoning)
    task = next((facts[key] for key in ("task_id", "task") if isinstance(facts.get(key), str | int)), None)
    episode = transcript.episode(task, facts.get("task_type"), *_outcome(facts))
    return Conversation(episode, _name(facts.get("model")), facts.get("tools"))


def _from_atif(steps: list[Any], record: Mapping[str, Any]) -> Conversation:
    agent, facts = _object(record.get("agent") or {}, "`agent`"), _object(record.get("extra") or {}, "`extra`")
    transcript, is_ours, reward = Transcript(), agent.get("name") == AGENT, None
    for number, step in enumerate(steps, 1):
        source, first = _object(step, f"step {number}").get("source"), len(transcript.acts)
        if source not in ("system", "user", "agent"):
            raise RecordError(f"step {number} has the source {source!r}. Use system, user or agent.")
        text, reasoning = text_of(step.get("message")), text_of(step.get("reasoning_content"))
        if source != "agent":
            transcript.hear(source, text)
        calls = [_object(one, f"a tool call of step {number}") for one in _list(step, "tool_calls")]
        for place, call in enumerate(calls):
            name, arguments, call_id = call.get("function_name"), call.get("arguments"), call.get("tool_call_id")
            if is_ours and name == TOOL and arguments == {"action": text}:
                transcript.act(text, reasoning, str(call_id))
            else:
                transcript.call(name, arguments, call_id, None if place else _joined(reasoning, text))
        if source == "agent" and not calls and (text or reasoning):
            transcript.act(text, reasoning)
        for result in _list(_object(step.get("observation") or {}, "an observation"), "results"):
            result = _object(result, f"a result of step {number}")
            transcript.answer(result.get("source_call_id"), text_of(result.get("content")), first)
        if step.get("metrics") and len(transcript.acts) > first:
            transcript.acts[first].usage = _usage(_object(step["metrics"], "`metrics`"))
        if is_ours and source == "agent":
            reward = _own_extras(transcript, _object(step.get("extra") or {}, "`extra`"), is_first=not first)
    episode = transcript.episode(facts.get("task"), facts.get("task_type"), *_outcome({"reward": reward, **facts}))
    episode.error = _name(facts.get("error")) if episode.ending == "error" else None
    return Conversation(episode, _name(agent.get("model_name")), None if is_ours else agent.get("tool_definitions"))


def _own_extras(transcript: Transcript, extra: Mapping[str, Any], *, is_first: bool) -> Any:
    """Our export joins the goal and the first observation in one message. Returns the step's reward."""
    seen, goal = extra.get("observation"), transcript.goal or ""
    if is_first and isinstance(seen, str) and goal.startswith("Task: ") and goal.endswith(f"\n\n{seen}"):
        transcript.goal, transcript.opening = goal.removeprefix("Task: ").removesuffix(f"\n\n{seen}"), [seen]
    return extra.get("reward")


def _outcome(facts: Mapping[str, Any]) -> tuple[Ending, float]:
    """A reward says how it ended only if it is 1 or 0."""
    given = facts.get("reward")
    reward = float(given) if isinstance(given, int | float) and abs(given) < 1e300 and math.isfinite(given) else None
    if "ending" in facts:
        is_over = facts["ending"] in get_args(Ending) and facts["ending"] != "interrupted"
        return facts["ending"] if is_over else "unknown", reward or 0.0
    won = (
        facts.get("success")
        if facts.get("success") in (True, False)
        else {1.0: True, 0.0: False, None: None}.get(reward)
    )
    if won is None:
        return "unknown", reward or 0.0
    return "success" if won else "failure", float(won) if reward is None else reward


def _usage(metrics: Mapping[str, Any]) -> Usage:
    counts = [metrics.get(name) or 0 for name in ("prompt_tokens", "completion_tokens")]
    if not all(isinstance(count, int) and 0 <= count < _MOST_TOKENS for count in counts):
        raise RecordError(f"the counts of tokens are {counts}. Give whole numbers, or leave out `metrics`.")
    return Usage("actor", counts[0], counts[1])


def _object(value: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise RecordError(f"{what} is not a JSON object. Mend it, or take the record out.")
    return value


def _list(holder: Mapping[str, Any], key: str) -> list[Any]:
    if not isinstance(found := holder.get(key) or [], list):
        raise RecordError(f"`{key}` is not a list. Mend it, or take the record out.")
    return found


def _name(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
