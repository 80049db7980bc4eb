"""Runs that another release stored."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import sag_tui
from engine.core.settings import Settings
from engine.core.stored_settings import EARLIER_VALUES
from engine.store import Store
from engine.sweep.grid import Entry
from engine.sweep.plan import plan_sweep
from sag_tui.reporting import FORMATS

from commands import objects, sag
from inspecting import inspecting
from made_up import add_run, step, won


def rewrite(db, sql):
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute(sql)


def test_every_setting_since_format_4_has_an_earlier_value():
    fixture = Path(__file__).parent / "store/formats/4.db"
    with closing(sqlite3.connect(f"{fixture.as_uri()}?immutable=1", uri=True)) as db:
        then = json.loads(db.execute("SELECT settings FROM runs").fetchone()[0])
    assert Settings.model_fields.keys() - then.keys() <= EARLIER_VALUES.keys()


def test_a_sweep_goes_on_with_a_run_that_predates_a_setting(tmp_path):
    db, options = tmp_path / "runs.db", {"method": "random", "episodes": 1, "max_steps": 1, "name": "old"}
    sag_tui.evaluate(db=db, **options)
    rewrite(db, "UPDATE runs SET settings = json_remove(settings, '$.show_proposal', '$.critic_adapter')")
    with closing(Store(db)) as store, store.claim(store.run(1)):
        pass
    (planned,) = plan_sweep([Entry("old", options, "", ())], db)
    assert planned.settings.show_proposal
    with pytest.raises(sag_tui.BadInputError, match="show_proposal is True there and False here"):
        plan_sweep([Entry("old", options | {"show_proposal": False}, "", ())], db)


UNKNOWN = {
    "gate": "mystery:3",
    "method": "tree-search",
    "env": "crafter",
    "dtype": "float8",
    "tau": "auto",
    "attempts": [1, 2],
    "critic_budget": "half",
    "experience": "everything",
    "task_type": {"goto": 2},
    "patience": 3,
}


@pytest.fixture
def later(store, request):
    """A run as a later release might store it, whose gate asked where SAG's would not."""
    add_run(store, [won(step(entropy=0.1, critic="up"), step(entropy=0.9))], status="interrupted")
    patch = json.dumps({name: UNKNOWN[name] for name in getattr(request, "param", UNKNOWN)})
    rewrite(store.path, f"UPDATE runs SET settings = json_patch(settings, '{patch}')")
    rewrite(store.path, "UPDATE steps SET gate_rule = 'mystery', gate_score = 0.7 + step, gate_open = 1 - step")
    rewrite(store.path, "UPDATE steps SET gate_forced = 0 WHERE step = 1")


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_run_with_unknown_settings_is_read_with_its_own_verdicts(later):
    assert "tree-search" in sag("runs").stdout
    (summary,) = sag_tui.runs()
    assert (summary["env"], summary["method"], summary["successes"]) == ("crafter", "tree-search", 1)
    assert [(one["gate_score"], one["gate_open"]) for one in objects(sag("export 1"))] == [(0.7, True), (1.7, False)]
    for form in FORMATS:
        sag(f"report 1 --format {form}")
    (report,) = objects(sag("report 1 --json"))
    assert any("--patience 3" in warning["message"] for warning in report["warnings"])


@pytest.mark.slow
async def test_it_replays_and_a_fork_of_it_is_refused(later, store):
    async with inspecting(lambda app: app.browse("1", 0)) as person:
        await person.sees("0.70", "ask the critic")
        await person.press("right_square_bracket", "f")
        await person.sees("not resumed or forked")
    assert len(store.runs()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("later", [[name] for name in UNKNOWN if name != "experience"], indirect=True, ids=str)
def test_resuming_it_is_refused_with_the_reason(later, request):
    (name,) = request.node.callspec.params["later"]
    told = sag("eval --resume 1", status=2).stderr
    assert "not resumed or forked" in told and repr(UNKNOWN[name]) in told


def test_runs_that_differ_in_an_unknown_option_are_not_seeds_of_one_experiment(store):
    for seed in (0, 1):
        add_run(store, [won()], seed=seed)
    assert objects(sag("report 1 2 --json"))[0]["seeds"]
    rewrite(store.path, "UPDATE runs SET settings = json_set(settings, '$.patience', id)")
    assert not objects(sag("report 1 2 --json"))[0]["seeds"]
