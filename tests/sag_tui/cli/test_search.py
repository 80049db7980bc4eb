import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import sag_tui
from engine.core.records import Critique, Note

from commands import objects, sag
from helpers import run_with

FORMAT_4 = Path(__file__).parents[2] / "engine/store/formats/4.db"
AWKWARD = ['say "hi"', "it's", "100%", "a_b", "a OR b", "[x] (y) {z}", "back\\slash", "NEAR(a*)", "ÉCOLE木", "x"]


def places(text, *more):
    (found,) = objects(sag("search --json", *more, "--", text))
    return [(hit["run"], hit["episode"], hit["step"], hit["field"]) for hit in found["hits"]]


async def stored_with(store, changes, last="The end."):
    """A new run of one episode, whose steps have these changes in turn."""
    (episode,), _ = await run_with(store, method="random", max_steps=len(changes), task="test/putnext/1")
    source = store.run(episode.run)
    run = store.add_run(source.settings, source.provenance, [episode.task])
    copy = store.add_episode(run.id, episode.task, replace(episode.steps[0].observation, goal="Fetch the aardvark"), 0)
    for step, change in zip(episode.steps, changes, strict=True):
        store.add_step(copy, replace(step, **change), replace(step.observation, text=last), "step_limit")
    return run.id


async def test_every_kind_of_text_is_found_at_its_step(store):
    changes = [
        {"thought": "An Aardvark?"},
        {"observation": sag_tui.Observation("", "You see\nan aardvark.", ("look",))},
        {"action": "pet aardvark", "critiques": [Critique("look", "AARDVARKS bite")]},
        {"deliberation": [Note("vote", "for the aardvark")]},
    ]
    run = await stored_with(store, changes, last="The aardvark left.")
    sag(f"note {run} --episode 0 --step 1", "Why an aardvark?")
    steps = [(0, "goal"), (0, "thought"), (1, "observation"), (1, "note"), (2, "action"), (2, "rationale")]
    assert places("aardvark") == [(run, 0, *at) for at in [*steps, (3, "deliberation"), (3, "next_observation")]]
    assert sag_tui.search("aardvark") == objects(sag("search aardvark --json"))[0]
    assert "step 1, observation: You see an aardvark." in sag("search an aardvark").stdout


async def test_what_a_query_language_would_obey_is_plain_text(store):
    run = await stored_with(store, [{"thought": f"<{text}>"} for text in [*AWKWARD, "100 a b aXb hi ECOLE"]])
    for step, text in enumerate(AWKWARD):
        assert places(f"<{text.swapcase()}>") == [(run, 0, step, "thought")]
    assert [len(places(text)) for text in ("%", "_", "a OR", "école", '"', "'", "\\", "*")] == [1] * 8


async def test_text_after_a_nul_is_found_in_every_place(store):
    text = "\x7fELF\0\0 marmalade"
    changes = [{"thought": text}, {"observation": sag_tui.Observation("", text, ("look",))}, {"thought": "\0 jam"}]
    run = await stored_with(store, changes, last=f"\ud800{text}")
    sag_tui.note(run, text, episode=0, step=1)
    expected = [(0, "thought"), (1, "observation"), (1, "note"), (2, "next_observation")]
    assert places("Marmalade") == places("\0 marm") == [(run, 0, *at) for at in expected]


async def test_the_latest_run_comes_first_and_a_limit_says_that_there_are_more(store):
    first, second = [await stored_with(store, [{}]) for _ in range(2)]
    assert [run for run, *_ in places("aardvark")] == [second, first]
    assert [run for run, *_ in places("aardvark", "--run", first)] == [first]
    assert [sag_tui.search("aardvark", limit=limit)["more"] for limit in (1, 2)] == [True, False]


def test_a_released_format_is_searched_whole(tmp_path):
    db = shutil.copy(FORMAT_4, tmp_path / "old.db")
    steps = [step for run in sag_tui.runs(db=db) for step in sag_tui.steps(run["run"], db=db)]
    for field in ("observation", "action"):
        expected = {(step["run"], step["episode"], step["step"]) for step in steps if "r" in step[field].lower()}
        assert {place[:3] for place in places("R", "--db", db) if place[3] == field} == expected != set()


@pytest.mark.parametrize("text", [" ", "a" * 1001])
def test_a_search_for_nothing_or_for_too_much_is_refused(store, text):
    assert "1 to 1,000 characters" in sag("search", text, status=2).stderr
