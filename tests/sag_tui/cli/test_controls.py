"""`why` and `calibrate` credit a change only with what it did, and never count an error."""

import shutil
import sqlite3
from pathlib import Path

import fickle
import pytest

import sag_tui
from engine.config.options import build_settings
from engine.core.events import Choose, Driver
from engine.counterfactuals.brancher import repeats_exactly
from engine.counterfactuals.why import Search

from commands import sag
from fake_server import answer, serving
from helpers import run_with

CRITIC = "fickle:other_than"
TINY = {"device": "cpu", "demos": 0, "sft_every": 0, "think": False}


@pytest.fixture
def mood(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    fickle.DIE.seed(0)
    fickle.ENDED.clear()
    return lambda name: monkeypatch.setenv("FICKLE", name)


def play(**flags):
    return sag_tui.evaluate(**{"env": "fickle:Fickle", "method": "random", "episodes": 6} | flags)


def rescues(found):
    return {(one["rescue"]["step"], one["rescue"]["action"]) for one in found["episodes"] if one["rescue"]}


def change(store, statement):
    with sqlite3.connect(store.path) as db:
        db.execute(statement)
    db.close()


@pytest.mark.parametrize("chance", ["die", "by turns"])
def test_where_chance_decides_no_action_is_credited(mood, chance):
    mood(chance)
    play(episodes=24)
    summary = sag_tui.why()["summary"]
    assert summary["rescued"] == 0 and summary["unrepeated"] > summary["lost"] / 2
    assert sag_tui.report()["runs"][0]["losses"]["rescues"] == summary
    said = sag("why 1 --dry-run").stdout
    assert said.count("It does not repeat, so nothing is claimed.") == summary["unrepeated"]


@pytest.mark.slow
def test_a_world_that_has_grown_easier_is_searched_once_it_is_as_it_was(mood):
    lost = 6 - play()["successes"]
    mood("easy")
    summary = sag_tui.why()["summary"]
    assert (summary["unrepeated"], summary["searched"], summary["rollouts"]) == (lost, 0, 0)
    mood("")
    found = sag_tui.why()
    assert (found["summary"]["rescued"], found["summary"]["unrepeated"], rescues(found)) == (lost, 0, {(1, "c")})


@pytest.mark.slow
def test_a_rollout_that_an_error_ends_is_not_counted_and_the_search_goes_on(mood):
    lost = 6 - play()["successes"]
    mood("down on c")
    found = sag_tui.why()
    assert (found["summary"]["rescued"], found["summary"]["rollouts"]) == (0, 3 * lost)
    assert len(found["warnings"]) == lost and "The line is down." in found["warnings"][0]
    mood("")
    summary = sag_tui.why()["summary"]
    assert (summary["rescued"], summary["rollouts"]) == (lost, 4 * lost)


def test_an_episode_that_an_error_ended_is_not_one_to_rescue(mood):
    mood("down in 1")
    play(task=["0", "1", "2"], episodes=3)
    (broken,) = [episode["episode"] for episode in sag_tui.episodes() if episode["ending"] == "error"]
    mood("easy")
    found = sag_tui.why()
    assert broken not in [one["episode"] for one in found["episodes"]] and found["summary"]["errors"] == 1
    assert "--resume 1 --retry-errors" in sag("why 1").stdout
    assert "--resume 1 --retry-errors" in sag(f"why 1 --episode {broken}", status=2).stderr


@pytest.mark.slow
def test_a_server_that_now_answers_better_gets_no_rescue_for_it(mood):
    with serving() as server:
        server.respond = lambda request: answer("Action: a")
        play(method="react", think=False, model="api:Big", api_base=server.base, episodes=1)
        server.respond = lambda request: answer("Action: c")
        (episode,) = sag_tui.why(api_base=server.base)["episodes"]
    assert episode["rescue"] is None and "from step 0 unchanged, it ends in success" in episode["unrepeated"]


@pytest.mark.slow
def test_a_branch_in_which_the_critic_failed_has_no_outcome(mood, tiny):
    with serving() as server:
        server.respond = lambda request: answer("Action: a")
        play(method="sag", model=tiny(), gate="always", critic="api:Big", api_base=server.base, episodes=1, **TINY)
        server.script.extend([(400, {"error": {"message": "Not now."}})] * 2)
        found = sag_tui.why(rollouts=1, api_base=server.base)
        assert found["summary"]["rollouts"] == 0 and "Not now." in found["warnings"][0]
        assert sag_tui.why(rollouts=1, api_base=server.base)["summary"]["rollouts"] == 1


async def test_what_a_person_lost_is_not_rescued_by_their_absence(store):
    class Spinning(Driver):
        async def steer_action(self, step):
            return Choose("turn left")

    (episode,), _ = await run_with(store, Spinning(), method="expert", task_type="goto", max_steps=20)
    summary = sag_tui.why()["summary"]
    assert (episode.ending, summary["rescued"], summary["unrepeated"]) == ("step_limit", 0, 1)


@pytest.mark.parametrize(
    "flags",
    [
        {"dtype": "bfloat16"},
        {"quantize": "4bit"},
        {"critic": "api:Big"},
        {"critic": CRITIC},
        {"gate": "fickle:other_than"},
        {"recent_demos": 1},
        {"env": "fickle:Fickle"},
        {"env": str(Path(__file__).parents[3] / "examples/noisy.py")},
    ],
    ids=lambda flags: next(iter(flags)),
)
def test_only_a_built_in_world_and_local_float32_models_go_without_a_control(flags):
    assert repeats_exactly(build_settings({"dtype": "float32"}))
    assert not repeats_exactly(build_settings({"dtype": "float32"} | flags))


def test_the_forecast_counts_the_controls(mood):
    lost = 6 - play()["successes"]
    assert f"At most {lost * 11} rollouts" in sag("why 1 --rollouts 1 --dry-run").stderr


def test_an_earlier_formats_findings_in_a_users_world_are_not_claimed(tmp_path):
    db = shutil.copy(Path(__file__).parents[2] / "engine/store/formats/8.db", tmp_path / "old.db")
    assert {episode["rescue_step"] for episode in sag_tui.episodes(4, db=db)} == {None}
    (run,) = sag_tui.report(4, db=db)["runs"]
    assert (run["losses"]["rescues"], run["call_values"]) == (None, [])


@pytest.mark.slow
@pytest.mark.parametrize(("now", "is_claimed"), [("", True), ("easy", False)])
def test_a_win_that_had_no_control_gets_one_whatever_the_limit(mood, store, now, is_claimed):
    play()
    rescued = sag_tui.why()["summary"]["rescued"]
    change(store, "UPDATE branches SET unproven = 1 WHERE ending = 'success'")
    mood(now)
    assert sag_tui.why(rollouts=1)["summary"]["rescued"] == rescued * is_claimed
    assert len(store.query("SELECT DISTINCT episode, changed_step, changed_to FROM branch_steps")) == rescued > 0


@pytest.mark.slow
def test_calibrate_credits_no_call_with_what_a_die_did(mood, tiny):
    mood("die")
    play(method="sag", model=tiny(), gate="never", episodes=24, **TINY)
    fit = sag_tui.calibrate(critic=CRITIC)
    assert (fit["helped"], fit["hurt"], fit["episodes"]) == (0, 0, 24 - fit["unrepeated"]) and fit["unrepeated"]


@pytest.mark.slow
def test_calibrate_measures_again_what_an_error_ended(mood, tiny):
    won = play(method="sag", model=tiny(), gate="never", **TINY)["successes"]
    mood("down on a" if won else "down on c")
    fit = sag_tui.calibrate(critic=CRITIC)
    assert (fit["steps"] < 12, fit["helped"], fit["hurt"]) == (True, 0, 0) and "not counted" in fit["warnings"][0]
    mood("")
    fit = sag_tui.calibrate(critic=CRITIC)
    assert (fit["steps"], fit["helped"], fit["hurt"]) == (12, 6 - won, won)


@pytest.mark.slow
def test_a_call_that_was_outweighed_changes_nothing(mood, tiny, store):
    play(method="sag", model=tiny(), gate="always", critic=CRITIC, **TINY)
    assert (fit := sag_tui.calibrate())["helped"] + fit["hurt"] == 6
    change(store, "DELETE FROM call_values")
    change(store, "UPDATE critiques SET outweighed = 1")
    assert (fit := sag_tui.calibrate())["helped"] + fit["hurt"] == 0


@pytest.mark.slow
async def test_a_run_is_not_deleted_under_its_search(mood, store):
    from engine.agent.agent import load_agent

    play()

    async def load(settings):
        assert "another process" in sag("runs delete 1 --yes", status=2).stderr
        return load_agent(settings)

    await Search(store, store.run(1)).play(load, {})
    assert store.rescues(1)
    sag("runs delete 1 --yes")


@pytest.mark.parametrize("command", ["runs delete --yes -- -1", "runs rename -- -1 mine", "eval --resume=-1"])
def test_a_rescues_branch_cannot_be_named_as_a_run(mood, command):
    play()
    found = sag_tui.why()
    assert "There is no run '-1'" in sag(command, status=2).stderr
    assert sag_tui.why() == found
