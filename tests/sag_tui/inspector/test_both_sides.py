"""A step that the critic scored shows how sure each side was."""

import re
from math import log

import pytest

from engine.core.records import Critique, ScoredAction

from commands import sag
from inspecting import inspecting
from made_up import add_run, step, won


def scored(**probs):
    return [ScoredAction(text, (1,), (text,), (log(prob),), log(prob), prob) for text, prob in probs.items()]


@pytest.fixture
def run(store):
    critique = Critique("right", "The door is there.", scores=tuple(scored(left=0.12, right=0.87, up=0.01)))
    overruled = step(critic="right") | {"scores": scored(left=0.54, right=0.43, up=0.03), "critiques": [critique]}
    return add_run(store, [won(overruled | {"chosen_by": "critic"})])


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_the_inspector_draws_both_distributions(run, size):
    async with inspecting(lambda app: app.browse(str(run), 0, 0), size) as person:
        await person.sees("Overruled: right", "87% sure", "scored with no thought")
        assert re.search(r"left .* 54(\.0)?% .* 12(\.0)?%", person.text())
        assert re.search(r"right .* 43(\.0)?% .* 87(\.0)?%", person.text())


@pytest.mark.parametrize("suffix", ["md", "html"])
def test_the_page_draws_both_distributions(run, tmp_path, suffix):
    sag(f"export {run} --episode 0 --output {tmp_path}/page.{suffix}")
    assert re.search(
        r"left.*54\.0%.*12\.0%.*right.*43\.0%.*87\.0%", (tmp_path / f"page.{suffix}").read_text(), re.DOTALL
    )


async def test_it_says_why_a_critic_passed_over_its_likeliest_action(store):
    critique = Critique("right", "The door is there.", scores=tuple(scored(left=0.98, right=0.02)))
    barred = step(critic="right") | {"scores": scored(left=0.9, right=0.1), "critiques": [critique]}
    run = add_run(store, [won(barred | {"chosen_by": "critic"})])
    async with inspecting(lambda app: app.browse(str(run), 0, 0), (200, 50)) as person:
        await person.sees("Overruled: right (it may not repeat left)")
