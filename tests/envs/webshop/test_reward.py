from importlib.util import find_spec

import pytest

from envs.webshop.goals import Goal
from envs.webshop.nouns import APPROXIMATE, MODEL, find_tagger
from envs.webshop.products import Product
from envs.webshop.reward import score_purchase, similarity

PART_NAMES = {"type": "r_type", "attributes": "r_att", "options": "r_option", "price": "r_price"}


def product_of(record, price):
    return Product(
        asin=record["asin"],
        title=record["name"],
        description=record.get("description", ""),
        bullets=record.get("bullet_points", []),
        department="",
        query=record["query"],
        category_path=record["product_category"],
        prices=[price],
        options={},
        attributes=record["attributes"],
    )


def score_case(case, nouns):
    record = case["goal"]
    goal = Goal(product_of(record, 0), "", record["attributes"], record["goal_options"], record["price_upper"])
    return score_purchase(goal, product_of(case["product"], case["price"]), case["options"].values(), nouns)


@pytest.fixture
def cases(reference):
    cases = reference("webshop_rewards.jsonl")
    assert len(cases) == 200
    return cases


def test_every_reference_reward_and_its_parts_match_exactly(cases):
    for case in cases:
        nouns = {case["goal"]["name"]: case["goal_nouns"], case["product"]["name"]: case["product_nouns"]}
        reward = score_case(case, nouns.__getitem__)
        assert reward.value == case["reward"], case["id"]
        assert reward.parts == {ours: case["parts"][its] for ours, its in PART_NAMES.items() if its in case["parts"]}


def test_the_approximate_tagger_gives_most_reference_rewards(cases):
    matches = sum(score_case(case, APPROXIMATE.nouns).value == case["reward"] for case in cases)
    print(f"{matches} of 200")
    assert matches >= 175


def test_the_installed_tagger_is_used_and_spacys_gives_the_reference_nouns(cases):
    tagger = find_tagger()
    if not (find_spec("spacy") and find_spec(MODEL)):
        assert tagger is APPROXIMATE
        return
    assert tagger.name.startswith(MODEL)
    for case in cases:
        assert tagger.nouns(case["product"]["name"]) == case["product_nouns"]
        assert score_case(case, tagger.nouns).value == case["reward"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("large", "x-large", 100),
        ("machine wash", "machine washable", 86),
        ("3 feet", "3ft", 67),
        ("café", "caf", 100),
        ("--", "--", 0),
    ],
)
def test_similarity(first, second, expected):
    assert similarity(first, second) == expected
