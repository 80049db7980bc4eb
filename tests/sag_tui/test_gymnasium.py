import shutil
import sys
from pathlib import Path

import pytest

from engine.core.records import Origin
from sag_tui import EnvOptions, make_environment, report, step_through

from commands import objects, sag
from inspecting import inspecting, live

EXAMPLE = Path(__file__).parents[2] / "examples" / "doors.py"
DOORS = f"gym:{EXAMPLE}:Doors-v0"
NOTE = 'f"A note says: {self.way_out}."'


@pytest.fixture
def varied(tmp_path):
    """Gives the `--env` of the example with some of its text replaced."""

    def write(*changes):
        source = EXAMPLE.read_text()
        for good, bad in zip(changes[::2], changes[1::2], strict=True):
            assert good in source
            source = source.replace(good, bad)
        (tmp_path / "varied.py").write_text(source)
        return f"gym:{tmp_path / 'varied.py'}:Doors-v0"

    return write


def summary(env, flags="--method random --episodes 5"):
    return objects(sag(f"eval --json {flags} --env", env))[0]


@pytest.mark.slow
def test_a_module_in_the_working_folder_runs_with_no_other_option(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE, tmp_path / "my_doors.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    run = summary("gym:my_doors:Doors-v0", "--method random")
    assert (run["episodes"], run["successes"], run["split"], run["caveats"]) == (100, 100, "test", [])
    assert summary("gym:Doors-v0")["successes"] == 5


def test_seeds_are_the_tasks_and_the_splits_share_none():
    def seeds(split, **options):
        tasks = make_environment(DOORS, EnvOptions(split, **options)).tasks()
        return {int(task.id.removeprefix(f"{split}/")) for task in tasks}

    assert max(seeds("test", episodes=5000)) < min(seeds("train", episodes=5000))
    assert len(seeds("test", episodes=150)) == 150
    assert seeds("test") == seeds("test") != seeds("test", seed=1)
    doors = make_environment(DOORS)
    notes = [doors.reset(doors.task(str(seed)).id).text for seed in [*range(20), *range(20)]]
    assert (notes[:20], len(set(notes))) == (notes[20:], 3)
    assert summary(DOORS, "--method random --task train/1000007")["split"] == "train"


@pytest.mark.slow
def test_a_run_is_resumed_from_another_folder(store, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLE.parent)
    options = {"env": "gym:doors.py:Doors-v0", "method": "random", "episodes": 4}
    for decision in step_through(**options):
        if decision.record["step"] == 1:
            break
    assert store.run(1).status == "interrupted"
    monkeypatch.chdir(tmp_path)
    sag("eval --resume 1")
    summary(DOORS, "--method random --episodes 4 --batch 4")
    resumed, whole = ([[step.action for step in store.episode(run, n).steps] for n in range(4)] for run in (1, 2))
    assert resumed == whole


@pytest.mark.slow
async def test_the_example_is_watched_and_forked(store):
    async with inspecting(live(env=DOORS, method="random", task="7")) as person:
        await person.sees("Task: get out", "A note says: open")
        await person.press("r")
        await person.sees("Success in")
    async with inspecting(lambda app: app.browse("1", 0, 0)) as person:
        await person.press("f")
        await person.sees("fork of run 1")
        await person.press("r")
        await person.sees("Success in")
    assert (store.run(2).origin, store.episode(2, 0).ending) == (Origin(1, 0, 0), "success")


def test_a_plan_in_the_info_is_the_expert(varied):
    env = varied('"goal": "get out"', '"policy_commands": [self.way_out]')
    assert summary(env, "--method expert --episodes 9 --max-steps 1")["successes"] == 9
    assert "for testing" in sag("teach --split test --output x --env", env, status=2).stderr


@pytest.mark.parametrize(
    ("changes", "successes", "guessed"),
    [
        ((', "won": won', ""), 5, True),
        ((', "won": won', "", "float(won)", "-1"), 0, True),
        ((', "won": won', "", "won, False,", "False, won,"), 0, True),
        (('"won": won', '"is_success": won', "float(won)", "-1"), 5, False),
        (('"won": won', '"won": False'), 0, False),
        (("won, False,", "won,"), 5, False),
        (("won, False,", "False, False,"), 5, False),
    ],
)
def test_success_is_read_from_the_info_or_else_guessed_with_a_caveat(varied, changes, successes, guessed):
    run = summary(varied(*changes))
    assert (run["successes"], bool(run["caveats"]), run["errors"]) == (successes, guessed, 0)


@pytest.mark.parametrize(
    ("flag", "ends", "ending"),
    [
        ('"success": self.steps < 3', "False, self.steps == 3", ("step_limit", 3)),
        ('"success": self.steps < 3', "self.steps == 3, False", ("failure", 3)),
        ('"is_success": self.steps != 2', "False, self.steps == 3", ("success", 3)),
        ('"success": True', "False, False", ("step_limit", 5)),
        ('"success": True, "won": False', "self.steps == 3, False", ("failure", 3)),
    ],
)
def test_a_success_flag_is_read_when_the_episode_ends(varied, store, flag, ends, ending):
    counting = "won = action == self.way_out", "self.steps += 1", "super().reset(seed=seed)", "self.steps = 0"
    answer = '"You are out." if won else ', "", "float(won), won, False", f"0, {ends}", '"won": won', flag
    summary(
        varied(*counting, *answer, '"goal": "get out"', '"success": True'), "--method random --episodes 2 --max-steps 5"
    )
    assert {(episode.ending, episode.steps) for episode in store.episodes(1)} == {ending}


def test_truncation_ends_an_episode_at_the_step_cap(varied, store):
    summary(varied("Doors())", "Doors(), max_episode_steps=2)", "action == self.way_out", "False"))
    assert {(episode.ending, episode.steps) for episode in store.episodes(1)} == {("step_limit", 2)}


def test_an_expert_that_is_not_there_is_warned_of(varied):
    assert (
        "had no advice at 3 of 3 steps" in sag("eval --method expert --episodes 3 --max-steps 1 --env", varied()).stderr
    )
    assert "no_advice" in [warning["kind"] for warning in report("last")["warnings"]]


@pytest.mark.parametrize(
    ("changes", "field", "value"),
    [
        (('"goal": "get out", ', ""), "goal", "win the game"),
        (('"goal": "get out", ', "", NOTE, '{"mission": "flee", "view": "A hall."}'), "goal", "flee"),
        ((NOTE, '{"mission": "flee", "view": "A hall.", "image": self.np_random.random(9)}'), "text", "A hall."),
        ((NOTE, '{"view": "A hall.", "coins": 3, "bag": ["key"]}'), "text", "view: A hall.\ncoins: 3\nbag: ['key']"),
        ((": ACTIONS", ': ["b", "a", "b"]'), "actions", ("b", "a")),
        ((": ACTIONS", ': set("fedcba")'), "actions", tuple("abcdef")),
    ],
)
def test_what_the_agent_is_shown(varied, changes, field, value):
    assert getattr(make_environment(varied(*changes)).reset("0"), field) == value


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        (("admissible_commands", "moves"), 2, "no info[\"admissible_commands\"], only the keys ['goal', 'moves']"),
        ((": ACTIONS", ': "open"'), 2, "as a list of strings, not 'open'"),
        ((": ACTIONS", ": [0, 1]"), 2, "as a list of strings, not [0, 1]"),
        ((NOTE, "3"), 2, "an observation of type int, with no text"),
        ((f"{NOTE}, ", ""), 2, "reset() must return (observation, info)"),
        (("won, False,", ""), 2, "step() must return (observation, reward"),
        (("lambda **options: Doors())", "'no_such_module:Doors')"), 2, "No module named 'no_such_module'"),
        (("action == self.way_out", "self.key"), 1, "Doors-v0.step() raised AttributeError at varied.py:17"),
    ],
)
def test_an_environment_that_cannot_serve_is_told_why(varied, changes, status, message):
    refusal = sag("eval --method random --env", varied(*changes), status=status).stderr
    assert message in " ".join(refusal.split())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["gym:"], "lacks an id"),
        (["gym:no_such_module:Doors-v0"], "Cannot import the environment no_such_module"),
        ([DOORS.replace("Doors-", "Door-")], "Did you mean: `Doors`?"),
        (["gym:CartPole-v1"], 'gives no info["admissible_commands"]'),
        ([DOORS, "--split", "valid"], "Choose from: test, train"),
        ([DOORS, "--task", "1000007"], "train/1000000 to train/1999999"),
    ],
)
def test_a_wrong_name_is_refused(flags, message):
    assert message in " ".join(sag("eval --method random --env", *flags, status=2).stderr.split())
