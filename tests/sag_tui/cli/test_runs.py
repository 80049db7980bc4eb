import json
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import sag_tui
from engine.core.prompt import Fragment, Prompt
from engine.core.records import Adapter
from engine.store import Store
from envs.errors import BadInputError

from commands import COMMAND, sag
from sweeping import episodes_of

EVAL = "eval --method expert --episodes 1 --task-type goto"


@pytest.fixture
def two(store):
    sag(f"{EVAL} --name first")
    sag(f"{EVAL} --name second")
    return store


def names(*flags):
    return [run["name"] for run in json.loads(sag("runs --json", *flags).stdout)["runs"]]


def add_run(store, *fragments, adapter=None, **changes):
    """A finished copy of run 1's first step, with this prompt."""
    source, episode = store.run(1), store.episode(1, 0)
    run = store.add_run(
        source.settings.model_copy(update={"name": None} | changes), source.provenance, source.tasks, adapter
    )
    step = replace(episode.steps[0], prompt=Prompt(tuple(Fragment(text, (1,)) for text in fragments)))
    copy = store.add_episode(run.id, episode.task, step.observation, 0)
    store.add_step(copy, step, episode.last_observation, "success")
    store.set_status(run.id, "finished")
    return run.id


def test_rename(two):
    sag("runs rename first", " [b]it's ")
    assert names() == ["[b]it's", "second"]
    assert two.run("[b]it's").settings.name == "[b]it's"
    for name, told in [("second", "already called"), ("7", "a number"), ("last", "`last`"), (" ", "empty")]:
        assert told in sag("runs rename 1", name, status=2).stderr


@pytest.mark.slow
def test_delete_asks_first(two):
    assert "run 1 (first)" in sag("runs delete first", typed="n\n").stderr
    assert "--yes" in sag("runs delete first", typed="", status=2).stderr
    assert "no run 'third'" in sag("runs delete first third --yes", status=2).stderr
    assert names() == ["first", "second"]
    sag("runs delete first 1", typed="y\n")
    assert names() == ["second"]
    assert two.query("SELECT DISTINCT run FROM action_scores") == [{"run": 2}]


@pytest.mark.slow
@pytest.mark.parametrize("line", ["runs --db {} delete 1 --yes", "runs delete 1 --yes --db {}"])
def test_the_database_can_be_named_before_or_after_the_verb(two, tmp_path, line):
    other = tmp_path / "other.db"
    sag(f"{EVAL} --db {other}")
    sag(line.format(other))
    assert (names("--db", other), names()) == ([], ["first", "second"])


def test_a_run_in_play_is_left_alone(two):
    with two.claim(two.run(2)):
        for line in ("runs delete 1 2 --yes", "runs rename 2 other"):
            assert "being played" in sag(line, status=2).stderr
    assert names() == ["first", "second"]


def test_a_run_that_is_being_read_stays_until_its_last_reader_leaves(two):
    steps = sag_tui.steps(2)
    next(steps)
    with two.reading(2):
        assert "being read" in sag("runs delete 1 2 --yes", status=2).stderr
    assert "being read" in sag("runs delete 2 --yes", status=2).stderr
    sag("runs delete 1 --yes")
    list(steps)
    sag("runs delete 2 --yes")
    assert (names(), list(two.path.parent.glob(".*"))) == ([], [])
    with pytest.raises(BadInputError, match="just been deleted"), two.reading(2):
        pass


@pytest.mark.slow
def test_an_export_into_a_slow_pipe_holds_its_run_until_it_is_killed(store):
    sag("eval --method random --episodes 8 --task-type putnext")
    with subprocess.Popen([COMMAND, "export", "1"], stdout=subprocess.PIPE) as export:
        export.stdout.readline()
        assert "being read" in sag("runs delete 1 --yes", status=2).stderr
        export.kill()
    sag("runs delete 1 --yes")
    assert list(store.path.parent.glob(".*")) == []


def test_a_run_that_others_came_from_goes_only_with_them(two):
    first = two.run(1)
    two.add_fork(first.settings.model_copy(update={"name": "fork"}), {}, two.episode(1, 0), 0)
    two.set_status(3, "finished")
    adapted = two.add_run(first.settings.model_copy(update={"name": None, "adapter": "1"}), {}, first.tasks)
    two.set_status(adapted.id, "finished")
    assert "is the source of run 3 (fork), run 4." in sag("runs delete 1 2 --yes", status=2).stderr
    sag("runs delete 1 3 4 --yes")
    assert names() == ["second"]


@pytest.mark.slow
def test_what_only_the_deleted_used_is_freed(two):
    shared, own = Adapter("shared", b"1"), Adapter("own", bytes(500_000))
    kept = add_run(two, "stem", "trunk", "kept", adapter=shared)
    gone = add_run(two, "stem", "trunk", "gone", adapter=shared), add_run(two, "elsewhere", adapter=own)
    sag("runs delete --yes", *gone)
    assert {row["text"] for row in two.query("SELECT text FROM prompts")} == {"stem", "trunk", "kept"}
    assert two.episode(kept, 0).steps[0].prompt.text == "stemtrunkkept"
    assert two.query("SELECT config FROM starting_adapters") == [{"config": "shared"}]
    assert two.query("PRAGMA foreign_key_check") == []
    two.close()
    assert two.path.stat().st_size < len(own.weights)


def test_deleting_one_real_recording_leaves_the_others_whole(tmp_path):
    with closing(Store(shutil.copy(Path(sag_tui.__file__).with_name("demo.db"), tmp_path))) as store:
        first, *_, last = store.runs()
        before, prompts = episodes_of(store, last), len(store.query("SELECT id FROM prompts"))
        sag("runs delete --yes --db", store.path, first.id)
        assert episodes_of(store, last) == before
        assert len(store.query("SELECT id FROM prompts")) < prompts
        assert store.query("PRAGMA foreign_key_check") == []


@pytest.mark.slow
def test_a_run_is_described_by_its_gate_and_not_by_a_critic_that_it_never_asks(tiny, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    line = "eval --episodes 1 --max-steps 1 --demos 0 --no-think --critic expert --model"
    assert f"sag, {tiny()}, gate never\n" in sag(line, tiny(), "--gate", "never").stdout
    assert "simulated" not in sag("runs").stdout + sag("report last").stdout
    assert "budget 0.2, critic expert (simulated)\n" in sag(line, tiny(), "--critic-budget", 0.2).stdout
    assert "simulated critic" in sag("runs").stdout


@pytest.mark.slow
def test_a_finished_run_leaves_no_lock_file(tmp_path):
    for line in ("eval --method expert --episodes 1", "eval --resume 1", "runs rename 1 done"):
        sag(line, "--db", tmp_path / "own/runs.db")
        assert not list((tmp_path / "own").glob(".*"))


def test_a_run_that_was_deleted_while_its_model_loaded_is_not_played(store):
    sag("eval --method expert --episodes 1 --db", store.path)
    run = store.run(1)
    sag("runs delete 1 --yes --db", store.path)
    with pytest.raises(BadInputError, match="just been deleted"), store.claim(run):
        pass
