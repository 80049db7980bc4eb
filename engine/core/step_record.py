"""A step as the dict that `export` prints, and that a user's gate or critic is given."""

import math
from collections.abc import Sequence
from typing import Any

from engine.core.loops import times_taken
from engine.core.records import Critique, Episode, Note, ScoredAction, Step

CRITIC_FIELDS = ("action", "rationale", "parsed", "simulated", "error", "outweighed")


def step_record(episode: Episode, step: Step, *, with_prompts: bool = False) -> dict[str, Any]:
    gate, critique, outcome = step.gate, step.critique, step.outcome
    earlier = [past for past in episode.steps[: step.number] if past.attempt == step.attempt]
    record = {
        "run": episode.run,
        "episode": episode.number,
        "step": step.number,
        "task": episode.task.id,
        "task_type": episode.task.type,
        "goal": episode.goal,
        "observation": step.observation.text,
        "thought": step.thought,
        "actions": _actions(step, step.scores, with_prompts),
        "entropy": gate and gate.entropy,
        "margin": gate.margin if gate and math.isfinite(gate.margin) else None,
        "gate_score": gate and gate.score,
        "gate_open": gate and gate.open,
        "tau": gate.tau if gate and math.isfinite(gate.tau) else None,
        "delta": gate and gate.delta,
        "critic": critique and _critic(step, critique, with_prompts),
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
        "attempt": step.attempt,
        "invalid": step.invalid,
        "deliberation": [_note(note, with_prompts) for note in step.deliberation],
        "gate_reason": gate and gate.verdict.reason,
        "gate_parts": dict(gate.parts) if gate and gate.parts else None,
        "repeats": times_taken(earlier, step.observation.text, step.actor_action),
    }
    if with_prompts:
        record |= {"prompt": step.prompt and step.prompt.text, "prompt_ids": step.prompt and step.prompt.tokens}
    return record


def _critic(step: Step, critique: Critique, with_prompts: bool) -> dict[str, Any]:
    actions = _actions(step, critique.scores, with_prompts) if critique.scores else None
    return {name: getattr(critique, name) for name in CRITIC_FIELDS} | {"actions": actions}


def _actions(step: Step, distribution: Sequence[ScoredAction], with_prompts: bool) -> list[dict[str, Any]]:
    scores = {action.text: action for action in distribution}
    actions = []
    for text in scores or step.observation.actions:
        scored = scores.get(text)
        action = {"text": text, "logprob": scored and scored.logprob, "prob": scored and scored.prob}
        action |= {"bound": scored.bound} if scored and scored.bound is not None else {}
        actions.append(action | {"token_ids": scored and scored.token_ids} if with_prompts else action)
    return actions


def _note(note: Note, with_prompts: bool) -> dict[str, Any]:
    fields = {"kind": note.kind, "text": note.text, "action": note.action, "values": note.values}
    return fields | {"prompt": note.prompt and note.prompt.text} if with_prompts else fields
