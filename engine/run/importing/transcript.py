"""Turn what was said and done, in order, into an episode's steps."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from engine.core.prompt import Fragment, Prompt
from engine.core.records import Ending, Episode, Outcome, Step, Usage
from engine.run.importing.records import RecordError
from envs.protocol import Observation, Task
from envs.tool_calls import call_action

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")


@dataclass
class _Act:
    action: str
    thought: str | None
    call: str | None
    """A tool call's id, which may be empty. None for a reply."""
    invalid: bool = False
    usage: Usage | None = None
    result: str | None = None
    heard: list[str] = field(default_factory=list)
    """What was said after it."""


@dataclass
class Transcript:
    goal: str | None = None
    system: list[str] = field(default_factory=list)
    opening: list[str] = field(default_factory=list)
    """What the agent had heard before it first acted."""
    acts: list[_Act] = field(default_factory=list)

    def hear(self, role: str, text: str) -> None:
        if role == "system" and not self.acts:
            self.system.append(text)
            return
        if role == "user" and self.goal is None:
            self.goal = text
        after_result = bool(self.acts) and self.acts[-1].call is not None
        said = f"{role.capitalize()}: {text}" if role == "system" or (role == "user" and after_result) else text
        (self.acts[-1].heard if self.acts else self.opening).append(said)

    def act(self, action: str, thought: str | None, call: str | None = None) -> None:
        self.acts.append(_Act(action, thought or None, call))

    def call(self, name: Any, arguments: Any, call: Any, thought: str | None) -> None:
        """Arguments that are no JSON object are the model's mistake, and not the log's."""
        if not (isinstance(name, str) and name):
            raise RecordError("a tool call has no name. Give each its function's name.")
        given = arguments
        if isinstance(arguments, str):
            try:
                given = json.loads(arguments) if arguments.strip() else None
            except (ValueError, RecursionError):
                given = arguments
        is_valid = given is None or isinstance(given, dict)
        self.act(call_action(name, (given or {}) if is_valid else arguments), thought, str(call or ""))
        self.acts[-1].invalid = not is_valid

    def answer(self, call: Any, text: str, since: int) -> None:
        """A tool's result. With no id, it is that of the first call from `since` on that has none yet."""
        waiting = [act for act in self.acts[since:] if act.call is not None and act.result is None]
        named = [act for act in waiting if act.call == str(call)] or [act for act in waiting if not (call and act.call)]
        if named:
            named[0].result = text
        else:
            self.hear("tool", text)

    def episode(self, task: Any, task_type: Any, ending: Ending, reward: float) -> Episode:
        """A conversation with no id of its own goes by its first message, so that `diff` pairs it with its like."""
        goal = self.goal or ""
        digest = hashlib.blake2b(goal.encode(errors="replace"), digest_size=4).hexdigest()
        episode = Episode(0, 0, Task(digest if task is None else str(task), str(task_type or "conversation")), goal)
        seen = "\n\n".join(self.opening)
        for number, act in enumerate(self.acts):
            step = Step(number, Observation(goal, seen, (act.action,)), thought=act.thought, invalid=act.invalid)
            step.action = step.actor_action = step.proposed_action = act.action
            is_last = number == len(self.acts) - 1
            step.outcome = Outcome(reward * is_last, is_last, is_last and ending == "success")
            step.usage = [act.usage] if act.usage else []
            if self.system and not number:
                step.prompt = Prompt((Fragment("\n\n".join(self.system), ()),))
            episode.steps.append(step)
            seen = "\n\n".join([*([] if act.result is None else [act.result]), *act.heard])
        episode.ending = ending
        episode.last_observation = Observation(goal, seen, (), reward, done=True, success=ending == "success")
        return episode


def text_of(content: Any) -> str:
    """Content is text or a list of parts. A part that is no text is named, as `[image]`."""
    match content:
        case None:
            return ""
        case str():
            return content
        case list():
            return "\n".join(filter(None, map(text_of, content)))
        case {"type": "tool_use" | "tool_result"}:
            raise RecordError("these are Anthropic's messages. Convert them to OpenAI's format.")
        case {"type": str(kind)} if kind in _TEXT_PARTS:
            return text_of(content.get("text", content.get("refusal")))
        case {"type": str(kind)} if kind.startswith(("image", "input_", "audio", "video", "file")):
            return f"[{kind.removeprefix('input_').removesuffix('_url')}]"
    return json.dumps(content, ensure_ascii=False)
