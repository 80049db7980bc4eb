"""Runs: adding and finding them, and claiming one to play it."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from engine.core.records import Adapter, Origin, Role, Run, RunStatus
from engine.core.settings import Settings
from engine.core.stored_settings import read_settings
from engine.store.connection import storable, writing
from engine.store.file import StoreFile
from engine.store.liveness import (
    RunTakenError,
    being_played,
    forget_lock,
    is_alive,
    lock_file,
    reader_lock,
    run_lock,
    this_process,
)
from engine.store.steps import Row, compact_json, insert
from envs.errors import BadInputError
from envs.protocol import Task

_CLAIM = """
UPDATE runs SET status = 'running', settings = ?, provenance = json_set(provenance, '$.process', json(?)) WHERE id = ?
"""
_ADD_TO_PROVENANCE = """
UPDATE runs SET provenance = json_insert(json_insert(provenance, :list, json_array()), :list || '[#]', :item)
WHERE id = :run AND :item NOT IN (SELECT value FROM json_each(provenance, :list))
"""


class RunRows(StoreFile):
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
            insert(self._db, "runs", [run_row(settings, provenance, tasks) | copies])
            return self.run("last")

    def _keep(self, adapter: Adapter | None) -> str | None:
        """Store an adapter that runs start from, once for all of them, and return its id."""
        if adapter is None:
            return None
        row = [digest := _digest(adapter), adapter.config, adapter.weights]
        self._db.execute("INSERT OR IGNORE INTO starting_adapters VALUES (?, ?, ?)", row)
        return digest

    def restore_weights(self, adapter: Adapter) -> None:
        """Put back a starting adapter's weights, in a file that was shipped without them."""
        with writing(self._db):
            update = "UPDATE starting_adapters SET weights = ? WHERE id = ?"
            self._db.execute(update, [adapter.weights, _digest(adapter)])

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

    @contextmanager
    def reading(self, *runs: int) -> Iterator[None]:
        """Meanwhile nobody can delete these runs, or retry their errors. They can still be played, and read."""
        with ExitStack() as held:
            for run in runs:
                held.enter_context(reader_lock(self.path, run))
                if not self.query("SELECT 1 FROM runs WHERE id = ?", [run]):
                    raise BadInputError(f"Run {run} has just been deleted. `sag-tui runs` lists the others.")
            yield

    def set_status(self, run: int, status: RunStatus) -> None:
        with writing(self._db):
            self._db.execute("UPDATE runs SET status = ? WHERE id = ?", [status, run])

    def add_notice(self, run: int, notice: str) -> None:
        with writing(self._db):
            self._db.execute(_ADD_TO_PROVENANCE, {"run": run, "list": "$.notices", "item": notice})

    def mark_effects(self, run: int) -> None:
        with writing(self._db):
            self._db.execute("UPDATE runs SET provenance = json_set(provenance, '$.effects', 1) WHERE id = ?", [run])

    def mark_trained_on(self, run: int, role: Role, episode: int) -> None:
        """Record that the role's adapter was trained on this episode's task."""
        with writing(self._db):
            self._db.execute(_ADD_TO_PROVENANCE, {"run": run, "list": f"$.trained_on.{role}", "item": episode})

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
        """The run that has a fork's adapters and earlier episodes: its original, or itself if its actor is another."""
        return self.run(self._root_id(run))

    def _root_id(self, run: int) -> int:
        """It parses no run, since that takes longer the more tasks the run has."""
        query = "SELECT fork_run FROM runs WHERE id = ? AND fork_run AND json_type(provenance, '$.what_if') ISNULL"
        row = self._db.execute(query, [run]).fetchone()
        return self._root_id(row[0]) if row else run


def run_row(settings: Settings, provenance: dict[str, Any], tasks: list[Task]) -> Row:
    return {
        "name": settings.name,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "status": "running",
        "settings": settings.model_dump_json(),
        "provenance": compact_json(provenance | {"uid": uuid4().hex}),
        "tasks": compact_json([[task.id, task.type] for task in tasks]),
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


def _digest(adapter: Adapter) -> str:
    return hashlib.blake2b(adapter.config.encode() + adapter.weights, digest_size=12).hexdigest()
