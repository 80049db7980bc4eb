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
