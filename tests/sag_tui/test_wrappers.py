import re
from contextlib import closing
from pathlib import Path

import pytest

from engine.config.options import build_settings
from engine.config.unused import unused_options
from sag_tui import EnvOptions, make_environment
from sag_tui.cli.inspector import _playable
from sag_tui.first_run import settings_to_play

from commands import objects, sag
from helpers import run_with
from inspecting import inspecting

EXAMPLE = Path(__file__).parents[2] / "examples" / "noisy.py"


@pytest.fixture
def around(tmp_path):
    def write(name, more=""):
        (tmp_path / "noisy.py").write_text(EXAMPLE.read_text().replace('"babyai"', repr(name)) + more)
        return str(tmp_path / "noisy.py")

    return write


def test_a_built_in_environment_is_made_from_its_name():
    with closing(make_environment("babyai")) as world:
        task = world.tasks()[0]
        assert task.id.startswith("test/")
        assert world.reset(task.id).world["kind"] == "grid"
    assert make_environment("BabyAI", EnvOptions("train", ("pickup",))).tasks()[0].id.startswith("train/pickup/")


def test_the_docs_script_wins():
    page = (EXAMPLE.parents[1] / "docs" / "worlds.md").read_text()
    (script,) = [block for block in re.findall(r"```python\n(.*?)```", page, flags=re.S) if "make_environment" in block]
    exec(script, names := {})
    assert names["seen"].success


def test_alfworlds_test_split_goes_by_test(alfworld_games):
    assert len(make_environment("alfworld", EnvOptions("test", data=alfworld_games)).tasks()) == 134


@pytest.mark.slow
def test_the_example_changes_the_text_alone_and_alike_at_any_batch(store):
    for env, batch in [("babyai", 1), (EXAMPLE, 1), (EXAMPLE, 4)]:
        sag(f"eval --method expert --episodes 4 --batch {batch} --env", env)
    plain, noisy, batched = ([step for n in range(4) for step in store.episode(run, n).steps] for run in (1, 2, 3))
    for kept in (lambda step: step.action, lambda step: step.observation.world):
        assert list(map(kept, plain)) == list(map(kept, noisy))
    texts = [[step.observation.text for step in steps] for steps in (plain, noisy, batched)]
    assert texts[0] != texts[1] == texts[2]
    assert store.run(2).caveats == ["Noisy wraps babyai, so these are not that benchmark's own scores."]


def test_a_wrapper_has_the_briefing_of_what_it_wraps():
    plain, noisy = make_environment("babyai"), make_environment(str(EXAMPLE))
    for world in (plain, noisy):
        world.reset("test/goto/1")
    assert noisy.briefing() == plain.briefing()


@pytest.mark.parametrize("name", ["alfworld", "babyai", "textworld", "webshop"])
def test_a_wrapper_has_the_defaults_of_what_it_wraps(around, name):
    wrapped = build_settings({"env": around(name), "method": "retrospex"})
    assert wrapped.model_copy(update={"env": name}) == build_settings({"env": name, "method": "retrospex"})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["alfworld", "webshop"])
def test_the_expert_wins_through_a_wrapper_on_the_starter_split(alfworld_installed, around, name):
    settings, notice = _playable(build_settings({"env": around(name)}))
    assert f"No {name} data was found" in notice
    (run,) = objects(sag("eval --method expert --episodes 3 --json --split", settings.split, "--env", settings.env))
    assert (run["successes"], len(run["caveats"]) > 1) == (3, True)


@pytest.mark.slow
async def test_a_noisy_episode_forks(store):
    await run_with(store, env=str(EXAMPLE), method="expert", task="test/unlock/1")
    async with inspecting(lambda app: app.browse("1", 0, 3)) as person:
        await person.press("f")
        await person.sees("fork of run 1")
        await person.press("r")
        await person.sees("Success in")
    original, fork = ([step.observation for step in store.episode(run, 0).steps] for run in (1, 2))
    assert fork == original


def test_a_world_is_not_taken_for_another_whose_file_has_the_same_name(tmp_path):
    benchmarks = []
    for version in ("old", "new"):
        (file := tmp_path / version / "world.py").parent.mkdir()
        file.write_text(f"{EXAMPLE.read_text()}# {version}")
        benchmarks.append(build_settings({"env": str(file), "method": "expert"}).benchmark)
    with closing(benchmarks[0].open(EnvOptions(split="test"))) as world:
        assert world.fingerprint == benchmarks[0].fingerprint() != benchmarks[1].fingerprint()


def test_reading_a_run_does_not_import_its_wrapper(around, tmp_path):
    sag("eval --method expert --episodes 1 --env", around("babyai"))
    around("babyai", f"\nopen({str(tmp_path / 'imported')!r}, 'w').close()\n")
    for line in ("runs", "report 1", f"export 1 --output {tmp_path / 'steps.jsonl'}"):
        sag(line)
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("name", "flags"), [("babyai", {"adapter": "starter", "all_actions": True}), ("alfworld", {"preset": "paper"})]
)
def test_a_wrapper_has_the_starters_presets_and_options_of_what_it_wraps(around, name, flags):
    wrapped = build_settings({"env": (env := around(name))} | flags)
    assert wrapped.model_copy(update={"env": name}) == build_settings({"env": name} | flags)
    assert unused_options(wrapped) == []
    assert settings_to_play({"env": env, "device": "cpu"}, None)[0].adapter == "starter"


def test_mistakes_are_named(around):
    assert "needs a line such as `wraps" in sag("eval --method expert --env", around("baby"), status=2).stderr
    assert "for testing" in sag("teach --split test --output x --env", around("babyai"), status=2).stderr
    faulty = around("babyai", "\n    def observe(self, observation):\n        return observation.txt\n")
    assert "raised AttributeError at noisy.py:16" in sag("eval --method expert --env", faulty, status=1).stderr
