from contextlib import suppress
from importlib.util import find_spec

import pytest
from typer.testing import CliRunner

from envs.errors import BadInputError
from envs.webshop import environment, nouns
from envs.webshop.goals import Goal
from envs.webshop.nouns import MISSING, MODEL, find_tagger
from envs.webshop.products import Product
from envs.webshop.reward import score_purchase, similarity
from sag_tui.cli import app

from commands import objects, sag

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
        tagged = {case["goal"]["name"]: case["goal_nouns"], case["product"]["name"]: case["product_nouns"]}
        reward = score_case(case, tagged.__getitem__)
        assert reward.value == case["reward"], case["id"]
        assert reward.parts == {ours: case["parts"][its] for ours, its in PART_NAMES.items() if its in case["parts"]}


@pytest.fixture
def no_tagger(monkeypatch):
    monkeypatch.setattr(nouns, "find_spec", lambda name: None)
    for module in (environment, nouns):
        monkeypatch.setattr(module, "find_tagger", find_tagger)


def test_without_the_tagger_a_reward_is_exact_or_refused(cases):
    scored = 0
    for case in cases:
        with suppress(BadInputError):
            assert score_case(case, MISSING.nouns).value == case["reward"]
            scored += 1
    assert 0 < scored < len(cases)


def test_without_the_tagger_real_data_is_refused_before_a_run_is_made(no_tagger, write_data, store):
    shop = (
        "eval --json --episodes 2 --env webshop --data",
        write_data([{"asin": "A1"}, {"asin": "B2", "name": "Mug Cup"}]),
    )
    assert "spacy download en_core_web_sm" in sag(*shop, "--method", "random", status=2).stderr
    assert store.runs() == []
    assert objects(sag(*shop, "--method", "expert"))[0]["successes"] == 2
    (starter,) = objects(sag("eval --json --episodes 2 --env webshop --split starter --method random"))
    assert (starter["episodes"], len(starter["caveats"])) == (2, 1)


def test_without_the_tagger_a_wrong_purchase_by_hand_is_refused(no_tagger, write_data):
    data = write_data([{"asin": "A1"}, {"asin": "B2", "name": "Mug Cup"}])
    actions = "search[cup]\nclick[b2]\nclick[buy now]\n"
    played = [CliRunner().invoke(app, f"play --env webshop --data {data} --task test/{n}", actions) for n in (0, 1)]
    (refused,) = [one for one in played if one.exit_code]
    assert refused.exit_code == 2 and "spacy download" in refused.stderr


def test_the_installed_tagger_is_used_and_spacys_gives_the_reference_nouns(cases):
    tagger = find_tagger()
    if not (find_spec("spacy") and find_spec(MODEL)):
        assert tagger is MISSING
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
