import json
from types import SimpleNamespace

import pytest

from envs.errors import RunError
from envs.webshop.browser import Browser, Page
from envs.webshop.goals import Goal
from envs.webshop.nouns import approximate_nouns
from envs.webshop.original_text import rich_text, simple_text
from envs.webshop.reward import score_purchase

BUTTONS = ("back to search", "< prev", "next >")
MARKING_FAULT = '20"x20"'


def in_recorded_order(catalogue, steps):
    """Shelves whose results are ours, with the products that the recording shows moved to their recorded places."""
    shown = {}
    for step in steps:
        if (step["action"] or "").startswith("search["):
            pages = shown.setdefault(step["action"][len("search[") : -1].lower(), {})
        if "next >" in step["clickables"]:
            pages.update(dict.fromkeys(label.upper() for label in step["clickables"] if label not in BUTTONS))

    def search(query):
        ours = catalogue.search(query)
        return list(dict.fromkeys([*shown[query], *ours]))[: len(ours)]

    return SimpleNamespace(search=search, product=catalogue.product)


def test_pages_match_the_reference_but_for_its_marking_fault(sample_catalogue, reference):
    episodes, faults = reference("webshop_pages.jsonl"), []
    for number, episode in enumerate(episodes, start=1):
        browser, record = Browser(in_recorded_order(sample_catalogue, episode["steps"])), episode["goal"]
        instruction = record["instruction_text"]
        for step in episode["steps"][:-1]:
            browser.act(step["action"] or "")
            assert browser.labels == step["clickables"]
            assert (browser.page is Page.START) == step["has_search_bar"]
            assert simple_text(browser, instruction, 0) == step["simple"]
            rich = rich_text(browser, instruction, 0)
            if rich != step["rich"]:
                faults.append(number)
                rich = rich.replace(f"You have clicked {MARKING_FAULT}.\n", "").replace(
                    f"[clicked button] {MARKING_FAULT} [clicked button_]", f"[button] {MARKING_FAULT} [button_]"
                )
            assert rich == step["rich"]

        purchase = episode["steps"][-1]
        browser.act(purchase["action"])
        target = sample_catalogue.product(record["asin"])
        goal = Goal(target, instruction, record["attributes"], record["goal_options"], record["price_upper"])
        reward = score_purchase(goal, browser.product, browser.choices.values(), approximate_nouns).value
        assert (browser.page, browser.labels, reward) == (Page.DONE, [], purchase["reward"])
        thanks, score = simple_text(browser, instruction, reward).split(" [SEP] ", 1)
        assert purchase["simple"].startswith(thanks)
        assert f"{score} [SEP]" in purchase["simple"]
    assert (len(episodes), faults) == (12, [11, 11])


@pytest.fixture
def shop(open_shop, write_data):
    """A shop with one goal, at its start page. Twelve mugs match a search, and M00 has options."""
    values = {"Color": ["Red/Blue", "big [new]"], "Lid": ["big [new]", "Reviews"], "Size": range(40)}
    groups = {group: [{"value": str(value)} for value in values[group]] for group in values} | {"Style": None}
    mugs = [{"asin": f"M{number:02}"} for number in range(1, 12)]
    first = {"asin": "M00", "name": "Mug Mug Mug Cup", "customization_options": groups}
    first |= {"full_description": "mug " * 900, "small_description": ["Holds tea", ""]}
    wish = {"instruction": "I need a [tall] mug.", "instruction_attributes": ["tea"], "instruction_options": ["39"]}
    shop = open_shop(data=write_data([first, *mugs], human={"M00": [wish]}), episodes=1)
    shop.reset("test/0")
    return shop


def play(shop, *actions):
    return [shop.step(action) for action in actions][-1]


def test_the_start_page_has_a_blank_and_one_search_made_from_the_instruction(shop):
    start = shop.reset("test/0")
    assert start.goal.startswith("I need a [tall] mug, and price lower than ")
    assert (start.blank, start.actions) == (("search[", "]"), ("search[tall mug]",))
    assert shop.step(start.actions[0]).blank is None


def test_every_offered_action_changes_the_page_and_is_shown_on_it(shop):
    routes = [["search[mug]"], ["search[mug]", "click[next >]"], ["search[mug]", "click[M00]", "click[red | blue]"]]
    for route in [*routes, [*routes[-1], "click[features]"], ["search[zzz]"]]:
        shop.reset("test/0")
        before = play(shop, *route)
        assert len(set(before.actions)) == len(before.actions) > 0
        for action in before.actions:
            assert action.removeprefix("click") in before.text
            shop.reset("test/0")
            after = play(shop, *route, action)
            assert after.text != before.text
            assert not after.text.startswith(("Nothing happens", "No more results"))


@pytest.mark.parametrize(
    "action", ["", "hello", "Click[m00]", "click[]", "search[]", "click[search]", "click[buy now]"]
)
def test_other_text_leaves_the_page_as_it_is(shop, action):
    before, after = shop.step("search[mug]"), shop.step(action)
    assert after.text == f"Nothing happens.\n{before.text}"
    assert (after.actions, after.world, after.done) == (before.actions, before.world, False)


def test_choices_are_visible_and_outlast_a_sub_page_but_not_the_results(shop):
    assert "[39] (chosen)" in play(shop, "search[mug]", "click[m00]", "click[3]", "click[39]").text
    assert play(shop, "click[description]", "click[< prev]").text.count("(chosen)") == 1
    assert "[m00] (visited)" in shop.step("click[< prev]").text
    assert "(chosen)" not in shop.step("click[m00]").text
    assert "(visited)" not in play(shop, "click[back to search]", "search[mug]").text


def test_a_shared_value_sets_the_later_group_and_a_button_outranks_a_value(shop):
    text = play(shop, "search[mug]", "click[m00]", "click[big [new]]").text
    assert "color: [red | blue] [big [new]]\nlid: [big [new]] (chosen)" in text
    assert shop.step("click[reviews]").world["page"] == "reviews"


def test_the_panel_cuts_long_texts_and_groups_but_keeps_the_choice(shop):
    world = play(shop, "search[mug]", "click[m00]", "click[39]").world
    assert json.loads(json.dumps(world)) == world
    assert (world["kind"], world["page"]) == ("shop", "product")
    assert world["lines"][0] == [["title", "Mug Mug Mug Cup"], ["price", "$5.0"]]
    assert world["lines"][3][-3:] == [["option", "11"], ["chosen", "39"], ["text", "and 27 more"]]
    [[_, description]] = shop.step("click[description]").world["lines"][1]
    assert description.endswith("mug...")
    assert len(description) <= 500


@pytest.mark.parametrize(("choice", "reward", "options"), [("39", 1, 1), ("7", 2 / 3, 0)])
def test_buying_ends_the_episode_and_only_a_full_reward_is_a_success(shop, choice, reward, options):
    done = play(shop, "search[mug]", "click[m00]", f"click[{choice}]", "click[Buy Now]")
    assert (done.done, done.reward, done.success, done.actions) == (True, reward, reward == 1, ())
    assert done.world["reward_parts"] == {"type": 1, "attributes": 1, "options": options, "price": 1}
    assert shop.original_text(rich=False).endswith(f"[SEP] {float(reward)}")
    assert shop.advice() is None
    with pytest.raises(RunError, match="episode is over"):
        shop.step("click[< prev]")
