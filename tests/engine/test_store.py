import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from engine.core.records import Adapter, Update
from engine.store import Store
from engine.store.summaries import _GATE_RATES
from envs.errors import BadInputError

from helpers import run_with


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def make_text(path):
    path.write_text("my notes\n" * 50)


def make_foreign(path):
    sql(path, "CREATE TABLE runs (distance)")


def make_newer(path):
    Store(path).close()
    sql(path, "INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('sag-tui', 'm999_later')")


@pytest.mark.parametrize(
    ("make", "message"), [(make_text, "not a database"), (make_foreign, "another program"), (make_newer, "newer")]
)
def test_a_file_that_is_not_ours_is_refused_untouched(tmp_path, make, message):
    make(path := tmp_path / "other.db")
    before = path.read_bytes()
    with pytest.raises(BadInputError, match=message):
        Store(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("file_system", "journal"), [("ext4", "wal"), ("nfs4", "delete")])
def test_wal_is_only_for_local_disks(tmp_path, monkeypatch, file_system, journal):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="xfs"),
        SimpleNamespace(mountpoint=str(tmp_path), fstype=file_system),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    Store(tmp_path / "new.db").close()
    assert sql(tmp_path / "new.db", "PRAGMA journal_mode") == [(journal,)]


@pytest.mark.slow
async def test_a_run_is_found_by_id_name_or_last(store):
    name = "it's; DROP TABLE runs"
    await run_with(store, method="random", name=name)
    await run_with(store, method="random")
    assert [store.run(reference).id for reference in ("1", name, "last")] == [1, 1, 2]
    with pytest.raises(BadInputError, match="already called"):
        await run_with(store, method="random", name=name)


async def test_prompts_are_stored_without_repeating_their_start(store, tiny):
    episodes, _ = await run_with(store, model=tiny(), episodes=2, task_type="unlock", gate="never", max_steps=6)
    first, second = (episode.steps[-1].prompt for episode in episodes)
    expected = len(first.tokens) + len(second.tokens) - len(first.fragments[0].tokens)
    assert sql(store.path, "SELECT sum(json_array_length(token_ids)) FROM prompts") == [(expected,)]


async def test_an_update_and_its_adapter_are_stored_together_or_not_at_all(store):
    await run_with(store, method="random")
    for version in (1, 2):
        store.add_update(1, Update(version, 0, 1, 1, (0.5,), 9, 1.0), Adapter("{}", b"w", b"o"), keep_earlier=True)
    with pytest.raises(sqlite3.IntegrityError):
        store.add_update(1, Update(3, 0, 1, 1, (0.5,), 9, 1.0), Adapter("{}", None), keep_earlier=False)
    assert [update.version for update in store.updates(1)] == [1, 2]
    assert [store.adapter(1, version).optimiser for version in (1, 2)] == [None, b"o"]


def test_moving_tau_reads_only_an_index(store):
    values = {"run": 1, "rule": "sag", "tau": 0.3, "delta": 0.4}
    (plan,) = store._db.execute(f"EXPLAIN QUERY PLAN {_GATE_RATES}", values).fetchall()
    assert "COVERING INDEX" in plan[-1]
