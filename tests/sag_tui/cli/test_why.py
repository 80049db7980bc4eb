"""`why` finds one action that wins, proves it, and leaves the run as it was."""

import sqlite3
from pathlib import Path

import pytest

import sag_tui
from engine.core.records import Rollout
from engine.counterfactuals.suspects import suspects
from engine.counterfactuals.why import Search

import planted
from commands import objects, sag
from fake_server import answer, serving
from helpers import run_with
from made_up import add_run, lost, step

RANDOM = "eval --method random --split train --task-type goto --episodes 6 --max-steps 12 --seed 7"
TINY = {"device": "cpu", "demos": 0, "sft_every": 0, "think": False}


def why(flags=""):
    (found,) = objects(sag(f"why 1 --json {flags}"))
    return found


@pytest.fixture
def corridor(tiny):
    return lambda **flags: sag_tui.evaluate(env=planted.__file__, model=tiny(), **TINY | {"gate": "never"} | flags)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--no-expert"])
def test_each_rescue_begins_as_stored_and_wins_with_no_model(flags):
    sag(RANDOM)
    found, steps = why(flags), list(sag_tui.steps(1))
    rescued = [episode for episode in found["episodes"] if episode["rescue"]]
    assert [one["episode"] for one in found["episodes"]] == [
        e["episode"] for e in sag_tui.episodes() if not e["success"]
    ]
    assert len(rescued) == found["summary"]["rescued"] > 0
    for episode in rescued:
        at, actions = episode["rescue"]["step"], episode["rescue"]["actions"]
        stored = [step["action"] for step in steps if step["episode"] == episode["episode"]]
        assert actions[:at] == stored[:at] and actions[at] != stored[at] and len(actions) <= 12
        assert objects(sag(f"play --task {episode['task']} --json", typed="\n".join(actions)))[-1]["success"]
        assert not flags or episode["rescue"]["source"] != "expert"


@pytest.mark.slow
def test_the_run_and_the_list_of_runs_stay_as_they_were(store):
    sag(RANDOM)
    before = sag_tui.runs(), list(sag_tui.steps())
    assert why()["summary"]["rescued"]
    assert (sag_tui.runs(), list(sag_tui.steps())) == before
    assert objects(sag(f"{RANDOM} --json"))[0]["run"] == 2
    sag("runs delete 1 --yes")
    assert [row["id"] for row in store.query("SELECT id FROM runs")] == [2]


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 8])
def test_it_finds_the_planted_step_at_any_batch_with_no_expert(corridor, batch):
    corridor(episodes=8)
    found = sag_tui.why(expert=False, batch=batch)
    assert found["summary"]["gate_shut"] == found["summary"]["lost"] > 0
    for episode in found["episodes"]:
        task = int(episode["task"])
        assert (episode["rescue"]["step"], episode["rescue"]["action"]) == (
            planted.trap_of(task),
            planted.jump_of(task),
        )
    assert sag_tui.report()["runs"][0]["losses"]["rescues"] == found["summary"]


@pytest.mark.slow
def test_it_goes_on_where_it_was_and_then_needs_no_model(corridor, monkeypatch):
    corridor(episodes=8)
    first = sag_tui.why(expert=False, rollouts=1)
    assert {episode["rollouts"] for episode in first["episodes"]} == {1}
    assert "None found in 1 rollout." in sag("why 1 --rollouts 1").stdout
    whole = sag_tui.why(expert=False)
    assert first["summary"]["rescued"] < whole["summary"]["rescued"] == whole["summary"]["lost"]
    monkeypatch.setattr("engine.agent.agent.load_agent", None)
    assert why() == whole


@pytest.mark.slow
def test_a_wrong_critic_is_told_from_a_shut_gate(corridor):
    corridor(episodes=4, gate="always", critic=lambda step, history: step["actions"][0]["text"])
    summary = sag_tui.why()["summary"]
    assert (summary["critic_wrong"], summary["gate_shut"]) == (summary["lost"], 0) and summary["lost"]


@pytest.mark.slow
async def test_a_branch_is_the_episode_that_a_fork_would_play_and_shares_its_beginning(store, tiny):
    """After an update, under a budget, with a real critic: all that an episode may have had of its own."""
    from benchmarks.why import time_from_the_start

    flags = {"env": planted.__file__, "episodes": 8, "sft_every": 1, "sft_steps": 1, "learning_rate": 0.05}
    episodes, agent = await run_with(store, model=tiny(), critic_budget=0.5, **flags)
    assert len({episode.adapter_version for episode in episodes if episode.ending != "success"}) > 1
    search, run = Search(store, store.run(1)), store.run(1)

    async def load(settings):
        return agent

    assert await search.play(load, {}) == []
    await time_from_the_start(store, run, agent)
    for number, rescue in store.rescues(1).items():
        won = store.rescued(1, rescue)
        later = won.steps[rescue.step + 1 :]
        assert all(step.gate.tau == episodes[number].steps[0].gate.tau for step in later)


@pytest.mark.slow
async def test_later_branches_copy_the_cache_of_the_beginning(store, tiny, monkeypatch):
    (episode,), agent = await run_with(store, model=tiny(), gate="never", task="test/unlock/1", max_steps=8)
    played = []
    monkeypatch.setattr(store, "add_rollout", lambda run, rollout, branch, **_: played.append(branch.steps[6]))

    async def load(settings):
        return agent

    await Search(store, store.run(1), order=lambda lost: [one for one in suspects(lost) if one.step == 5]).play(
        load, {}
    )
    beginning = len(episode.steps[5].prompt.tokens) - len(episode.steps[5].prompt.prefix)
    assert played[0].computed_tokens > beginning > 2 * played[1].computed_tokens


@pytest.mark.slow
def test_a_hosted_model_stops_at_the_limit_and_its_bill_is_kept_apart(store):
    with serving() as server:
        server.script.extend([answer("Action: turn left")] * 100)
        hosted = f"--model api:Big --api-base {server.base} --input-price 1 --output-price 1"
        (run,) = objects(sag(f"eval --method react --no-think --task test/unlock/1 --max-steps 4 {hosted} --json"))
        stopped = why("--max-cost 0.004")
        assert 0 < stopped["summary"]["cost"] <= 0.004 and "--max-cost" in stopped["warnings"][0]
        asked = len(server.requests)
        assert why("--max-cost 0.004")["summary"] == stopped["summary"] and len(server.requests) == asked
    assert sag_tui.runs()[0]["cost"] == run["cost"]
    assert stopped["summary"]["cost"] == pytest.approx((asked - 4) * 1010 / 1e6)


@pytest.mark.slow
def test_a_world_that_has_changed_is_skipped_with_a_warning(store):
    sag(RANDOM)
    with sqlite3.connect(store.path) as db:
        db.execute("UPDATE steps SET observation = 'other' WHERE episode = 0")
    found = why()
    assert found["episodes"][0]["rollouts"] == 0 and "Episode 0 was skipped" in found["warnings"][0]
    assert found["summary"]["rescued"]


@pytest.mark.parametrize(("flags", "cause"), [("--episode 0", "was won"), ("--episode 9", "does not exist")])
def test_an_episode_that_was_not_lost_is_refused(flags, cause):
    sag("eval --method expert --episodes 1 --task-type goto")
    assert cause in sag(f"why 1 {flags}", status=2).stderr
    assert why()["episodes"] == []


def test_the_forecast_comes_first_and_a_dry_run_plays_nothing():
    sag(RANDOM)
    result = sag("why 1 --rollouts 2 --dry-run")
    assert "At most 12 rollouts" in result.stderr and "in 0 rollouts" in result.stdout


def test_confident_mistakes_rank_by_rescue_and_then_by_loop(store):
    def mistake(actor, entropy):
        return step(actor, expert="up", entropy=entropy)

    add_run(
        store,
        [lost(mistake("left", 0.01)), lost(mistake("right", 0.1), step("right", "right")), lost(mistake("left", 0.2))],
    )
    store.add_rollout(1, Rollout(2, 0, "up", "expert", "success", 1, 0, 0), store.episode(1, 2))
    (run,) = sag_tui.report()["runs"]
    assert [one["episode"] for one in run["gate_quality"]["most_confident"]] == [2, 1, 0]
    assert [episode["repeats"] for episode in sag_tui.episodes()] == [0, 1, 0]


def test_the_repeats_of_an_earlier_format_are_counted_when_it_opens(tmp_path):
    old = tmp_path / "old.db"
    old.write_bytes((Path(__file__).parents[2] / "engine/store/formats/4.db").read_bytes())
    with sqlite3.connect(old) as db:
        db.execute("UPDATE steps SET observation = 'same', action = 'same' WHERE run = 1 AND episode = 0")
    db.close()
    episode = sag_tui.episodes(1, db=old)[0]
    assert episode["repeats"] == episode["steps"] - 1 > 0
