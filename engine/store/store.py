"""Read and write runs. Each write is one transaction, committed before it returns."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from engine.core.records import (
    Adapter,
    Ending,
    Episode,
    EpisodeSummary,
    Origin,
    Preparation,
    Role,
    Run,
    RunStatus,
    Step,
    Update,
)
from engine.core.references import split_version, with_version
from engine.core.settings import Settings
from engine.core.stored_settings import read_settings
from engine.store.adapters import find_adapter
from engine.store.connection import connect, is_writable, storable, writing
from engine.store.damage import explaining_damage
from engine.store.liveness import RunTakenError, being_played, forget_lock, is_alive, lock_file, run_lock, this_process
from engine.store.steps import Row, compact_json, insert, read_steps, write_step
from envs.errors import BadInputError
from envs.paths import expanded
from envs.protocol import Observation, Task

_ADD_TO_EPISODE = """
UPDATE episodes SET
    steps = steps + 1, critic_calls = critic_calls + :critic_calls, tokens = tokens + :tokens,
    computed_tokens = computed_tokens + :computed_tokens, seconds = seconds + :seconds,
    gate_score_sum = coalesce(gate_score_sum, 0) + :gate_score, steered = steered OR :steered,
    attempts = attempts + :retried, retried_steps = CASE WHEN :retried THEN steps + 1 ELSE retried_steps END,
    invalid_actions = invalid_actions + :invalid, embedded_tokens = embedded_tokens + :embedded_tokens,
    ending = :ending, last_observation = :last_observation
WHERE run = :run AND episode = :episode
"""
_CLAIM = """
UPDATE runs SET status = 'running', settings = ?, provenance = json_set(provenance, '$.process', json(?)) WHERE id = ?
"""
_SUCCESSES_SINCE_UPDATE = """
SELECT count(*) FROM episodes WHERE run = :run AND ending = 'success' AND (:with_steered OR NOT steered)
    AND episode > (SELECT coalesce(max(after_episode), -1) FROM updates WHERE run = :run)
"""
_EPISODE_SUMMARIES = """
SELECT episode AS number, task, task_type, goal, adapter_version, ending, steered, steps, critic_calls, tokens,
    computed_tokens, seconds, gate_score_sum / steps AS mean_gate_score,
    json_extract(last_observation, '$.reward') AS reward, attempts, retried_steps, invalid_actions, embedded_tokens
FROM episodes WHERE run = ? ORDER BY episode
"""
_HOSTED_USAGE = """
SELECT coalesce(sum(prompt_tokens), 0) + (SELECT billed_prompt_tokens FROM runs WHERE id = :run),
    coalesce(sum(output_tokens), 0) + (SELECT billed_output_tokens FROM runs WHERE id = :run),
    coalesce(sum(estimated), 0), (SELECT count(error) FROM critiques WHERE run = :run)
FROM calls WHERE run = :run AND role = :role
"""
_KEEP_BILL = """
UPDATE runs SET (billed_prompt_tokens, billed_output_tokens) = (
    SELECT billed_prompt_tokens + coalesce(sum(prompt_tokens), 0),
        billed_output_tokens + coalesce(sum(output_tokens), 0)
    FROM calls WHERE run = :run AND episode = :episode AND role = :role
) WHERE id = :run
"""
_ADD_TO_BILL = """
UPDATE runs SET billed_prompt_tokens = billed_prompt_tokens + ?, billed_output_tokens = billed_output_tokens + ?
WHERE id = ?
"""
_ADD_NOTICE = """
UPDATE runs SET provenance = json_insert(json_insert(provenance, '$.notices', json_array()), '$.notices[#]', :notice)
WHERE id = :run AND :notice NOT IN (SELECT value FROM json_each(provenance, '$.notices'))
"""
# A question about thresholds that the run never had, so no stored verdict answers it. SQL keeps it within a key press.
_GATE_RATES = """
SELECT avg(gate_open), avg(entropy * (:rule != 'margin') + coalesce(margin < :delta, 0) * (:rule != 'entropy') > :tau)
FROM steps WHERE run = :run AND entropy IS NOT NULL
"""


@explaining_damage
class Store:
    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = expanded(path)
        self._db = connect(self.path, create=create)

    def close(self) -> None:
        self._db.close()

    def query(self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> list[Row]:
        """The rows of a SELECT, for analyses that would be slow on whole episodes."""
        return list(self._db.query(sql, parameters))

    def check_writable(self) -> None:
        if not is_writable(self.path):
            raise BadInputError(f"{self.path} or its folder is read-only. Copy it, or choose another path with --db.")

    def check_name_is_free(self, name: str | None) -> None:
        for row in self._db.query("SELECT id FROM runs WHERE name = ?", [name]):
            raise RunTakenError(f"Run {row['id']} is already called {name!r}. Choose another --name.")

    def add_run(
        self,
        settings: Settings,
        provenance: dict[str, Any],
        tasks: list[Task],
        adapter: Adapter | None = None,
        critic_adapter: Adapter | None = None,
    ) -> Run:
        with writing(self._db):
            self.check_name_is_free(settings.name)
            copies = {"starting_adapter": self._keep(adapter), "critic_adapter": self._keep(critic_adapter)}
            insert(self._db, "runs", [_run_row(settings, provenance, tasks) | copies])
            return self.run("last")

    def _keep(self, adapter: Adapter | None) -> str | None:
        """Store an adapter that runs start from, once for all of them, and return its id."""
        if adapter is None:
            return None
        digest = hashlib.blake2b(adapter.config.encode() + adapter.weights, digest_size=12).hexdigest()
        row = [digest, adapter.config, adapter.weights]
        self._db.execute("INSERT OR IGNORE INTO starting_adapters VALUES (?, ?, ?)", row)
        return digest

    def check_unclaimed(self, run: Run) -> None:
        process = run.provenance.get("process")
        if run.status == "running" and process and is_alive(process) and process["pid"] != os.getpid():
            raise being_played(run.id)
        if lock_file(self.path, run.id).exists():
            with run_lock(self.path, run.id):
                pass

    @contextmanager
    def claim(self, run: Run) -> Iterator[None]:
        """Be the one process that plays a run, under the settings that it has now."""
        with run_lock(self.path, run.id):
            with writing(self._db):
                settings = run.settings.model_dump_json(exclude=set(run.predates))
                claim = [settings, compact_json(this_process()), run.id]
                if not self._db.execute(_CLAIM, claim).rowcount:
                    raise BadInputError(f"Run {run.id} has just been deleted. Start a new one.")
            yield
        forget_lock(self.path, self.run(run.id))

    def add_fork(self, settings: Settings, provenance: dict[str, Any], source: Episode, step: int) -> Run:
        """A run of one steered episode, which has the source's number and a copy of its steps before `step`."""
        origin = {"fork_run": source.run, "fork_episode": source.number, "fork_step": step}
        with writing(self._db):
            insert(self._db, "runs", [_run_row(settings, provenance, [source.task]) | origin])
            run = self.run("last")
            branch = replace(source, run=run.id, last_observation=source.steps[0].observation)
            insert(self._db, "episodes", [_episode_row(branch) | {"steered": True}])
            for shared, following in pairwise(source.steps[: step + 1]):
                self._write_step(branch, shared, following.observation, None)
        return run

    def set_status(self, run: int, status: RunStatus) -> None:
        with writing(self._db):
            self._db.execute("UPDATE runs SET status = ? WHERE id = ?", [status, run])

    def add_episode(
        self, run: int, task: Task, start: Observation, adapter_version: int, number: int | None = None
    ) -> Episode:
        """By default it is the run's next."""
        with writing(self._db):
            if number is None:
                number = self._db.execute("SELECT count(*) FROM episodes WHERE run = ?", [run]).fetchone()[0]
            episode = Episode(run, number, task, start.goal, adapter_version, last_observation=start)
            insert(self._db, "episodes", [_episode_row(episode)])
        return episode

    def reopen_episode(self, run: int, number: int) -> Episode | None:
        """Put an episode that was cut short back in play. None if it was never started."""
        with writing(self._db):
            reopen = "UPDATE episodes SET ending = NULL, error = NULL WHERE run = ? AND episode = ?"
            return self.episode(run, number) if self._db.execute(reopen, [run, number]).rowcount else None

    def forget_episodes(self, run: Run, numbers: Sequence[int]) -> None:
        """Delete episodes that are to be played from their start again. What they cost in money stays counted."""
        with writing(self._db):
            for number in numbers:
                key = {"run": run.id, "episode": number, "role": run.settings.hosted_role}
                self._db.execute(_KEEP_BILL, key)
                self._db.execute("DELETE FROM episodes WHERE run = :run AND episode = :episode", key)

    def add_to_bill(self, run: int, prompt_tokens: int, output_tokens: int) -> None:
        """Count a hosted reply as soon as it is paid for, since its step may never be finished."""
        with writing(self._db):
            self._db.execute(_ADD_TO_BILL, [prompt_tokens, output_tokens, run])

    def add_notice(self, run: int, notice: str) -> None:
        with writing(self._db):
            self._db.execute(_ADD_NOTICE, {"run": run, "notice": notice})

    def add_step(
        self, episode: Episode, step: Step, after: Observation, ending: Ending | None, billed: str | None = None
    ) -> None:
        """The calls of the `billed` role are on the run's bill already, and move from there to the step."""
        with writing(self._db):
            self._write_step(episode, step, after, ending)
            for call in step.usage:
                if call.role == billed:
                    self._db.execute(_ADD_TO_BILL, [-call.prompt_tokens, -call.output_tokens, episode.run])

    def _write_step(self, episode: Episode, step: Step, after: Observation, ending: Ending | None) -> None:
        changes = {
            "run": episode.run,
            "episode": episode.number,
            "critic_calls": len(step.critiques),
            "tokens": step.tokens,
            "computed_tokens": step.computed_tokens,
            "seconds": step.seconds,
            "gate_score": step.gate and step.gate.score,
            "steered": step.steered,
            "retried": step.outcome is not None and step.outcome.closing is not None,
            "invalid": step.invalid,
            "embedded_tokens": step.embedded_tokens,
            "ending": ending,
            "last_observation": compact_json(vars(after)),
        }
        write_step(self._db, episode.run, episode.number, step)
        self._db.execute(_ADD_TO_EPISODE, changes)

    def end_episode(self, episode: Episode) -> None:
        """Mark an episode that stopped between steps. One that plays out is ended by its last step."""
        with writing(self._db):
            self._db.execute(
                "UPDATE episodes SET ending = ?, error = ? WHERE run = ? AND episode = ?",
                [episode.ending, storable(episode.error), episode.run, episode.number],
            )

    def add_update(self, run: int, update: Update, adapter: Adapter, *, keep_earlier: bool) -> None:
        with writing(self._db):
            retire = "UPDATE adapters SET optimiser = NULL" if keep_earlier else "DELETE FROM adapters"
            self._db.execute(f"{retire} WHERE run = ? AND optimiser IS NOT NULL", [run])
            insert(self._db, "updates", [asdict(update) | {"run": run, "losses": compact_json(update.losses)}])
            insert(self._db, "adapters", [asdict(adapter) | {"run": run, "version": update.version}])

    def add_preparation(self, run: int, preparation: Preparation) -> None:
        with writing(self._db):
            insert(self._db, "preparations", [vars(preparation) | {"run": run}])

    def prepared_weights(self, run: int) -> bytes | None:
        return next(
            (row["weights"] for row in self.query("SELECT weights FROM preparations WHERE run = ?", [run])), None
        )

    def runs(self) -> list[Run]:
        return [_run(row) for row in self._db.query("SELECT * FROM runs ORDER BY id")]

    def run(self, reference: str | int) -> Run:
        """A run by its id, its name or `last`."""
        if run := self._find_run(str(reference)):
            return run
        raise BadInputError(f"There is no run {str(reference)!r} in {self.path}. `sag-tui runs` lists them.")

    def _find_run(self, reference: str) -> Run | None:
        query = "SELECT * FROM runs WHERE :it IN ('last', name, CAST(id AS TEXT)) ORDER BY id DESC LIMIT 1"
        return next(map(_run, self._db.query(query, {"it": storable(reference)})), None)

    def root(self, run: int) -> Run:
        """The run that a chain of forks began with, which has their adapters and earlier episodes."""
        found = self.run(run)
        while found.origin:
            found = self.run(found.origin.run)
        return found

    def episodes(self, run: int) -> list[EpisodeSummary]:
        return [
            EpisodeSummary(task=Task(row.pop("task"), row.pop("task_type")), steered=bool(row.pop("steered")), **row)
            for row in self._db.query(_EPISODE_SUMMARIES, [run])
        ]

    def successes(self, run: int, *, with_steered: bool) -> list[EpisodeSummary]:
        won = [episode for episode in self.episodes(run) if episode.ending == "success"]
        return [episode for episode in won if with_steered or not episode.steered]

    def unsteered_episodes(self, run: int) -> list[int]:
        """The numbers of those that the agent played to their end alone, without an error."""
        played = (episode for episode in self.episodes(run) if episode.complete and episode.ending != "error")
        return [episode.number for episode in played if not episode.steered]

    def successes_since_update(self, run: int, *, with_steered: bool) -> int:
        return int(self._db.execute(_SUCCESSES_SINCE_UPDATE, {"run": run, "with_steered": with_steered}).fetchone()[0])

    def episode(self, run: int, number: int) -> Episode:
        (row,) = self._db.query("SELECT * FROM episodes WHERE run = ? AND episode = ?", [run, number])
        last = json.loads(row["last_observation"])
        return Episode(
            run=run,
            number=number,
            task=Task(row["task"], row["task_type"]),
            goal=row["goal"],
            adapter_version=row["adapter_version"],
            steps=read_steps(self._db, run, number, row["goal"], row["steps"]),
            ending=row["ending"],
            error=row["error"],
            last_observation=Observation(
                **last | {name: tuple(last[name]) for name in ("actions", "blank") if last.get(name) is not None}
            ),
        )

    def gate_rates(self, run: int, rule: str, tau: float, delta: float) -> tuple[float, float] | None:
        """The share of a run's scored steps whose gate opened, and the share on which another gate would."""
        opened, would = self._db.execute(_GATE_RATES, {"run": run, "rule": rule, "tau": tau, "delta": delta}).fetchone()
        return None if opened is None else (opened, would)

    def hosted_usage(self, run: Run) -> tuple[int, int, int, int]:
        """A run's hosted calls in all: prompt tokens, output tokens, how many were estimated, and failed critiques."""
        if (role := run.settings.hosted_role) is None:
            return 0, 0, 0, 0
        usage: tuple[int, int, int, int] = self._db.execute(_HOSTED_USAGE, {"run": run.id, "role": role}).fetchone()
        return usage

    def check_integrity(self) -> None:
        (verdict,) = self._db.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)

    def change_counter(self) -> tuple[int, int]:
        """Differs whenever anyone has written since it was last read."""
        return self._db.execute("PRAGMA data_version").fetchone()[0], self._db.conn.total_changes

    def updates(self, run: int) -> list[Update]:
        updates = []
        for row in self._db.query("SELECT * FROM updates WHERE run = ? ORDER BY version", [run]):
            del row["run"]
            updates.append(
                Update(losses=tuple(json.loads(row.pop("losses"))), diverged=bool(row.pop("diverged")), **row)
            )
        return updates

    def named_adapter(self, name: str, env: str, role: Role = "actor") -> tuple[str, Adapter]:
        """What an adapter's name means where this file is, which is not where a cluster's worker is."""
        return find_adapter(name, env, self._adapter_of_run, role)

    def _adapter_of_run(self, name: str) -> tuple[str, Adapter]:
        # A run's own name may end as a version does: `sweep/gate=random:1`.
        for reference, version in [(name, None), split_version(name)]:
            if run := self._find_run(reference):
                adapter = self.last_adapter(run.id) if version is None else self.adapter(run.id, version)
                if adapter is None:
                    raise BadInputError(f"Run {run.id} started from no adapter, so it has no version 0.")
                return with_version(run.id, version), replace(adapter, optimiser=None)
        raise BadInputError(
            f"The adapter {name} is neither a folder with adapter_config.json nor a run in {self.path}. "
            "`sag-tui runs` lists those."
        )

    def last_adapter(self, run: int) -> Adapter:
        updates = self.updates(run)
        adapter = self.adapter(run, updates[-1].version if updates else 0)
        if adapter is None:
            raise BadInputError(f"Run {run} has no adapter: it started from none, and had no update (--sft-every).")
        return replace(adapter, optimiser=None)

    def adapter(self, run: int, version: int) -> Adapter | None:
        """Version 0 is the one that the run started from, if any."""
        if version == 0:
            return self._kept(run, "starting_adapter")
        query = "SELECT config, weights, optimiser FROM adapters WHERE run = ? AND version = ?"
        for row in self._db.query(query, [run, version]):
            return Adapter(**row)
        if version > (latest := len(self.updates(run))):
            raise BadInputError(f"Run {run} has no adapter {version}. Its latest version is {latest}.")
        raise BadInputError(f"Adapter {version} of run {run} was not kept. Use --keep-adapters all to keep each one.")

    def critic_adapter(self, run: int) -> Adapter | None:
        """The adapter that the run's critic has throughout, if any. A fork has its root's."""
        return self._kept(self.root(run).id, "critic_adapter")

    def _kept(self, run: int, column: str) -> Adapter | None:
        query = f"SELECT config, weights FROM starting_adapters a JOIN runs ON {column} = a.id AND runs.id = ?"
        return next((Adapter(**row) for row in self._db.query(query, [run])), None)


def _run_row(settings: Settings, provenance: dict[str, Any], tasks: list[Task]) -> Row:
    return {
        "name": settings.name,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "status": "running",
        "settings": settings.model_dump_json(),
        "provenance": compact_json(provenance),
        "tasks": compact_json([[task.id, task.type] for task in tasks]),
    }


def _episode_row(episode: Episode) -> Row:
    return {
        "run": episode.run,
        "episode": episode.number,
        "task": episode.task.id,
        "task_type": episode.task.type,
        "goal": episode.goal,
        "adapter_version": episode.adapter_version,
        "last_observation": compact_json(vars(episode.last_observation)),
    }


def _run(row: Row) -> Run:
    stored, provenance = json.loads(row["settings"]), json.loads(row["provenance"])
    settings, unknown = read_settings(stored)
    killed = row["status"] == "running" and is_alive(provenance.get("process")) is False
    return Run(
        id=row["id"],
        name=row["name"],
        created_at=row["created_at"],
        status="interrupted" if killed else row["status"],
        settings=settings,
        provenance=provenance,
        tasks=[Task(*task) for task in json.loads(row["tasks"])],
        origin=Origin(row["fork_run"], row["fork_episode"], row["fork_step"]) if row["fork_run"] else None,
        predates=frozenset(Settings.model_fields.keys() - stored.keys()),
        unknown_settings=unknown,
    )
