"""Databases that are read-only or damaged, and text that UTF-8 cannot hold."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import sag_tui
from engine.core.prompt import Fragment, Prompt
from engine.store import Store

from commands import objects, sag
from made_up import add_run, step, won

FORMAT_4 = Path(__file__).with_name("formats") / "4.db"


@pytest.fixture
def db(tmp_path):
    path = tmp_path / "a folder?" / "runs.db"
    with closing(Store(path)) as store:
        add_run(store, [won(step(critic="up") | {"prompt": Prompt((Fragment("a", (1,)), Fragment("b", (2,))))})])
    return path


@pytest.fixture
def read_only(monkeypatch):
    def forbid(path):
        path.chmod(0o555)
        # Root may write whatever the mode says.
        access = os.access
        monkeypatch.setattr(os, "access", lambda it, mode: access(it, mode) and (it, mode) != (path, os.W_OK))

    return forbid


@pytest.mark.parametrize("what", ["file", "folder"])
@pytest.mark.parametrize("old", [False, True], ids=["current", "format 4"])
def test_a_read_only_database_is_read_and_left_as_it_is(db, read_only, what, old):
    if old:
        shutil.copyfile(FORMAT_4, db)
    before = db.read_bytes()
    read_only(db if what == "file" else db.parent)
    assert objects(sag("export 1 --db", db)) and objects(sag("report 1 --json --db", db))
    for line in ("eval --method random --episodes 1", "runs rename 1 new", "runs delete 1 --yes"):
        assert "read-only" in sag(f"{line} --db", db, status=2).stderr
    assert (list(db.parent.iterdir()), db.read_bytes()) == ([db], before)


def test_a_reader_who_may_not_write_sees_a_run_that_is_still_being_written(db, read_only):
    with closing(Store(db)) as writer:
        add_run(writer, [won()])
        read_only(db.parent)
        assert len(sag_tui.runs(db=db)) == 2


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
@pytest.mark.parametrize("table", ["runs", "episodes", "steps", "action_scores", "prompts", "calls"])
def test_a_lost_page_gives_a_message(db, table, filler):
    with closing(Store(db)) as store:
        (row,) = store.query("SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?", [table])
    with db.open("r+b") as file:
        file.seek((row["rootpage"] - 1) * row["page_size"])
        file.write(filler * row["page_size"])
    assert ".recover" in sag("export 1 --db", db, status=2).stderr
    assert ".recover" in sag("runs delete 1 --yes --db", db, status=2).stderr


@pytest.mark.parametrize("garbage", [b"\xff\xff\xff", b"}}}"])
def test_garbled_text_gives_a_message(db, garbage):
    db.write_bytes(db.read_bytes().replace(b'{"env"', garbage * 2))
    with pytest.raises(sag_tui.BadInputError, match="damaged"):
        sag_tui.runs(db=db)


def test_lone_surrogates_are_stored_spelled_out(store):
    odd = os.fsdecode(b"caf\xe9")
    add_run(store, {odd: won(step(actor=odd, critic=odd) | {"thought": odd, "prompt": Prompt((Fragment(odd, ()),))})})
    (record,) = sag_tui.steps(prompts=True)
    assert {record[name] for name in ("task", "thought", "action", "prompt")} == {"caf\\udce9"}
    sag("runs rename 1", odd)
    assert store.run(odd).name == "caf\\udce9"


@pytest.mark.parametrize("option", ["name", "data", "task", "model", "critic-prompt", "adapter", "env"])
def test_an_option_that_is_not_utf8_is_refused(option):
    assert "Error" in sag(f"eval --method scored --{option}", os.fsdecode(b"caf\xe9.py"), status=2).stderr
