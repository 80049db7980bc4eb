"""An episode in the Agent Trajectory Interchange Format, which agent harnesses and their viewers share."""

from collections.abc import Sequence
from typing import Any

from engine.core.cost import bills_of, hosted_cost
from engine.core.method_table import IMPORTED
from engine.core.records import Episode, Run, Step
from engine.core.release import VERSION
from engine.core.settings import Settings
from envs.tool_calls import parse_call

Record = dict[str, Any]
AGENT, TOOL = "sag-tui", "act"
_SCHEMA = "ATIF-v1.8"
_TOOL_DEFINITION = {
    "type": "function",
    "function": {
        "name": TOOL,
        "description": "Carry out one action in the environment.",
        "parameters": {"type": "object", "properties": {"action": {"type": "string"}}, "required": ["action"]},
    },
}
# ATIF has a field of its own for each of these, or they are the same at every step.
_NOT_EXTRA = {"run", "episode", "task", "task_type", "goal", "thought", "action", "next_observation", "ending", "error"}


def trajectory(run: Run, episode: Episode, records: Sequence[Record]) -> Record:
    """`records` are the steps as they are exported. What ATIF has no field for goes under `extra`."""
    settings = run.settings
    start = episode.steps[0].observation if episode.steps else episode.last_observation
    is_log, seen = settings.method == IMPORTED, start.text if start else ""
    turns = [{"source": "user", "message": seen if is_log else f"Task: {episode.goal}\n\n{seen}"}]
    if is_log and episode.steps and (system := episode.steps[0].prompt):
        turns.insert(0, {"source": "system", "message": system.text})
    for step, record in zip(episode.steps, records, strict=True):
        turns += _logged(step, _turn(step, record, settings)) if is_log else [_turn(step, record, settings)]
    totals = {f"total_{name}": value for name, value in _metrics(episode.steps, settings).items()}
    return {
        "schema_version": _SCHEMA,
        "session_id": f"{run.created_at}/{run.id}",
        "trajectory_id": f"{run.created_at}/{run.id}/{episode.number}",
        "agent": {
            "name": AGENT,
            "version": run.provenance.get("packages", {}).get("sag-tui") or VERSION,
            "model_name": settings.model,
            "tool_definitions": None
            if is_log or any(parse_call(str(step.action)) for step in episode.steps)
            else [_TOOL_DEFINITION],
            "extra": {"method": settings.method, "adapter_version": episode.adapter_version},
        },
        "steps": [{"step_id": number} | turn for number, turn in enumerate(turns, 1)],
        "final_metrics": totals | {"total_steps": len(turns)},
        "extra": {
            "run": run.id,
            "episode": episode.number,
            "env": settings.env,
            "task": episode.task.id,
            "task_type": episode.task.type,
            "ending": episode.ending,
            "error": episode.error,
            "caveats": run.caveats,
        },
    }


def _turn(step: Step, record: Record, settings: Settings) -> Record:
    call = f"step-{step.number}"
    turn = {
        "source": "agent",
        "message": step.action,
        "tool_calls": [{"tool_call_id": call, "function_name": TOOL, "arguments": {"action": step.action}}],
        "observation": {"results": [{"source_call_id": call, "content": record["next_observation"]}]},
        "llm_call_count": len(step.usage),
        "extra": {name: value for name, value in record.items() if name not in _NOT_EXTRA},
    }
    if (made := parse_call(str(step.action))) and isinstance(made[1], dict):
        turn |= {"message": "", "tool_calls": [{"tool_call_id": call, "function_name": made[0], "arguments": made[1]}]}
    # ATIF allows these two only where a model was called.
    return turn | {"reasoning_content": step.thought, "metrics": _metrics([step], settings)} if step.usage else turn


def _logged(step: Step, turn: Record) -> list[Record]:
    """A step of an imported log as it was: a call of the agent's own tool, or a reply and then the user's."""
    turn |= {"llm_call_count": None, "reasoning_content": step.thought}
    if turn["message"] != step.action:
        return [turn]
    _, (result,) = turn.pop("tool_calls"), turn.pop("observation")["results"]
    return [turn, *([{"source": "user", "message": result["content"]}] if result["content"] else [])]


def _metrics(steps: Sequence[Step], settings: Settings) -> Record:
    calls = [call for step in steps for call in step.usage]
    metrics: Record = {
        "prompt_tokens": sum(call.prompt_tokens for call in calls),
        "completion_tokens": sum(call.output_tokens for call in calls),
    }
    if settings.is_priced:
        metrics["cost_usd"] = hosted_cost(settings, bills_of(calls))
    return metrics
