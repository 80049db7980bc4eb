import os
from pathlib import Path

import pytest

from engine.config.environment import open_environment
from engine.config.options import build_settings
from sag_tui.cli.inspector import _playable

from commands import objects, sag
from helpers import reference_model, run_with, worst_error
from inspecting import inspecting, live

pytestmark = pytest.mark.usefixtures("alfworld_installed")


@pytest.mark.slow
@pytest.mark.parametrize("env", ["alfworld", "webshop"])
def test_eval_never_substitutes_the_starter_split_and_never_calls_it_a_benchmark(env):
    assert "--split starter" in sag(f"eval --env {env} --method expert", status=2).stderr
    table = sag(f"eval --env {env} --split starter --method expert --episodes 6").stdout
    (run,) = objects(sag("runs --json"))[0]["runs"]
    assert (run["successes"], run["score"]) == (6, 100)
    assert "starter" in " ".join(run["caveats"])
    assert all(" ".join(caveat.split()) in " ".join(table.split()) for caveat in run["caveats"])
    assert "6/6*" in sag("runs").stdout


@pytest.mark.slow
@pytest.mark.parametrize("env", ["alfworld", "webshop"])
async def test_the_inspector_falls_back_to_it_and_says_so(env):
    settings, notice = _playable(build_settings({"env": env, "method": "expert"}))
    async with inspecting(lambda app: app.watch_live(settings, notice)) as person:
        await person.sees(f"No {env} data was found", "Next: ")
        await person.press("space")
        await person.until(lambda: "data was found" not in person.text())


@pytest.mark.slow
def test_alfworlds_starter_splits_have_every_type_and_share_no_game():
    tasks = [
        open_environment(build_settings({"env": "alfworld", "split": split})).tasks()
        for split in ("starter", "starter_train")
    ]
    assert [len({task.type for task in split}) for split in tasks] == [6, 6]
    assert not {task.id.partition("/")[2] for task in tasks[0]} & {task.id.partition("/")[2] for task in tasks[1]}


@pytest.mark.slow
async def test_the_actor_writes_distinct_queries_which_are_scored_like_any_action(store, tiny):
    (episode,), _ = await run_with(
        store, env="webshop", split="starter", model=tiny(), queries=3, gate="always", max_steps=2
    )
    search = episode.steps[0]
    queries = [action.text for action in search.scores]
    assert len(set(queries)) == 4 and queries[-1].startswith("search[body lotion")
    assert all(query.startswith("search[") and query.endswith("]") for query in queries)
    assert set(queries) < {action.text for action in search.critique.scores}
    assert worst_error(reference_model(tiny()), episode.steps) < 1e-3
    top = next(action for action in search.scores if action.text == search.actor_action)
    assert search.usage[0].tokens > len(search.prompt.tokens) + len(top.token_ids)


@pytest.mark.slow
async def test_the_shops_pages_and_reward_show_and_a_search_can_be_forked(store, tiny):
    async with inspecting(
        live(env="webshop", split="starter", model=tiny(), gate="always", critic="expert"), (160, 48)
    ) as person:
        await person.press("space", "space")
        await person.sees("Results, page 1", "[S")
        await person.press("r")
        parts = store.episode(1, 0).last_observation.world["reward_parts"]
        await person.sees("Success", *(name.replace("_", " ") for name in parts))
        await person.press("home", "right", "f")
        await person.sees("fork of run 1")


def test_doctor_names_each_problem_with_its_mend(alfworld_games, monkeypatch):
    def findings():
        return {check["name"]: check for check in objects(sag("doctor --json"))[0]["checks"]}

    before = findings()
    assert "alfworld-download" in before["alfworld data"]["fix"]
    assert before["database"]["ok"]
    assert not Path(os.environ["SAG_DB"]).exists()
    assert all(check["ok"] or check["fix"] for check in before.values())

    Path(os.environ["SAG_DB"]).write_text("my notes\n" * 50)
    monkeypatch.setenv("ALFWORLD_DATA", str(alfworld_games))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    after = findings()
    assert (after["alfworld data"]["detail"], after["database"]["ok"]) == ("134 tasks in valid_unseen", False)
    assert "sk-test" not in sag("doctor").output


@pytest.mark.slow
async def test_alfworlds_large_rooms_offer_more_places_and_can_be_won(store):
    places = []
    for split in ("starter_train", "starter_large_train"):
        episodes, _ = await run_with(store, env="alfworld", split=split, method="expert", episodes=4)
        assert {episode.ending for episode in episodes} == {"success"}
        places.append([len(episode.steps[0].observation.actions) for episode in episodes])
    assert max(places[0]) < min(places[1])
