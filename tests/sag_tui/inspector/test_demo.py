"""After a change to a starter, record the demo anew with `python -m scripts.record_demo`."""

import pytest

from engine.store.adapters import every_starter
from sag_tui.demo import RECORDINGS, demo_store
from sag_tui.inspector.app import Inspector

from inspecting import inspecting


@pytest.mark.slow
async def test_the_home_screen_leads_to_the_demo_which_leaves_no_trace(tmp_path):
    shipped = RECORDINGS.read_bytes()
    async with inspecting() as person:
        await person.sees("Start an episode", "Open a stored run", "See the demo")
        await person.press("down", "down", "enter", "down", "enter", "enter")
        await person.sees("entropy", "actor  ")
    assert (RECORDINGS.read_bytes(), list(tmp_path.iterdir())) == (shipped, [])


@pytest.mark.slow
async def test_two_keys_open_a_rescue_with_no_model(monkeypatch):
    loaded = []
    monkeypatch.setattr("sag_tui.inspector.loader.load_agent", lambda *given, **_: loaded.append(given))
    async with inspecting(Inspector.show_demo, size=(80, 24)) as person:
        await person.press("enter", "w")
        await person.sees("Original: ✗", "Rescue: ✓", "At step 3, go to shelf 1 wins")
    assert loaded == []


@pytest.mark.slow
@pytest.mark.parametrize(("below_the_top", "run"), [(0, 6), (1, 5), (2, 4), (3, 3), (4, 2), (5, 1)])
async def test_every_run_forks(smol, request, below_the_top, run):
    if below_the_top < 2:
        request.getfixturevalue("alfworld_installed")
    async with inspecting(Inspector.show_demo) as person:
        await person.press(*["down"] * below_the_top, "enter", "enter", "right", "f")
        await person.sees(f"fork of run {run}", "Step 1", "x Reject")


@pytest.mark.parametrize(("runs", "episode"), [(("grid-alone", "grid"), 0), (("house", "house-helped"), 1)])
def test_a_real_critic_saves_an_episode(runs, episode):
    with demo_store() as store:
        alone, helped = (store.episode(store.run(name).id, episode) for name in runs)
    critiques = [critique for step in helped.steps for critique in step.critiques]
    assert (alone.task, alone.ending, helped.ending) == (helped.task, "step_limit", "success")
    assert critiques and all(critique.rationale and not critique.simulated for critique in critiques)


def test_an_update_is_in_it():
    with demo_store() as store:
        (update,) = store.updates(store.run("learning").id)
    assert update.losses[-1] < update.losses[0]


def test_it_was_recorded_with_the_starters_that_ship():
    with demo_store() as store:
        kept = {row["weights"] for row in store.query("SELECT weights FROM starting_adapters")}
    assert kept <= {starter.weights for starter in every_starter()}
