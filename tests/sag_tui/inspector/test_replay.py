import asyncio

import pytest

from engine.core.events import Acted, Driver
from sag_tui.inspector.moment import Thresholds
from sag_tui.inspector.widgets.table import Table

from helpers import ALWAYS_RIGHT, run_with
from inspecting import inspecting

pytestmark = pytest.mark.slow


def replaying(app):
    app.browse("last")


async def test_episodes_sort_search_and_filter(store):
    episodes, _ = await run_with(store, method="expert", episodes=12, max_steps=8)
    async with inspecting(lambda app: app.browse()) as person:
        await person.press("enter")
        table = person.app.screen.query_one(Table)

        def shown():
            return [row.number for row in table.rows]

        await person.press("o")
        assert shown() == [episode.number for episode in episodes if episode.ending == "success"] != list(range(12))
        await person.press("o", "o", "t")
        first_type = min(episode.task.type for episode in episodes)
        assert shown() == [episode.number for episode in episodes if episode.task.type == first_type]
        await person.press("escape", "enter", "slash")
        table = person.app.screen.query_one(Table)
        await person.type("door")
        assert shown() == [episode.number for episode in episodes if "door" in episode.goal] != []
        await person.press("escape", "s", "s", "s", "s", "S")
        assert [row.steps for row in table.rows] == sorted((len(episode.steps) for episode in episodes), reverse=True)
        await person.pilot.click(table, offset=(10, 3))
        await person.sees(f"Task: {table.rows[1].goal}")


async def test_n_moves_through_the_list_as_it_is_filtered_and_sorted(store):
    episodes, _ = await run_with(store, method="expert", episodes=8, max_steps=8)
    won = [episode.number for episode in reversed(episodes) if episode.ending == "success"]
    assert 1 < len(won) <= won[0] - won[-1]
    async with inspecting(replaying) as person:
        await person.press("o", "S", "enter")
        for number in won:
            await person.sees(f"episode {number}")
            await person.press("n")
        await person.sees("the list's last episode")
        await person.press("N")
        await person.sees(f"episode {won[-2]}")


async def test_a_runs_page_plots_its_updates_and_filters_by_critic_use(store, tiny):
    await run_with(store, model=tiny(), **ALWAYS_RIGHT | {"episodes": 4, "sft_every": 2, "sft_steps": 1})
    async with inspecting(replaying) as person:
        await person.sees("success 0-1", "critic calls", "ambiguity", "───────▲───────▲", "4 of 4 won")
        await person.press("c")
        await person.sees("Episodes: 4 of 4 · critic asked")
        await person.press("escape")
        await person.sees("Runs in", "4/4")


async def test_scrubbing_by_key_critic_call_and_mouse(store, tiny):
    flags = {"gate": "always", "cooldown": 2, "critic": "expert", "max_steps": 8, "task_type": "unlock", "episodes": 2}
    await run_with(store, model=tiny(), **flags)
    async with inspecting(replaying) as person:
        await person.press("enter")
        for key, place in [("c", "Step 3"), ("c", "Step 6"), ("left", "Step 5"), ("C", "Step 3"), ("end", "End ·")]:
            await person.press(key)
            await person.sees(place)
        await person.pilot.click("TimelinePanel", offset=(2 + 3 * 4, 2))
        await person.sees("Step 4")
        await person.press("n")
        await person.sees("episode 1", "Step 0")


@pytest.mark.parametrize("rule", ["sag", "entropy", "margin", "always"])
async def test_moving_the_thresholds_shows_a_call_rate(store, tiny, rule):
    flags = {"gate": rule, "length_norm": True, "critic": "expert", "tau": 0.85, "delta": 0.2, "task": "test/unlock/1"}
    (episode,), _ = await run_with(store, model=tiny(), **flags)
    would = [Thresholds(0.9, 0.3).applied_to(step.gate).open for step in episode.steps]
    assert set(would) == {True, False}
    async with inspecting(replaying) as person:
        await person.press("enter", "right_square_bracket", "right_curly_bracket")
        await person.sees(f"τ 0.90 δ 0.30: call rate {sum(would) / len(would):.0%}", "Not a success rate")
        marks = person.text().splitlines()[-4].strip("│ ✓✗").split()
        assert [mark == "?" for mark in marks] == would


async def test_following_a_run_that_is_being_written(store):
    steps_allowed = asyncio.Semaphore(0)

    class Slow(Driver):
        async def notice(self, event):
            if isinstance(event, Acted):
                await steps_allowed.acquire()

    writer = asyncio.create_task(run_with(store, Slow(), method="random", episodes=2, max_steps=3, task_type="unlock"))
    while not (store.runs() and store.episodes(1)):
        await asyncio.sleep(0.01)
    async with inspecting(replaying) as person:
        await person.press("F")
        await person.sees("Following", "episode 0", "Step 0")
        for _ in range(6):
            steps_allowed.release()
        await writer
        await person.sees("episode 1", "Step 2")


async def test_under_a_budget_tau_moves_from_the_episodes_own(store, tiny):
    # The first episode of a budget has a tau of 2, and the settings have 0.3.
    await run_with(store, model=tiny(), critic="expert", critic_budget=0.2, max_steps=2)
    async with inspecting(replaying) as person:
        await person.press("enter", "left_square_bracket")
        await person.sees("τ 1.95 δ 1.00: call rate")
