from random import Random
from statistics import mean

import pytest

from envs.demonstrations import save_demonstrations
from envs.registry import BENCHMARKS
from envs.webshop.briefing import DEMONSTRATIONS_FILE
from envs.webshop.record import record_all
from envs.webshop.tasks import DEMONSTRATION_IDS, TASK_TYPES

MAX_STEPS = BENCHMARKS["webshop"].max_steps


def follow_advice(shop, observation):
    """The last observation, and the actions that led to it."""
    actions = []
    while not observation.done and len(actions) < MAX_STEPS:
        advice = shop.advice()
        assert advice == shop.advice()
        assert advice.action in observation.actions or (observation.blank and advice.action.startswith("search["))
        assert len(advice.reason.splitlines()) == 1
        actions.append(advice.action)
        observation = shop.step(advice.action)
    return observation, actions


@pytest.mark.slow
@pytest.mark.parametrize(("split", "count"), [("starter", 100), ("starter_train", 198), ("starter_hard_train", 480)])
def test_the_expert_wins_every_starter_task_searching_from_the_instruction_first(open_shop, split, count):
    shop, steps = open_shop(split), []
    for task in shop.tasks():
        start = shop.reset(task.id)
        end, actions = follow_advice(shop, start)
        assert end.success, task
        assert actions[0] == start.actions[0]
        steps.append(len(actions))
    print(f"{mean(steps):.1f} steps on average, {max(steps)} at most")
    assert len(steps) == count
    assert {task.type for task in shop.tasks()} == set(TASK_TYPES)


def test_the_expert_leaves_no_group_of_options_unchosen(open_shop):
    shop, unasked = open_shop("starter_train"), 0
    for task in shop.tasks()[:30]:
        observation = shop.reset(task.id)
        while (advice := shop.advice()).action != "click[buy now]":
            unasked += advice.reason.startswith("Any ")
            observation = shop.step(advice.action)
        assert all("(chosen)" in group for group in observation.text.splitlines()[1:-1])
        assert shop.step(advice.action).success
    assert unasked


@pytest.mark.slow
def test_the_expert_recovers_from_any_page(open_shop):
    shop, dice, pages = open_shop("starter"), Random(0), set()
    for task in shop.tasks() * 2:
        observation = shop.reset(task.id)
        for _ in range(dice.randrange(12)):
            harmless = [action for action in observation.actions if action != "click[buy now]"]
            observation = shop.step(dice.choice([*harmless, "search[black]"]))
        pages.add(observation.world["page"])
        assert follow_advice(shop, observation)[0].success, task
    assert pages == {"start", "results", "product", "description", "features", "reviews"}


def test_the_expert_scores_high_on_the_sample_catalogue(open_shop, sample):
    shop = open_shop(data=sample, episodes=100)
    plays = [follow_advice(shop, shop.reset(task.id)) for task in shop.tasks()]
    score, wins = 100 * mean(end.reward for end, _ in plays), sum(end.success for end, _ in plays)
    print(f"score {score:.1f}, {wins} wins, {mean(len(actions) for _, actions in plays):.1f} steps on average")
    assert all(end.done for end, _ in plays)
    assert wins >= 95


def test_the_expert_turns_to_the_title_when_the_instruction_finds_nothing(open_shop, write_data):
    shop = open_shop(data=write_data([{"asin": "Z9"}]))
    end, actions = follow_advice(shop, shop.reset("test/0"))
    assert actions == ["search[want z9]", "click[back to search]", "search[plain mug]", "click[z9]", "click[buy now]"]
    assert end.success


def test_the_expert_settles_for_the_best_lookalike_when_no_search_lists_the_product(open_shop, write_data):
    twins = [{"asin": f"A{number:02}", "pricing": "$5" if number == 23 else "$500"} for number in range(60)]
    wish = {"instruction": "a mug", "instruction_attributes": ["plain"], "instruction_options": []}
    shop = open_shop(data=write_data([*twins, {"asin": "Z"}], human={"Z": [wish]}))
    end, actions = follow_advice(shop, shop.reset("test/0"))
    assert actions[-2] == "click[a23]"
    assert end.success


def test_the_starter_splits_and_the_demonstrations_share_no_goal(open_shop):
    shop = open_shop("starter")
    ids = [task.id for split in ("starter", "starter_train") for task in open_shop(split).tasks()]
    ids += DEMONSTRATION_IDS
    assert len({shop.reset(task_id).goal.partition(", and price")[0] for task_id in ids}) == len(ids) == 300
    assert shop.dataset().facts["catalogue_size"] == 360


def test_the_two_demonstrations_replay_to_a_win(open_shop):
    shop = open_shop("starter_train")
    shop.reset("starter_train/0")
    demonstrations = shop.briefing().demonstrations
    assert len(demonstrations) == 2
    for demonstration, task_id in zip(demonstrations, DEMONSTRATION_IDS, strict=True):
        observation = shop.reset(task_id)
        assert observation.goal == demonstration.goal
        for turn in demonstration.turns:
            assert observation.text == turn.observation
            observation = shop.step(turn.action)
        assert observation.success


def test_the_shipped_file_is_what_the_command_writes(tmp_path):
    save_demonstrations(tmp_path / "fresh.json", record_all())
    assert (tmp_path / "fresh.json").read_text() == DEMONSTRATIONS_FILE.read_text()
