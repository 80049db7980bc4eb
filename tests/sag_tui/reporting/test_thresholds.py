import pytest

import sag_tui

from commands import objects, sag
from made_up import add_run, lost, step, won


@pytest.fixture(autouse=True)
def arms(store):
    quiet, asking = step(entropy=0.25), step(entropy=0.6, critic="right")
    add_run(store, [won(quiet), lost(quiet, quiet), lost(quiet), lost(quiet)], name="never")
    add_run(store, [won(quiet), won(asking), lost(quiet), lost(quiet)], name="some")
    add_run(store, [won(asking), won(asking), won(asking), lost(asking)], name="always")


def table(name):
    return objects(sag(f"report always some never --json --table {name}"))[0]["rows"]


def test_runs_are_ranked_by_asking_with_the_share_of_the_gap_that_each_recovers():
    assert [(row["run"], row["steps that ask"], row["gap recovered"]) for row in table("asking")] == [
        ("never", "0.0%", "0%"),
        ("some", "25.0%", "50%"),
        ("always", "100.0%", "100%"),
    ]


def test_call_rates_and_losses_count_the_stored_steps():
    never, some = sag_tui.report("never", "some")["runs"]
    rates = {part["tau"]: part["rate"] for part in some["thresholds"]["call_rates"]}
    assert (rates[0.2], rates[0.3], rates[0.7]) == (1, 0.25, 0)
    assert never["losses"] == {"lost": 3, "step_limit": 3, "failure": 0, "error": 0, "looped": 1, "rescues": None}


def test_one_table_comes_alone_as_latex_to_include():
    latex = sag("report never some --table results --format latex").stdout
    assert latex.count(r"\toprule") == 1 and r"\documentclass" not in latex and "some" in latex
    assert "Choose from: results" in sag("report never --table nothing", status=2).stderr
