"""The inspector, while another process deletes what it shows."""

import pytest

from commands import sag
from inspecting import inspecting

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def two_runs(monkeypatch):
    # The list must still show a run after it is gone.
    monkeypatch.setattr("sag_tui.inspector.screens.runs.POLL_SECONDS", 1000)
    for name in ("kept", "doomed"):
        sag(f"eval --method expert --episodes 1 --task-type goto --name {name}")


@pytest.mark.parametrize(
    ("before", "shown", "after"),
    [([], "doomed", ["enter"]), (["d", "down"], "Now press d", ["d"]), (["slash", "g", "o"], " hits", ["enter"])],
    ids=["open", "diff", "search"],
)
async def test_a_run_that_went_since_it_was_listed_brings_a_message(before, shown, after):
    async with inspecting(lambda app: app.browse()) as person:
        await person.sees("doomed")
        await person.press(*before)
        await person.sees(shown)
        await person.until(lambda: person.app.screen._table.rows)
        sag("runs delete doomed --yes")
        await person.press(*after)
        await person.sees("There is no run '2'")


async def test_a_run_cannot_be_deleted_while_it_is_open(store):
    async with inspecting(lambda app: app.browse("doomed", 0)) as person:
        await person.sees("Task: ")
        assert "being read" in sag("runs delete doomed --yes", status=2).stderr
        await person.press("escape", "escape")
        await person.sees("Runs in")
        await person.until(lambda: not list(store.path.parent.glob(".*")))
        sag("runs delete doomed --yes")


async def test_an_unfinished_episode_that_begins_again_stays_on_the_screen(store):
    played = store.episode(2, 0)
    store.reopen_episode(2, 0)
    async with inspecting(lambda app: app.browse("doomed", 0, len(played.steps) - 1)) as person:
        await person.sees("Task: ")
        store.forget_episodes(store.run(2), [0])
        await person.until(lambda: person.app.screen._seen == person.app.store.change_counter())
        store.add_episode(2, played.task, played.steps[0].observation, 0)
        await person.until(lambda: not person.app.screen.moment.steps)
        assert person.app.screen.moment.index == 0
