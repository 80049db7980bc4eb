import gc
import json
import shutil
import subprocess
import sys

import pytest

from engine.config.options import build_settings
from engine.core.records import Adapter
from engine.store.adapters import write_folder
from engine.sweep.grid import read_sweep
from engine.sweep.model_cache import ModelCache

from commands import sag
from sweeping import LEARNING, TAUGHT_THEN_TESTED, first_scores, results, sweep_file

FLOOR_AND_CEILING = """
episodes = 2
task_type = "goto"
max_steps = 6
[grid]
seed = [0, 1]
[[arm]]
name = "floor"
method = "random"
[[arm]]
name = "ceiling"
method = "expert"
"""
NAMES = ["s/floor/seed=0", "s/ceiling/seed=0", "s/floor/seed=1", "s/ceiling/seed=1"]


def states(file):
    return {run["name"]: run["state"] for run in json.loads(sag("sweep --dry-run --json", file).stdout)["runs"]}


@pytest.mark.slow
def test_a_sweep_plays_what_eval_would_and_ends_with_the_report(tmp_path, store):
    assert "Success and cost" in sag("sweep", sweep_file(tmp_path, FLOOR_AND_CEILING)).stdout
    sag("eval --episodes 2 --task-type goto --max-steps 6 --seed 1 --method random --name alone")
    played = results(store.path)
    assert list(played) == [*NAMES, "alone"]
    assert played["alone"] == played["s/floor/seed=1"] != played["s/floor/seed=0"]
    assert store.run(NAMES[0]).settings.keep_adapters == "last"


@pytest.mark.slow
def test_it_skips_what_is_finished_and_resumes_what_is_not(tmp_path, store):
    file = sweep_file(tmp_path, FLOOR_AND_CEILING.replace("[0, 1]", "[0]"))
    sag("sweep", file)
    whole = results(store.path)
    store._db.executescript("DELETE FROM episodes WHERE run = 1 AND episode = 1")
    store.set_status(1, "interrupted")
    file.write_text(FLOOR_AND_CEILING)
    assert states(file) == dict(zip(NAMES, ["unfinished", "finished", "new", "new"], strict=True))
    result = sag("sweep --json", file)
    assert "Resuming s/floor/seed=0" in result.stderr
    assert "s/ceiling/seed=0" not in result.stderr
    assert [run["run"] for run in json.loads(result.stdout)["runs"]] == [1, 2, 3, 4]
    assert results(store.path).items() > whole.items()


@pytest.mark.slow
def test_a_dry_run_makes_no_database_and_imports_no_torch(tmp_path):
    file = sweep_file(tmp_path, LEARNING + TAUGHT_THEN_TESTED)
    command = [sys.executable, "-X", "importtime", "-m", "sag_tui", "sweep", "--dry-run", file]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == ["new         s/taught", "new         s/tested  (after s/taught)"]
    assert " engine.sweep.plan" in result.stderr
    assert " torch" not in result.stderr
    assert not (tmp_path / "runs.db").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "told"),
    [("max_steps = 7", "max_steps is 6 there and 7 here"), ("", "max_steps is 6 there and 30 here")],
)
def test_a_stored_run_with_other_settings_is_refused_by_setting(tmp_path, edit, told):
    text = 'method = "expert"\nepisodes = 1\n'
    sag("sweep", sweep_file(tmp_path, text + "max_steps = 6"))
    assert told in sag("sweep", sweep_file(tmp_path, text + edit), status=2).stderr
    sag("sweep", sweep_file(tmp_path, text + "max_steps = 6\nbatch = 2"))


def test_a_stored_run_keeps_its_learning_rate_where_the_file_names_none(tmp_path, tiny):
    text = f'model = "{tiny()}"\nepisodes = 1\nmax_steps = 1\nthink = false\ndemos = 0\ngate = "never"\n'
    sag("sweep", sweep_file(tmp_path, text + "learning_rate = 5e-5"))
    assert list(states(sweep_file(tmp_path, text)).values()) == ["finished"]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ("tau = 9", "s/last/seed=0 and 1 more: --tau cannot be 9"),
        ('method = "random"\nenv = "webshop"\ntask_type = []', "s/last/seed=0: "),
        ('method = "retrospex"', "Set experience"),
        ('experience = "ceiling"', "learns from no other run"),
        ('method = "retrospex"\nexperience = "ceiling"\nenv = "webshop"\ntask_type = []', "no experience of webshop"),
        ('adapter = "floor"', "s/floor/seed=0 trains nothing"),
        ('adapter = "later"\n[[arm]]\nname = "later"', "Cannot read the adapter's"),
    ],
)
def test_a_mistake_in_the_last_run_stops_the_first_from_starting(tmp_path, options, told):
    file = sweep_file(tmp_path, f'{FLOOR_AND_CEILING}[[arm]]\nname = "last"\n{options}')
    assert told in sag("sweep", file, status=2).stderr
    assert not (tmp_path / "runs.db").exists()


@pytest.mark.slow
def test_a_failed_run_does_not_stop_the_rest(tmp_path, store):
    file = sweep_file(tmp_path, FLOOR_AND_CEILING.replace("[0, 1]", "[0]"))
    sag("sweep", file)
    store.set_status(1, "interrupted")
    file.write_text(FLOOR_AND_CEILING)
    with store.claim(store.run(1)):
        result = sag("sweep --json", file, status=1)
    (failed,) = json.loads(result.stdout)["failed"]
    assert failed["name"] == NAMES[0]
    assert "another process" in failed["error"]
    assert "1 of 4 runs failed" in result.stderr
    assert [run.status for run in store.runs()[1:]] == ["finished"] * 3


@pytest.mark.slow
def test_two_sweeps_share_the_runs_even_when_both_reach_for_one(tmp_path, store, monkeypatch):
    file, load = sweep_file(tmp_path, FLOOR_AND_CEILING), ModelCache.load

    def overtaken(*arguments, **options):
        monkeypatch.setattr(ModelCache, "load", load)
        assert sag("sweep", file).stderr.count("Starting") == 4
        return load(*arguments, **options)

    monkeypatch.setattr(ModelCache, "load", overtaken)
    assert "another process" in sag("sweep", file).stderr
    assert [(run.name, run.status) for run in store.runs()] == [(name, "finished") for name in NAMES]


@pytest.mark.slow
def test_models_load_once_and_adapters_reach_only_the_runs_that_name_them(tmp_path, store, tiny, monkeypatch):
    from engine.models.local import loading

    first, second, third = tiny(), *(str(shutil.copytree(tiny(), tmp_path / name)) for name in ("second", "third"))
    held_at_each_load, load = [], loading.LocalModel.__init__

    def counting(model, name, *how):
        loaded = [other for other in gc.get_objects() if type(other) is loading.LocalModel and other is not model]
        held_at_each_load.append((name, [other.name for other in loaded if other not in before]))
        load(model, name, *how)

    before = [other for other in gc.get_objects() if type(other) is loading.LocalModel]
    monkeypatch.setattr(loading.LocalModel, "__init__", counting)
    plain = 'gate = "never"\nsft_every = 0\nmax_steps = 1\n'
    models = {
        "other": f'model = "{third}"',
        "small": f'model = "{second}"',
        "pair": f'critic = "{second}"',
        "plain": "",
    }
    arms = "".join(f'[[arm]]\nname = "{name}"\n{choice}\n{plain}' for name, choice in models.items())
    sag("sweep", sweep_file(tmp_path, f'model = "{first}"{LEARNING}{TAUGHT_THEN_TESTED}{arms}'))

    assert held_at_each_load == [(first, []), (second, [first]), (third, [])]
    assert store.adapter(store.run("s/tested").id, 0) == store.last_adapter(store.run("s/taught").id)
    assert first_scores(store, "s/plain") == pytest.approx(first_scores(store, "s/other"), abs=1e-4)
    assert first_scores(store, "s/tested") != pytest.approx(first_scores(store, "s/plain"), abs=1e-2)
    assert set(states(tmp_path / "s.toml").values()) == {"finished"}
    sag("eval --resume s/tested --adapter s/taught")


@pytest.mark.slow
def test_a_method_learns_from_an_earlier_run_of_the_sweep(tmp_path, store, tiny):
    source = '[[arm]]\nname = "source"\nmethod = "expert"\nsplit = "train"\nmax_steps = 30\n'
    learner = f'method = "retrospex"\nexperience = "source"\nmodel = "{tiny()}"\nembedder = "{tiny()}"\nmax_steps = 1'
    file = sweep_file(tmp_path, f'{LEARNING}{source}[[arm]]\nname = "learner"\n{learner}')
    sag("sweep", file)
    assert store.run("s/learner").settings.experience == str(store.run("s/source").id)
    assert store.prepared_weights(store.run("s/learner").id)
    assert set(states(file).values()) == {"finished"}
    assert "s/learner" in sag("runs delete s/source --yes", status=2).stderr
    sag("eval --resume s/learner --experience s/source")
    assert "would change" in sag("eval --resume s/learner --experience s/learner", status=2).stderr


def test_an_adapter_that_was_taught_again_is_not_taken_for_the_old_one(tmp_path, store):
    def teach(weights):
        adapter = Adapter('{"peft_type": "LORA"}', (2).to_bytes(8, "little") + b"{}" + weights)
        shutil.rmtree(tmp_path / "adapter", ignore_errors=True)
        write_folder(adapter, tmp_path / "adapter")
        return adapter

    first, file = teach(b"1"), sweep_file(tmp_path, f'adapter = "{tmp_path / "adapter"}"')
    store.set_status(store.add_run(build_settings(read_sweep(file)[0].options), {}, [], first).id, "finished")
    assert states(file) == {"s": "finished"}
    teach(b"2")
    assert "has changed since run 1" in sag("sweep --dry-run", file, status=2).stderr
