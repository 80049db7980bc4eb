"""--adapter and --critic-adapter, from the name that a user gives to the rows of a run."""

import json
import shutil

import numpy
import pytest
import safetensors.numpy

from engine.agent.agent import Agent
from engine.analysis.metrics import summarise
from engine.config.environment import open_environment
from engine.config.options import build_settings
from engine.core.records import Adapter, Update
from engine.run.resume import settings_to_resume
from engine.run.runner import Runner
from engine.store import adapters
from engine.store.upkeep import delete_runs
from engine.sweep.grid import read_sweep
from engine.sweep.plan import plan_sweep
from envs.errors import BadInputError
from envs.protocol import Task

from made_up import add_run, won
from sweeping import sweep_file

BASE = "some/model"


def adapter(value=0, **recorded):
    config = json.dumps({"peft_type": "LORA", "base_model_name_or_path": BASE})
    return Adapter(config, safetensors.numpy.save({"w": numpy.array([value])}, {"sag_tui": json.dumps(recorded)}))


@pytest.fixture
def starters(tmp_path, monkeypatch):
    monkeypatch.setattr(adapters, "_STARTERS", folder := tmp_path / "starters")
    adapters.write_folder(adapter(1), folder / "babyai")
    adapters.write_folder(adapter(2, thought_tokens=7), folder / "babyai-critic")
    adapters.write_folder(adapter(3), folder / "alfworld")
    return folder


@pytest.fixture
def trained(store):
    run = store.add_run(build_settings({"name": "gate=random:1"}), {}, [], adapter(0))
    for version in (1, 2):
        store.add_update(run.id, Update(version, 0, 1, 1, (1.0,), 1, 1.0), adapter(version), keep_earlier=True)
    store.set_status(run.id, "finished")
    return run


def stored(store, **flags):
    settings = build_settings(flags, db=store.path)
    return Runner(Agent(settings), open_environment(settings), [Task("test/goto/1", "goto")], store).run


@pytest.mark.parametrize(
    ("name", "lasting", "version"),
    [("1", "1", 2), ("last:1", "1:1", 1), ("1:0", "1:0", 0), ("gate=random:1", "1", 2), ("gate=random:1:1", "1:1", 1)],
)
def test_either_option_takes_any_kept_version_and_the_source_is_then_needed(store, trained, name, lasting, version):
    actor = build_settings({"adapter": name}, db=store.path)
    assert (actor.adapter, store.named_adapter(lasting, "babyai")[1]) == (lasting, adapter(version))
    run = stored(store, critic_adapter=name)
    assert (run.settings.model, summarise(store, run)["critic_adapter"]) == (BASE, lasting)
    assert (store.adapter(run.id, 0), store.critic_adapter(run.id)) == (None, adapter(version))
    with pytest.raises(BadInputError, match="is the source of run 2"):
        delete_runs(store, [store.run(1)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"critic_adapter": "1:3"}, "latest version is 2"),
        ({"critic_adapter": "2:1"}, "neither a folder"),
        ({"critic": "expert"}, "no weights here"),
        ({"critic": "api:m"}, "no weights here"),
        ({"method": "react"}, "no critic to adapt"),
        ({"model": "other/model"}, "taught on some/model, but the critic is other/model"),
        ({"model": BASE, "critic": "other/model"}, "the critic is other/model"),
        ({"env": "alfworld", "critic_adapter": "starter"}, "starter critics for babyai only"),
    ],
)
def test_a_critic_adapter_that_cannot_serve_is_refused(store, trained, starters, flags, message):
    with pytest.raises(BadInputError, match=message):
        build_settings({"critic_adapter": "1"} | flags, db=store.path)


def test_the_starter_actor_brings_its_critic_unless_another_is_meant(starters):
    def chosen(**flags):
        settings = build_settings({"adapter": "starter"} | flags)
        return settings.critic_adapter, settings.thought_tokens

    assert (chosen(), chosen(thought_tokens=9)) == (("starter", 7), ("starter", 9))
    others = [{"critic_adapter": "None"}, {"critic": "expert"}, {"preset": "paper"}]
    for flags in [*others, {"method": "scored"}, {"env": "alfworld"}, {"model": "other/model"}]:
        assert chosen(**flags) == (None, 48)


def test_a_starter_critic_that_loops_may_not_repeat_unless_told_that_it_may(starters):
    adapters.write_folder(adapter(4), starters / "alfworld-critic")
    given = [{}, {"gate": "always"}, {"critic_repeats": True}, {"critic_adapter": "none"}, {"env": "alfworld"}]
    allowed = [build_settings({"adapter": "starter"} | flags).critic_repeats for flags in given]
    assert allowed == [False, False, True, True, True]


def test_the_store_keeps_a_copy_for_resuming_and_forks(store, starters, trained):
    run = stored(store, adapter="starter")
    assert settings_to_resume(store, run, {"critic_adapter": "Starter"}) == run.settings
    with pytest.raises(BadInputError, match="--critic-adapter is starter"):
        settings_to_resume(store, run, {"critic_adapter": "none"})
    shutil.rmtree(starters)
    source = store.episode(add_run(store, [won()]), 0)
    source.run = run.id
    fork = store.add_fork(run.settings, {}, source, 0)
    delete_runs(store, [store.run(trained.id)])
    assert store.critic_adapter(fork.id) == adapter(2, thought_tokens=7)


def test_a_sweep_names_a_version_of_an_earlier_arm(store, tmp_path):
    def plan(top):
        arms = '[[arm]]\nname = "a"\n[[arm]]\nname = "b"\ncritic_adapter = "a:1"'
        return plan_sweep(read_sweep(sweep_file(tmp_path, f'model = "{BASE}"\n{top}\n{arms}')), store.path)

    with pytest.raises(BadInputError, match="keeps only its last"):
        plan("")
    first, second = plan('keep_adapters = "all"')
    assert second.waits_for == ("s/a",)
    store.add_run(first.settings, {}, [])
    store.add_update(1, Update(1, 0, 1, 1, (1.0,), 1, 1.0), adapter(1), keep_earlier=True)
    store.set_status(1, "finished")
    assert plan('keep_adapters = "all"')[1].settings.critic_adapter == "1:1"


def test_a_sweep_from_before_starter_critics_goes_on_without_one(store, starters, tmp_path):
    stored(store, adapter="starter", critic_adapter="none", keep_adapters="last", name="s")
    with store._db.conn as db:
        db.execute("UPDATE runs SET settings = json_remove(settings, '$.critic_adapter', '$.show_proposal')")
    (planned,) = plan_sweep(read_sweep(sweep_file(tmp_path, 'adapter = "starter"')), store.path)
    assert (planned.settings.critic_adapter, planned.settings.show_proposal) == (None, True)
