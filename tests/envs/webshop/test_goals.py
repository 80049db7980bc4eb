import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from envs.errors import BadInputError
from envs.webshop import tasks
from envs.webshop.dataset import describe_dataset
from envs.webshop.nouns import APPROXIMATE, Tagger
from envs.webshop.prices import NO_CAP, listed_prices, price_cap, scored_price, with_cap, without_cap


def numbered(count):
    return [{"asin": f"P{number}", "category": ("beauty", "garden")[number % 2]} for number in range(count)]


def wish(shop, task_id):
    return without_cap(shop.reset(task_id).goal)


@pytest.mark.slow
def test_the_official_number_of_goals_falls_into_the_official_order_and_splits(open_shop, write_data):
    data = write_data(numbered(12_087))
    shop = open_shop(data=data)
    assert [wish(shop, task.id) for task in shop.tasks()[:5]] == [f"want P{n}" for n in (8655, 10304, 6940, 2750, 3667)]
    assert [task.type for task in shop.tasks()[:2]] == ["garden", "beauty"]
    listed = [open_shop(split, data=data).tasks() for split in ("test", "validation", "train")]
    assert [len(split) for split in listed] == [500, 1000, 10_587]
    assert len({wish(shop, task.id) for split in listed for task in split}) == 12_087
    assert open_shop(data=data, task_types=("beauty",)).tasks() == [task for task in listed[0] if task.type == "beauty"]


def test_a_huge_split_lists_only_its_start_unless_more_is_asked_for(open_shop, write_data, monkeypatch):
    monkeypatch.setattr(tasks, "MOST_LISTED", 20)
    data = write_data(numbered(1600))
    assert len(open_shop("train", data=data).tasks()) == 20
    assert len(open_shop("train", data=data, episodes=30).tasks()) == 30
    assert open_shop("train", data=data).task("train/99").id == "train/99"


def test_unusable_products_and_records_are_skipped(open_shop, write_data):
    products = [{"asin": "nan"}, {"asin": "ELEVENCHARS"}, {"asin": "A"}, {"asin": "A", "name": "Twin"}, {"asin": "B"}]
    record = {"instruction": "..mug..", "instruction_attributes": ["mug"], "instruction_options": []}
    human = {"nan": [record], "ELEVENCHARS": [record], "A": [record | {"instruction_attributes": []}, record]}
    shop = open_shop(data=write_data(products, human=human), episodes=1)
    assert (shop.dataset().facts["catalogue_size"], shop.dataset().facts["goal_count"]) == (2, 1)
    assert wish(shop, "test/0") == "mug"
    assert shop.step("search[twin]").text.startswith("No results")


def test_synthetic_goals_cover_every_combination_in_order_under_one_cap(open_shop, write_data):
    groups = {"Size": ["s", "m", "l"], "Color": ["red", "blue"]}
    options = {group: [{"value": value} for value in values] for group, values in groups.items()}
    products = [{"asin": "A"}, {"asin": "B"}, {"asin": "C", "customization_options": {"Size": []}}]
    entry = {"attributes": ["mug"], "instruction": "Find mugs", "instruction_attributes": ["mug"]}
    data = write_data([*products, {"asin": "D", "customization_options": options}], dict.fromkeys("BCD", entry))
    (data / "items_human_ins.json").unlink()
    shop = open_shop(data=data, goals="synthetic", episodes=7)
    in_file_order = sorted(shop.tasks(), key=lambda task: tasks.official_order(7)[int(task.id.split("/")[1])])
    goals = [shop.reset(task.id).goal for task in in_file_order]
    assert [without_cap(goal) for goal in goals] == [
        "Find mugs",
        *(f"Find mugs with color: {colour}, and size: {size}" for colour, size in product(["red", "blue"], "sml")),
    ]
    assert len({goal.rpartition("than")[2] for goal in goals[1:]}) == 1
    assert shop.dataset().facts["goal_kind"] == "synthetic"


@pytest.mark.parametrize(
    ("pricing", "prices"),
    [("", [100.0]), ("$1,299.00", [1299.0]), ("$16.88 - $19.99 $5", [16.88, 19.99]), ("ask us$", [100.0])],
)
def test_listed_prices(pricing, prices):
    assert listed_prices(pricing) == prices


def test_draws_spread_over_their_whole_range():
    prices = [scored_price(f"A{number}", [10.0, 20.0]) for number in range(200)]
    assert 10 <= min(prices) < 11 < 19 < max(prices) <= 20
    assert {price_cap(20.0, str(number)) for number in range(200)} == {40, 50, 60}
    assert (price_cap(975.0, "a"), price_cap(980.0, "a")) == (990, NO_CAP)
    assert with_cap("a mug", NO_CAP) == "a mug"


def test_an_id_fixes_its_task_in_another_process_with_another_seed_and_cache(open_shop, sample, tmp_path):
    script = """
import sys
from envs.protocol import EnvOptions
from envs.webshop.environment import WebShop
for split in ("test", "starter"):
    shop = WebShop(EnvOptions(split, data=sys.argv[1], seed=7))
    print(ascii([shop.reset(f"{split}/{number}").goal for number in range(100)]))
"""
    variables = os.environ | {"SAG_CACHE": str(tmp_path / "other"), "PYTHONHASHSEED": "1"}
    child = subprocess.run([sys.executable, "-c", script, sample], env=variables, capture_output=True, text=True)
    shops = {split: open_shop(split, data=sample) for split in ("test", "starter")}
    ours = [ascii([shop.reset(f"{split}/{number}").goal for number in range(100)]) for split, shop in shops.items()]
    assert (child.stdout.splitlines(), child.stderr) == (ours, "")


def test_a_shop_can_be_played_from_another_thread_and_closed_twice(open_shop, sample):
    shop = open_shop(data=sample, episodes=3)
    start = shop.reset(shop.tasks()[0].id)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(shop.step, start.actions[0]).result().world["page"] == "results"
    shop.close()
    shop.close()


@pytest.mark.parametrize(
    ("split", "episodes", "message"),
    [
        ("test", None, "13 human goals: 13 in the test split, where 500 are wanted. Ask for --episodes 13 or fewer"),
        ("test", 500, "where 500 are wanted.*get the full files"),
        ("validation", 1, "the validation split starts at goal 500. Use --split test"),
        ("train", None, "the train split starts at goal 1,500"),
    ],
)
def test_too_few_goals_are_refused(open_shop, write_data, split, episodes, message):
    with pytest.raises(BadInputError, match=message):
        open_shop(split, data=write_data(numbered(13), suffix="_1000"), episodes=episodes).tasks()


@pytest.mark.parametrize(
    ("task_id", "message"),
    [
        ("3", "The form is split/number, such as test/0"),
        ("test/-1", "not a WebShop task id"),
        ("test/13", "from test/0 to test/12"),
        ("train/0", "starts at goal 1,500"),
        ("starter/0", "Use --split starter"),
    ],
)
def test_a_wrong_id_is_refused(open_shop, write_data, task_id, message):
    with pytest.raises(BadInputError, match=message):
        open_shop(data=write_data(numbered(13))).task(task_id)


@pytest.mark.parametrize("options", [{"split": "tset"}, {"goals": "humane"}, {"task_types": ("beuty",)}])
def test_a_misspelled_option_is_refused(open_shop, options):
    with pytest.raises(BadInputError, match="Did you mean"):
        open_shop(**{"split": "starter", **options})


def test_the_dataset_says_why_scores_are_not_the_benchmarks(open_shop, sample):
    dataset = open_shop(data=sample).dataset()
    facts = {"catalogue_size": 874, "goal_kind": "human", "goal_count": 100, "price_seed": 0, "tagger": "approximate"}
    assert dataset.facts == facts
    (partial,) = dataset.caveats
    assert "not the full official one" in partial
    assert "starter set" in open_shop("starter").dataset().caveats[0]
    exact = Tagger("en_core_web_sm 3.8.0", APPROXIMATE.nouns)
    assert describe_dataset(1_181_000, "human", 12_087, exact).caveats == ()
    assert len(describe_dataset(1_181_000, "human", 100, exact).caveats) == 1
    assert len(describe_dataset(1_181_000, "synthetic", 9_000_000, exact).caveats) == 1
