"""Join databases. Runs get new ids, and whatever refers to one follows it."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import fields
from itertools import chain, count
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from sqlite_utils import Database

from engine.core.cost import Bill
from engine.core.references import RUN_OPTIONS, split_run_version, with_version
from engine.core.settings import BRANCH_OPTIONS
from engine.store.connection import connect, filling, is_writable, writing
from engine.store.displaced_notes import displace_notes, restore_notes
from engine.store.liveness import run_lock
from engine.store.steps import Row, compact_json, insert
from envs.errors import BadInputError
from envs.paths import expanded

# Their ids are hashes of their contents.
_SHARED_TABLES = ("prompts", "starting_adapters")
# Nine rows in ten are an action's score. Other tables may have rows of many megabytes.
_SCORES_AT_ONCE = 64
_LARGER_BILL = f"""
ON CONFLICT DO UPDATE SET {", ".join(f"{one.name} = excluded.{one.name}" for one in fields(Bill))}
WHERE excluded.prompt_tokens > prompt_tokens
"""
_PROGRESS = """
SELECT episode, CASE WHEN ending ISNULL OR ending = 'interrupted' THEN 0 WHEN ending = 'error' THEN 1 ELSE 2 END,
    steps, json_array(task, ending, tokens, seconds, last_observation)
FROM episodes WHERE run = ?
"""


class _Progress(NamedTuple):
    """How far one copy of an episode has come. One that is further compares as greater."""

    stage: int
    steps: int


_ENDED = 2
_Episodes = dict[int, tuple[_Progress, str]]


def merge_databases(
    files: Sequence[Path], target: Path, on_progress: Callable[[str, float], None] = lambda doing, share: None
) -> list[Row]:
    """All or nothing. Returns a record for each run of the files, as `merge --json` prints them."""
    target, merged = expanded(target), list[Row]()
    with ExitStack() as held:
        sources = [held.enter_context(closing(_opened(expanded(file), target, held))) for file in files]
        db = held.enter_context(closing(connect(target, create=True)))
        if not is_writable(target):
            raise BadInputError(f"{target} or its folder is read-only. Choose another path with --db.")
        if not db["runs"].count:
            held.enter_context(filling(db, target))
        with writing(db):
            db.execute("PRAGMA defer_foreign_keys = ON")
            for done, (file, source) in enumerate(zip(files, sources, strict=True)):
                on_progress(f"Merging {file}", done / len(files))
                joining = _Joining(source, db, lambda run: held.enter_context(run_lock(target, run)))
                merged += [{"file": str(file)} | one for one in joining.merge()]
    return merged


def _opened(file: Path, target: Path, held: ExitStack) -> Database:
    if not (file.is_file() and file.stat().st_size):
        raise BadInputError(f"There is no database at {file}, so nothing was merged. Check the path.")
    if target.exists() and file.samefile(target):
        raise BadInputError(f"{file} is also --db, and an input is never changed. Leave it out: what it holds stays.")
    # To undo what a killed writer left half done is to write, so that is done to a copy.
    if is_torn := (journal := Path(f"{file.resolve()}-journal")).exists():
        copy = Path(held.enter_context(TemporaryDirectory()), file.name)
        copyfile(journal, f"{copy}-journal")
        copyfile(file, copy)
    try:
        source = connect(copy if is_torn else file, create=False, read_only=not is_torn)
    except BadInputError as error:
        raise BadInputError(f"{str(error).partition(' Choose another')[0]} Nothing was merged.") from None
    try:
        # One moment of a file that may still be written to.
        source.execute("BEGIN")
        if (verdict := source.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
    except sqlite3.DatabaseError as error:
        source.close()
        raise BadInputError(f"{file} is damaged ({error}), so nothing was merged. Copy it again.") from None
    return source


class _Joining:
    def __init__(self, source: Database, target: Database, lock: Callable[[int], object]) -> None:
        self._source, self._target, self._lock = source, target, lock
        self._ids: dict[int, int] = {}

    def merge(self) -> list[Row]:
        for table in _SHARED_TABLES:
            self._copy(table)
        known: dict[str, list[Row]] = {}
        for row in self._target.query("SELECT * FROM runs"):
            known.setdefault(_identity(row), []).append(row)
        # A run refers only to earlier ones.
        runs = list(self._source.query("SELECT * FROM runs ORDER BY id"))
        return [self._merge_run(row, known.get(_identity(row), [])) for row in runs]

    def _merge_run(self, row: Row, namesakes: list[Row]) -> Row:
        theirs = _episodes(self._source, row["id"])
        same = next((one for one in namesakes if _agree(theirs, _episodes(self._target, one["id"]))), None)
        stored, changes = same or self._add_run(row), self._target.conn.total_changes
        run = self._ids[row["id"]] = stored["id"]
        wanted = self._make_room(row, stored, theirs) if same else list(theirs)
        for table in self._target.table_names():
            if "run" in (columns := self._target[table].columns_dict) and not (same and table.startswith("displaced")):
                only = f"AND episode IN ({', '.join(map(str, wanted))})" if same and "episode" in columns else ""
                self._copy(table, f"WHERE run = {row['id']:d} {only}", run)
        for episode in wanted if same else ():
            if theirs[episode][0].stage:
                restore_notes(self._target, run, episode)
        outcome = "added" if not same else "updated" if self._target.conn.total_changes > changes else "present"
        return {"was": {"run": row["id"], "name": row["name"]}, "run": run, "name": stored["name"], "outcome": outcome}

    def _add_run(self, row: Row) -> Row:
        settings = json.loads(row["settings"])
        for option in filter(settings.get, RUN_OPTIONS):
            run, version = split_run_version(str(settings[option]))
            if run.isdecimal() and int(run) in self._ids:
                settings[option] = with_version(self._ids[int(run)], version)
        names = (f"{row['name']}~{copy}" if copy > 1 else row["name"] for copy in count(1))
        name = next(one for one in names if not self._target["runs"].count_where("name = ?", [one]))
        added = row | _standing(row) | {"name": name, "settings": compact_json(settings | {"name": name})}
        insert(self._target, "runs", [added | {"id": None, "fork_run": self._ids.get(row["fork_run"])}])
        return added | {"id": self._target.execute("SELECT last_insert_rowid()").fetchone()[0]}

    def _make_room(self, row: Row, stored: Row, theirs: _Episodes) -> list[int]:
        """For a run that was merged before, and may have gone on since. Returns the episodes whose rows are wanted."""
        ours, is_finished = _episodes(self._target, stored["id"]), stored["status"] == "finished"
        shared = [number for number in theirs if number in ours and theirs[number][0] >= ours[number][0]]
        further = [number for number in shared if theirs[number][0] > ours[number][0]]
        new = [] if is_finished else [number for number in theirs if number not in ours]
        if further or new or (row["status"] == "finished" and not is_finished):
            self._lock(stored["id"])
            for number in further:
                displace_notes(self._target, stored["id"], number)
                self._target.execute("DELETE FROM episodes WHERE run = ? AND episode = ?", [stored["id"], number])
            update = "UPDATE runs SET status = :status, provenance = :provenance WHERE id = :id"
            self._target.execute(update, _standing(row) | {"id": stored["id"]})
        return shared + new

    def _copy(self, table: str, where: str = "", run: int = 0) -> None:
        columns = list(self._target[table].columns_dict)
        selected = ", ".join(str(run) if column == "run" else column for column in columns)
        # Rollouts are read back in the order in which they were written.
        rows = self._source.execute(
            f"SELECT {selected} FROM {table} {where} {'ORDER BY rowid' * (table == 'branches')}"
        )
        clash = _LARGER_BILL if table == "bills" else "ON CONFLICT DO NOTHING"
        into, values = f"INSERT INTO {table} ({', '.join(columns)})", f"({', '.join('?' * len(columns))})"
        while some := rows.fetchmany(_SCORES_AT_ONCE if table.endswith("action_scores") else 1):
            self._target.conn.execute(f"{into} VALUES {', '.join([values] * len(some))} {clash}", [*chain(*some)])


def _identity(row: Row) -> str:
    """A run's own, which it keeps through merges. One from before those were given goes by how it began."""
    began = {name: one for name, one in json.loads(row["settings"]).items() if name not in BRANCH_OPTIONS}
    digest = hashlib.sha256(json.dumps([row["id"], row["created_at"], row["tasks"], began], sort_keys=True).encode())
    return str(json.loads(row["provenance"]).get("uid") or digest.hexdigest()[:32])


def _standing(row: Row) -> Row:
    """Whoever is playing a run is playing it in the other file."""
    provenance: dict[str, Any] = json.loads(row["provenance"]) | {"uid": _identity(row)}
    status = "interrupted" if row["status"] == "running" else row["status"]
    return {"status": status, "provenance": compact_json(provenance)}


def _episodes(db: Database, run: int) -> _Episodes:
    return {number: (_Progress(stage, steps), end) for number, stage, steps, end in db.execute(_PROGRESS, [run])}


def _agree(one: _Episodes, other: _Episodes) -> bool:
    """Copies of a file that were each played on hold two runs."""
    ended = (number for number in one.keys() & other.keys() if one[number][0].stage == other[number][0].stage == _ENDED)
    return all(one[number] == other[number] for number in ended)
