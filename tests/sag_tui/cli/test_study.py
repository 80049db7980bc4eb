"""A study from end to end: groups of seeds, shards and their merging, and a run that stops when it is clear."""

import hashlib
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import sag_tui
from engine.analysis.statistics import mcnemar_p
from engine.core.sequential import SequentialTest
from engine.store import Store
from engine.store.schema import migrations
from engine.sweep.grid import read_sweep
from engine.sweep.parts import shard_of

from commands import objects, sag
from made_up import add_run, lost, step, won

FORMATS = Path(__file__).parents[2] / "engine/store/formats"
SWEEP = """
name = "paper"
episodes = 6
task_type = "goto"
max_steps = 8
[grid]
seed = [0, 1, 2]
[[arm]]
name = "expert"
method = "expert"
[[arm]]
name = "random"
method = "random"
"""
GOTO = {"task_type": "goto", "max_steps": 8, "episodes": 40}


def add_study(store):
    """Each seed has tasks of its own, as on BabyAI."""
    for seed in range(3):
        for arm, (tau, wins) in {"base": (0.1, 10), "good": (0.2, 26 + seed), "same": (0.3, 10 + seed)}.items():
            episodes = {f"{seed}/{task}": won() if task < wins else lost() for task in range(30)}
            add_run(store, episodes, name=f"paper/{arm}/seed={seed}", seed=seed, tau=tau)


def without_ids(value):
    if isinstance(value, dict):
        return {
            key: without_ids(one) for key, one in value.items() if key not in ("run", "runs", "against", "created_at")
        }
    return list(map(without_ids, value)) if isinstance(value, list) else value


def rows_of(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


@pytest.mark.parametrize("baseline", ["paper/base", "paper/base/*", "paper/base/seed=1"])
def test_methods_are_the_rows(store, baseline):
    add_study(store)
    (found,) = objects(sag("report paper/* --json --baseline", baseline))
    base, good, same = found["groups"]
    assert [(one["name"], one["runs"]) for one in (base, good)] == [
        ("paper/base", [1, 4, 7]),
        ("paper/good", [2, 5, 8]),
    ]
    assert (base["difference"], good["success_rate"], good["difference"]) == (None, 0.9, pytest.approx(17 / 30))
    assert good["success_interval"][0] < 0.9 < good["success_interval"][1]
    assert good["p_value"] == 2 * good["uncorrected_p_value"] < 0.05 < same["p_value"]
    assert good["more_tasks"] is None and same["detectable_difference"] > same["difference"] and same["more_tasks"] > 0
    assert found["warnings"] == []
    table = sag("report paper/* --table paired --format markdown --baseline", baseline).stdout
    assert [line.split(" | ")[0] for line in table.splitlines()[2:4]] == ["| paper/good", "| paper/same"]
    assert "seed=" not in sag("report paper/* --baseline", baseline).stdout


def test_a_baseline_of_several_groups_is_refused(store):
    add_study(store)
    assert "paper/base; paper/good" in sag("report paper/* --baseline paper/*", status=2).stderr
    assert "no run 'nobody/*'" in sag("report nobody/*", status=2).stderr


def test_seeds_that_each_build_on_a_run_of_their_own_are_one_group(store):
    for seed in range(2):
        source = add_run(store, [won()], seed=seed, method="expert", split="train")
        add_run(store, [won()], seed=seed, name=f"mine-{seed}", method="retrospex", experience=source)
    assert [(group["name"], group["runs"]) for group in sag_tui.report("mine*")["groups"]] == [("mine (2, 4)", [2, 4])]


def test_one_command_writes_the_table_and_the_figures(store, tmp_path):
    add_study(store)
    files = [tmp_path / name for name in ("table.tex", "figure.pdf", "figure.png")]
    sag("report paper/* --baseline paper/base --table paper", *(f"--output={file}" for file in files))
    assert files[0].read_text().count("\npaper/") == 3
    assert (files[1].read_bytes()[:5], files[2].read_bytes()[:4]) == (b"%PDF-", b"\x89PNG")


@pytest.mark.slow
def test_three_shards_merged_give_the_report_of_one_database(tmp_path):
    (file := tmp_path / "paper.toml").write_text(SWEEP)
    sag("sweep --baseline random", file, "--output", tmp_path / "whole.tex")
    shards = [tmp_path / f"{shard}.db" for shard in range(3)]
    for shard, db in enumerate(shards):
        sag(f"sweep --shard {shard}/3", file, "--db", db)
        assert sorted(run["method"] for run in sag_tui.runs(db=db)) == ["expert", "random"]
    before = [hashlib.sha256(db.read_bytes()).digest() for db in shards]
    assert "Added 6 runs" in sag("merge", *shards, "--db", tmp_path / "all.db").stdout
    one, merged = (sag_tui.report("paper/*", baseline="paper/random", db=tmp_path / db) for db in ("runs.db", "all.db"))
    for part in ("runs", "groups", "seeds", "pairs", "warnings"):
        assert without_ids(merged[part]) == without_ids(one[part])
    rows = rows_of(tmp_path / "all.db")
    assert "Added 0 runs" in sag("merge", *shards, "--db", tmp_path / "all.db").stdout
    assert (rows_of(tmp_path / "all.db"), [hashlib.sha256(db.read_bytes()).digest() for db in shards]) == (rows, before)
    assert "6 finished" in sag("sweep", file, "--db", tmp_path / "all.db").stderr


def test_shards_part_the_runs_and_keep_those_that_build_on_one_another_together():
    entries = read_sweep(Path(__file__).parents[3] / "benchmarks/paper/main.toml")
    shards = [{entry.name: entry for entry in shard_of(entries, f"{shard}/7")} for shard in range(7)]
    assert sorted(name for shard in shards for name in shard) == sorted(entry.name for entry in entries)
    assert all(source.name in shard for shard in shards for one in shard.values() for source in one.sources.values())
    assert max(map(len, shards)) - min(map(len, shards)) <= 2


@pytest.mark.parametrize("shard", ["3/3", "1", "-1/2", "0/0", "a/b"])
def test_a_bad_shard_is_told_how_they_are_counted(tmp_path, shard):
    (file := tmp_path / "paper.toml").write_text(SWEEP)
    assert "counted from 0" in sag("sweep", file, f"--shard={shard}", status=2).stderr


def test_every_format_merges_whole_with_its_links(store, tmp_path):
    add_run(store, [won()], name="learning")
    for file in sorted(FORMATS.glob("*.db")):
        (given := Path(shutil.copy(file, tmp_path))).chmod(0o644)
        merged = sag_tui.merge(given)["runs"]
        assert given.read_bytes() == file.read_bytes()
        assert {run["outcome"] for run in sag_tui.merge(given)["runs"]} == {"present"}
        ids = {run["was"]["run"]: run["run"] for run in merged}
        with closing(Store(given)) as source:
            for old, new in ids.items():
                ours, theirs = (
                    list(sag_tui.steps(*run, db=db, prompts=True)) for *run, db in [(new, None), (old, given)]
                )
                assert without_ids(ours) == without_ids(theirs) != []
                assert (store.rollouts(new), store.bills(new)) == (source.rollouts(old), source.bills(old))
                assert (store.updates(new), store.adapter(new, 0)) == (source.updates(old), source.adapter(old, 0))
        assert store.run(ids[2]).settings.adapter == str(ids[1])
        assert store.last_adapter(ids[1]).weights == store.adapter(ids[2], 0).weights
    assert store.query("PRAGMA foreign_key_check") == []
    assert [run.name for run in store.runs() if run.name and run.name.startswith("learning")][:2] == [
        "learning",
        "learning~2",
    ]


def test_merging_knows_every_table(store):
    others = {table.name for table in store._db.tables if "run" not in table.columns_dict}
    assert others == {"runs", "prompts", "starting_adapters", "sqlite_sequence", migrations.migrations_table}


def test_a_fork_a_note_and_a_run_that_went_on_follow_their_runs(store, tmp_path):
    add_run(store, [won()], name="same")
    with closing(Store(tmp_path / "node.db")) as node:
        run = node.run(add_run(node, [lost(step(), step()), (None, [step()])], name="same", status="interrupted"))
        node.add_fork(run.settings.model_copy(update={"name": None}), {"actor": None}, node.episode(1, 0), 1)
        assert "is run 2 here, called same~2" in sag("merge", node.path).stdout
        assert (store.run(3).origin.run, store.run(3).status) == (2, "interrupted")
        store.annotate(2, 1, 0, "Mine.")
        node.annotate(1, 0, 1, "Theirs.")
        episode = node.episode(1, 1)
        node.add_step(episode, node.episode(1, 0).steps[1], episode.last_observation, "success")
        node.set_status(1, "finished")
        assert [run["outcome"] for run in sag_tui.merge(node.path)["runs"]] == ["updated", "present"]
    assert (store.run(2).status, [one.ending for one in store.episodes(2)]) == ("finished", ["step_limit", "success"])
    assert [store.annotations(2, episode) for episode in (0, 1)] == [{1: "Theirs."}, {0: "Mine."}]


def test_a_bad_file_or_a_kill_leaves_the_target_as_it_was(store, tmp_path):
    add_run(store, [won()])
    good, before = shutil.copy(FORMATS / "8.db", tmp_path), rows_of(store.path)
    (tmp_path / "notes.db").write_text("These are no runs.")
    for bad, told in [("notes.db", "not a database"), ("absent.db", "no database"), ("runs.db", "is also --db")]:
        assert told in sag("merge", good, tmp_path / bad, status=2).stderr
    kill = "merge_databases([a, b], c, lambda doing, share: share and os.kill(os.getpid(), 9))"
    program = f"import os, sys; from engine.store.merging import *; a, b, c = map(Path, sys.argv[1:]); {kill}"
    killed = subprocess.run([sys.executable, "-c", program, good, FORMATS / "4.db", store.path], check=False)
    assert (killed.returncode, rows_of(store.path)) == (-signal.SIGKILL, before)
    subprocess.run([sys.executable, "-c", program, good, FORMATS / "4.db", new := tmp_path / "new.db"], check=False)
    assert sag_tui.runs(db=new) == []
    assert {one["outcome"] for one in sag_tui.merge(good, db=new)["runs"]} == {"added"}
    with closing(sqlite3.connect(new)) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_shard_that_was_killed_in_mid_write_merges_as_it_was_before(tmp_path):
    shard = shutil.copyfile(FORMATS / "9.db", tmp_path / "shard.db")
    write = "db.execute('PRAGMA cache_size = 1'); db.execute('DELETE FROM prompts'); os.kill(os.getpid(), 9)"
    subprocess.run(
        [sys.executable, "-c", f"import os, sqlite3; db = sqlite3.connect({str(shard)!r}); {write}"], check=False
    )
    torn = shard.read_bytes()
    assert len(sag_tui.merge(shard)["runs"]) == 4 and next(sag_tui.steps(1, prompts=True))["prompt"]
    assert shard.read_bytes() == torn != (FORMATS / "9.db").read_bytes()


def test_a_run_stops_when_it_is_clear_at_any_batch_and_is_reported_by_that_test(store):
    sag_tui.evaluate(method="random", name="chance", **GOTO)
    seen = []
    runs = [
        sag_tui.evaluate(method="expert", against="chance", batch=batch, on_episode=seen.append) for batch in (1, 8)
    ]
    race = runs[0]["against"]
    assert race == runs[1]["against"] and race["decided"] and race["tasks"] < 40 and runs[1]["status"] == "finished"
    assert seen == sag_tui.episodes(2) + sag_tui.episodes(3) and len(seen) == 2 * race["tasks"]
    theirs = sag_tui.episodes(1)
    assert [episode["task"] for episode in sag_tui.episodes(3)] == [one["task"] for one in theirs[: race["tasks"]]]
    outcomes = [(ours["success"], other["success"]) for ours, other in zip(sag_tui.episodes(3), theirs, strict=False)]
    assert not SequentialTest.of(outcomes[:-1]).is_decided
    for found in (sag_tui.report(3), sag_tui.report(1, 3), sag_tui.report(3, 1), sag_tui.report(1, baseline=3)):
        assert {one["p_value"] for one in [*found["pairs"], *found["groups"]]} == {race["p_value"], None}
        assert [warning["kind"] for warning in found["warnings"]] == ["stopped_early"]
    assert race["p_value"] > mcnemar_p(race["gained"], race["lost"])
    assert "Better than run 1" in sag("eval --resume 3").stdout
    assert "is the source of" in sag("runs delete chance --yes", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ("--against 1", "Add --sft-every 0"),
        ("--against 1 --sft-every 0 --critic-budget 0.2", "with --critic-budget this one learns"),
        ("--against 1 --method traj-bootstrap", "learns as it goes"),
        ("--against 1 --method expert --seed 9", "did not play"),
        ("--against 2 --method expert", "which learns as it goes"),
        ("--against 3 --method expert", "which is interrupted"),
    ],
)
def test_a_race_that_would_not_be_fair_is_refused(store, flags, told):
    sag_tui.evaluate(method="random", **GOTO | {"episodes": 2})
    add_run(store, [won()], recent_demos=1), add_run(store, [won()], status="interrupted")
    assert told in sag(f"eval {flags}", status=2).stderr and len(store.runs()) == 3


def test_runs_carry_their_settings_as_columns(store):
    add_run(store, [won(), won()], tau=0.7, seed=4)
    (run,) = sag_tui.runs()
    assert (run["tau"], run["seed"], run["episodes"], "gate_fit" in run) == (0.7, 4, 2, False)
    assert objects(sag("runs --json")) == [{"runs": [run]}]
