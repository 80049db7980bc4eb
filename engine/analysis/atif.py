"""An episode in the Agent Trajectory Interchange Format, which agent harnesses and their viewers share."""

from collections.abc import Sequence
from typing import Any

from engine.core.cost import bills_of, hosted_cost
from engine.core.records import Episode, Run, Step
from engine.core.release import VERSION
from engine.core.settings import Settings

Record = dict[str, Any]
_SCHEMA, _TOOL = "ATIF-v1.8", "act"
_TOOL_DEFINITION = {
    "type": "function",
    "function": {
        "name": _TOOL,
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
    task = {"step_id": 1, "source": "user", "message": f"Task: {episode.goal}\n\n{start.text if start else ''}"}
    turns = [_turn(step, record, settings) for step, record in zip(episode.steps, records, strict=True)]
    totals = {f"total_{name}": value for name, value in _metrics(episode.steps, settings).items()}
    return {
        "schema_version": _SCHEMA,
        "session_id": f"{run.created_at}/{run.id}",
        "trajectory_id": f"{run.created_at}/{run.id}/{episode.number}",
        "agent": {
            "name": "sag-tui",
            "version": run.provenance.get("packages", {}).get("sag-tui") or VERSION,
            "model_name": settings.model,
            "tool_definitions": [_TOOL_DEFINITION],
            "extra": {"method": settings.method, "adapter_version": episode.adapter_version},
        },
        "steps": [task, *turns],
        "final_metrics": totals | {"total_steps": 1 + len(turns)},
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
        "step_id": step.number + 2,
        "source": "agent",
        "message": step.action,
        "tool_calls": [{"tool_call_id": call, "function_name": _TOOL, "arguments": {"action": step.action}}],
        "observation": {"results": [{"source_call_id": call, "content": record["next_observation"]}]},
        "llm_call_count": len(step.usage),
        "extra": {name: value for name, value in record.items() if name not in _NOT_EXTRA},
    }
    # ATIF allows these two only where a model was called.
    return turn | {"reasoning_content": step.thought, "metrics": _metrics([step], settings)} if step.usage else turn


def _metrics(steps: Sequence[Step], settings: Settings) -> Record:
    calls = [call for step in steps for call in step.usage]
    metrics: Record = {
        "prompt_tokens": sum(call.prompt_tokens for call in calls),
        "completion_tokens": sum(call.output_tokens for call in calls),
    }
    if settings.is_priced:
        metrics["cost_usd"] = hosted_cost(settings, bills_of(calls))
    return metrics
