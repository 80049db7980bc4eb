"""A step as rows, and back."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from sqlite_utils import Database

from engine.core.gate import Gate, Verdict
from engine.core.records import Critique, Note, Outcome, ScoredAction, Step, Usage
from engine.store.connection import storable
from engine.store.prompts import PromptReader, write_prompt
from envs.protocol import Observation

Row = dict[str, Any]


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def observation_json(observation: Observation | None) -> str:
    """Without its tools, whose schemas are in the prompts already."""
    return compact_json({name: value for name, value in vars(observation).items() if name != "tools"})


def insert(db: Database, table: str, rows: Sequence[Row]) -> None:
    """Insert rows that have the same keys, without the look at the schema that `Table.insert` takes each time."""
    if rows:
        columns = list(rows[0])
        values = [[storable(row[column]) for column in columns] for row in rows]
        db.conn.executemany(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", values
        )


def write_step(db: Database, owner: Row, step: Step, prefix: str = "") -> None:
    """`owner` is the key of an episode or, in the tables with the prefix `branch_`, of a branch."""
    assert step.outcome is not None
    key = owner | {"step": step.number}
    row = {
        "observation": step.observation.text,
        "world": compact_json(step.observation.world),
        "thought": step.thought,
        "prompt": write_prompt(db, step.prompt),
        "dropped_turns": step.dropped_turns,
        "actor_action": step.actor_action,
        "proposed_action": step.proposed_action,
        "action": step.action,
        "chosen_by": step.chosen_by,
        "steered": step.steered,
        "expert_action": step.expert_action,
        "attempt": step.attempt,
        "invalid": step.invalid,
        "stand_in": step.synthetic_observation,
        "gives_up": step.gives_up,
        "embedded_tokens": step.embedded_tokens,
    }
    insert(db, f"{prefix}steps", [key | row | asdict(step.outcome) | _gate_columns(step)])
    parts: dict[str, list[Row]] = {
        "action_scores": list(map(_score_columns, step.scores)) or [{"action": a} for a in step.observation.actions],
        "critiques": [_critique_columns(db, critique) for critique in step.critiques],
        "calls": list(map(asdict, step.usage)),
        "notes": [_note_columns(db, note) for note in step.deliberation],
    }
    for table, rows in parts.items():
        insert(db, prefix + table, [key | {"position": position} | part for position, part in enumerate(rows)])


def read_steps(db: Database, owner: Row, goal: str, count: int, prefix: str = "") -> list[Step]:
    """The first `count` steps. They never change, so a writer that adds more cannot tear this read."""
    where = f"WHERE {' AND '.join(f'{name} = ?' for name in owner)} AND step < ? ORDER BY step"
    key = [*owner.values(), count]

    def by_step(table: str) -> dict[int, list[Row]]:
        groups = defaultdict(list)
        for row in db.query(f"SELECT * FROM {prefix}{table} {where}, position", key):
            for name in (*owner, "position"):
                del row[name]
            groups[row.pop("step")].append(row)
        return groups

    scores, critiques, calls, notes = map(by_step, ["action_scores", "critiques", "calls", "notes"])
    prompts = PromptReader(db)
    steps = []
    for row in db.query(f"SELECT * FROM {prefix}steps {where}", key):
        number, gate = row["step"], _read_gate(row)
        actions = tuple(score["action"] for score in scores[number])
        step = Step(
            number=number,
            observation=Observation(goal, row["observation"], actions, world=json.loads(row["world"])),
            expert_action=row["expert_action"],
            thought=row["thought"],
            prompt=prompts.read(row["prompt"]),
            dropped_turns=row["dropped_turns"],
            scores=[_scored(score, json.loads(score["tokens"])) for score in scores[number] if score["tokens"]],
            actor_action=row["actor_action"],
            proposed_gate=gate and _before_override(gate, row),
            gate=gate,
            critiques=[_read_critique(part, prompts) for part in critiques[number]],
            proposed_action=row["proposed_action"],
            action=row["action"],
            chosen_by=row["chosen_by"],
            steered=bool(row["steered"]),
            outcome=Outcome(row["reward"], bool(row["done"]), bool(row["success"]), row["closing"]),
            usage=[Usage(estimated=bool(call.pop("estimated")), **call) for call in calls[number]],
            attempt=row["attempt"],
            deliberation=[
                Note(values=json.loads(note.pop("figures")), prompt=prompts.read(note.pop("prompt")), **note)
                for note in notes[number]
            ],
            invalid=bool(row["invalid"]),
            synthetic_observation=row["stand_in"],
            gives_up=bool(row["gives_up"]),
            embedded_tokens=row["embedded_tokens"],
        )
        steps.append(step)
    return steps


def _gate_columns(step: Step) -> Row:
    gate, proposed = step.gate, step.proposed_gate
    if gate is None or proposed is None:
        return {}
    return {
        "entropy": gate.entropy,
        "margin": gate.margin if math.isfinite(gate.margin) else None,
        "gate_score": gate.score,
        "gate_open": gate.open,
        "gate_rule": gate.rule,
        "tau": gate.tau,
        "delta": gate.delta,
        "gate_lucky": gate.random_draw,
        "gate_cooling": gate.cooling,
        "gate_forced": gate.forced,
        "gate_stuck": gate.stuck,
        "gate_reason": gate.verdict.reason,
        "gate_answer": None if gate.answer is None else compact_json(gate.answer),
        "gate_parts": compact_json(gate.parts) if gate.parts else None,
        "proposed_tau": proposed.tau,
        "proposed_delta": proposed.delta,
    }


def _read_gate(row: Row) -> Gate | None:
    if row["gate_rule"] is None:
        return None
    reason: Any = row["gate_reason"] or ("person" if row["gate_forced"] else "rule")
    return Gate(
        entropy=row["entropy"],
        margin=math.inf if row["margin"] is None else row["margin"],
        tau=row["tau"],
        delta=row["delta"],
        rule=row["gate_rule"],
        random_draw=bool(row["gate_lucky"]),
        cooling=bool(row["gate_cooling"]),
        forced=None if row["gate_forced"] is None else bool(row["gate_forced"]),
        stuck=bool(row["gate_stuck"]),
        answer=json.loads(row["gate_answer"] or "null"),
        parts=json.loads(row["gate_parts"] or "{}"),
        stored=Verdict(row["gate_score"], reason if row["gate_open"] else None),
    )


def _before_override(gate: Gate, row: Row) -> Gate:
    """The gate under the run's own settings. Only the verdict in force is stored, so this one needs its rule."""
    own = {"tau": row["proposed_tau"], "delta": row["proposed_delta"], "forced": None}
    if all(getattr(gate, name) == value for name, value in own.items()):
        return gate
    return replace(gate, **own, stored=None if gate.can_decide else gate.verdict)


def _critique_columns(db: Database, critique: Critique) -> Row:
    scores = compact_json(list(map(_score_fields, critique.scores))) if critique.scores else None
    return vars(critique) | {"prompt": write_prompt(db, critique.prompt), "scores": scores}


def _read_critique(row: Row, prompts: PromptReader) -> Critique:
    scores = tuple(_scored(score, score["tokens"]) for score in json.loads(row["scores"] or "[]"))
    row |= {name: bool(row[name]) for name in ("simulated", "outweighed")}
    row |= {"prompt": prompts.read(row["prompt"]), "scores": scores}
    return Critique(**row)


def _note_columns(db: Database, note: Note) -> Row:
    figures, prompt = compact_json(note.values), write_prompt(db, note.prompt)
    return {"kind": note.kind, "text": note.text, "action": note.action, "figures": figures, "prompt": prompt}


def _score_columns(action: ScoredAction) -> Row:
    fields = _score_fields(action)
    return fields | {"tokens": compact_json(fields["tokens"])}


def _score_fields(action: ScoredAction) -> Row:
    tokens = list(zip(action.token_ids, action.token_texts, action.token_logprobs, strict=True))
    return {
        "action": action.text,
        "logprob": action.logprob,
        "score": action.score,
        "prob": action.prob,
        "tokens": tokens,
        "bound": action.bound,
    }


def _scored(row: Row, tokens: list[list[Any]]) -> ScoredAction:
    ids, texts, logprobs = zip(*tokens, strict=True) if tokens else ((), (), ())
    return ScoredAction(row["action"], ids, texts, logprobs, row["score"], row["prob"], row["bound"])
