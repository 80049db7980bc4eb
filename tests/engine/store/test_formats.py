"""A database of each format, with what its release read from it. A new migration adds a pair and changes none."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
import safetensors.numpy

import sag_tui
from engine.store import Store
from engine.store.schema import migrations

FORMATS = sorted(Path(__file__).with_name("formats").glob("*.db"))


def as_known_then(now, then):
    """Later releases may add fields, at any depth."""
    if isinstance(then, dict):
        return {key: as_known_then(now[key], value) for key, value in then.items()}
    return [as_known_then(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.stem)
def test_a_stored_format_opens_whole(stored, tmp_path):
    db, then = shutil.copy(stored, tmp_path / "old.db"), json.loads(stored.with_suffix(".json").read_text())
    runs = sag_tui.runs(db=db)
    now = {"runs": runs, "steps": [step for run in runs for step in sag_tui.steps(run["run"], db=db)]}
    assert as_known_then(now, then) == then
    with closing(Store(db)) as store:
        assert store.adapter(2, 0).weights == store.last_adapter(1).weights
        assert safetensors.numpy.load(store.last_adapter(1).weights)
        assert store.episode(1, 0).steps[0].prompt.text.endswith("Action:")


def test_the_current_format_is_among_them(store):
    assert str(len(migrations.applied(store._db))) in [path.stem for path in FORMATS]


def test_a_rescue_of_format_8_is_whole_and_is_no_run(tmp_path):
    with closing(Store(shutil.copy(FORMATS[0].with_name("8.db"), tmp_path / "old.db"))) as store:
        (rescue,) = store.unproven_wins(4)
        won = store.rescued(4, rescue)
        assert [step.number for step in won.steps] == list(range(rescue.steps))
        assert (won.steps[rescue.step].action, won.last_observation.success) == (rescue.action, True)
        assert won.steps[-1].prompt.text.endswith("Action:")
        assert store.query("SELECT run FROM steps WHERE run < 0 UNION SELECT id FROM runs WHERE id < 0") == []


@pytest.mark.parametrize("table", ["steps", "action_scores", "critiques", "calls", "notes"])
def test_a_branchs_tables_keep_up_with_an_episodes(store, table):
    ours, theirs = (set(store._db[name].columns_dict) for name in (f"branch_{table}", table))
    assert ours == theirs | {"changed_step", "changed_to"}
