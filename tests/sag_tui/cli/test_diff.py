import subprocess
import sys

import pytest

import sag_tui

from commands import objects, sag
from made_up import add_run, lost, step, won

LEFT, RIGHT = step("left"), step("right")


def two_runs(store):
    a = {"same": won(LEFT), "parts": won(LEFT, LEFT), "flips": lost(LEFT, LEFT, LEFT), "longer": lost(LEFT), "a": won()}
    b = {
        "longer": lost(LEFT, LEFT),
        "flips": won(LEFT, LEFT, RIGHT),
        "parts": won(RIGHT),
        "same": won(LEFT),
        "b": won(),
    }
    add_run(store, a, name="one", tau=0.5)
    add_run(store, b, name="[two]", max_steps=9)


def test_flipped_tasks_come_first_each_with_the_step_where_it_parts(store):
    two_runs(store)
    (found,) = objects(sag("diff one [two] --json"))
    assert found["settings"] == {"max_steps": {"a": 30, "b": 9}, "tau": {"a": 0.5, "b": 0.3}}
    parting = [(task["task"], task["first_difference"]) for task in found["tasks"]]
    assert parting == [("flips", 2), ("parts", 0), ("longer", 1), ("same", None)]
    assert found["tasks"][0]["b"] == {"episode": 1, "ending": "success", "steps": 3, "action": "right"}
    assert sag_tui.diff("one", 2) == found
    assert "4 tasks in common: 1 flipped, 2 more played differently, 1 the same." in sag("diff 1 2").stdout


def test_a_run_is_the_same_as_itself(store):
    two_runs(store)
    found = sag_tui.diff(1, 1)
    assert not (found["settings"] or found["versions"] or found["data"])
    assert {task["first_difference"] for task in found["tasks"]} == {None}


def test_versions_and_data_that_differ_are_listed(store):
    two_runs(store)
    changed = "json_set(provenance, '$.packages', json_object('torch', '9'), '$.dataset.facts.games', 3)"
    store._db.execute(f"UPDATE runs SET provenance = {changed} WHERE id = 2")
    store._db.commit()
    found = sag_tui.diff(1, 2)
    assert (found["versions"], found["data"]) == (
        {"packages.torch": {"a": None, "b": "9"}},
        {"games": {"a": None, "b": 3}},
    )


@pytest.mark.slow
def test_it_needs_no_torch(store):
    two_runs(store)
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sag_tui", "diff", "1", "2"], capture_output=True, text=True
    )
    assert "they part at step 2" in ran.stdout and "torch" not in ran.stderr
