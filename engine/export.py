"""A stored run in the forms that other programs read."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.records import Episode, Step
from engine.store import Store
from envs.errors import BadInputError


def step_records(store: Store, run: int, *, with_prompts: bool = False) -> Iterator[dict[str, Any]]:
    """One object a step, ordered by episode and step."""
    for summary in store.episodes(run):
        episode = store.episode(run, summary.number)
        for step in episode.steps:
            yield step_record(episode, step, with_prompts=with_prompts)


def write_adapter(store: Store, run: int, folder: Path) -> int:
    """Write the run's latest adapter as a PEFT folder, and return its version."""
    updates = store.updates(run)
    if not updates:
        raise BadInputError(f"Run {run} has no adapter: it never had enough successes for an update (--sft-every).")
    adapter = store.adapter(run, updates[-1].version)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "adapter_config.json").write_text(adapter.config, encoding="utf-8")
    (folder / "adapter_model.safetensors").write_bytes(adapter.weights)
    return updates[-1].version


def step_record(episode: Episode, step: Step, *, with_prompts: bool = False) -> dict[str, Any]:
    gate, critique, outcome = step.gate, step.critique, step.outcome
    record = {
        "run": episode.run,
        "episode": episode.number,
        "step": step.number,
        "task": episode.task.id,
        "task_type": episode.task.type,
        "goal": episode.goal,
        "observation": step.observation.text,
        "thought": step.thought,
        "actions": _actions(step, with_prompts),
        "entropy": gate and gate.entropy,
        "margin": gate.margin if gate and math.isfinite(gate.margin) else None,
        "gate_score": gate and gate.score,
        "gate_open": gate and gate.open,
        "tau": gate and gate.tau,
        "delta": gate and gate.delta,
        "critic": critique
        and {
            "action": critique.action,
            "rationale": critique.rationale,
            "parsed": critique.parsed,
            "simulated": critique.simulated,
            "error": critique.error,
        },
        "actor_action": step.actor_action,
        "proposed_action": step.proposed_action,
        "action": step.action,
        "chosen_by": step.chosen_by,
        "steered": step.steered,
        "expert_action": step.expert_action,
        "adapter_version": episode.adapter_version,
        "dropped_turns": step.dropped_turns,
        "reward": outcome and outcome.reward,
        "done": outcome and outcome.done,
        "success": outcome and outcome.success,
        "tokens": step.tokens,
        "computed_tokens": step.computed_tokens,
        "seconds": step.seconds,
    }
    if with_prompts:
        record |= {"prompt": step.prompt and step.prompt.text, "prompt_ids": step.prompt and step.prompt.tokens}
    return record


def _actions(step: Step, with_prompts: bool) -> list[dict[str, Any]]:
    scores = {action.text: action for action in step.scores}
    actions = []
    for text in step.observation.actions:
        scored = scores.get(text)
        action = {"text": text, "logprob": scored and scored.logprob, "prob": scored and scored.prob}
        actions.append(action | {"token_ids": scored and scored.token_ids} if with_prompts else action)
    return actions
