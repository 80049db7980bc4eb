"""Score a log's steps with a model that did not make it, to show where that one would have been unsure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from engine.agent.actor import build_prompt
from engine.agent.agent import Agent
from engine.agent.candidates import note_doubts
from engine.agent.context import StepContext
from engine.agent.gating import gate_for
from engine.config.options import build_settings
from engine.core.events import Driver
from engine.core.prompt import ContextOverflowError
from engine.core.records import STAND_IN, Episode, Note, Step
from engine.core.settings import Settings, flag
from engine.run.importing.records import RecordError
from envs.errors import BadInputError
from envs.protocol import Briefing, Observation
from envs.tool_calls import REPLY, Tool, call_action, normal_tools, parse_call
from envs.tool_world import reply, schema_of

_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def stand_in_settings(given: Mapping[str, Any], db: Path) -> Settings | None:
    """None if no model was asked for."""
    if not given.keys() & {"model", "adapter"}:
        for name in given:
            raise BadInputError(f"{flag(name)} is for a model that scores the logs. Add --model, or leave it out.")
        return None
    # It plays as in any world of tools. It gets no thoughts, since one that names its call would hide the doubt.
    return build_settings({"env": "bfcl", "think": False, "critic": "expert", "sft_every": 0, **given}, db=db)


@dataclass
class SeenTools:
    """For logs that do not list their tools: what their calls show of them."""

    _types: dict[str, dict[str, set[str]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(set)))
    _required: dict[str, set[str]] = field(default_factory=dict)

    def add(self, episode: Episode) -> None:
        for step in episode.steps:
            match parse_call(str(step.action)):
                case (name, dict(arguments)):
                    self._required[name] = self._required.get(name, set(arguments)) & set(arguments)
                    for key, value in arguments.items():
                        self._types[name][key].add(_JSON_TYPES.get(type(value), "null"))

    def tools(self) -> list[Tool]:
        def parameters(name: str) -> dict[str, Any]:
            types = {key: sorted(seen) for key, seen in self._types[name].items()}
            properties = {key: {"type": seen if seen[1:] else seen[0]} for key, seen in types.items()}
            return {"properties": properties, "required": sorted(self._required[name])}

        return [{"name": name, "parameters": parameters(name)} for name in sorted(self._required)]


def with_reply(given: Any) -> tuple[Tool, ...]:
    """To answer the user is a choice like any other."""
    try:
        tools = normal_tools(given)
    except (TypeError, ValueError) as error:
        raise RecordError(f"its tools cannot be read: {error}. Mend them, or take them out.") from None
    return (*(tool for tool in tools if tool["name"] != REPLY), *normal_tools([schema_of(reply)]))


async def score_log(episode: Episode, tools: Sequence[Tool], agent: Agent) -> None:
    """Give each step the stand-in's distribution and gate. Its tokens are not the agent's, and go on no step."""
    models, label = agent.episode_models(), str(agent.settings.model)
    system = episode.steps[0].prompt.text if episode.steps and episode.steps[0].prompt else ""
    retold = replace(episode, steps=[])
    for logged in episode.steps:
        text = logged.observation.text if logged.number else logged.observation.text.replace(episode.goal, "", 1)
        action = str(logged.action)
        call = action if parse_call(action) else call_action(REPLY, {"text": action})
        step = Step(logged.number, Observation(episode.goal, text.strip(), (call,), tools=tools), action=call)
        context = StepContext(agent.settings, Briefing(system), retold, step, models, Driver(), advice=None)
        try:
            step.prompt = build_prompt(context)
        except ContextOverflowError as error:
            logged.deliberation.append(Note(STAND_IN, f"{label} scored no step from here on. {error}"))
            return
        step.scores = await context.actor.call(step).propose_calls(step.prompt, tools, [call], agent.settings.queries)
        await note_doubts(context, step.scores)
        logged.gate = logged.proposed_gate = await gate_for(context)
        logged.scores = [replace(one, text=action) if one.text == call else one for one in step.scores]
        logged.observation = replace(logged.observation, actions=tuple(one.text for one in logged.scores))
        logged.deliberation = [
            Note(STAND_IN, f"The scores are those of {label}.", prompt=step.prompt),
            *step.deliberation,
        ]
        retold.steps.append(step)
