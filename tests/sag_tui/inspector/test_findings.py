"""Why, diff, notes, search and saving a page, by their keys."""

import pytest

import sag_tui

from inspecting import inspecting, live

SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=["80x24", "160x48"])


@pytest.fixture
def corridor():
    for method in ("random", "expert"):
        sag_tui.evaluate(env="planted:Corridor", method=method, episodes=6, name=method)
    return next(episode["episode"] for episode in sag_tui.episodes("random") if not episode["success"])


@pytest.mark.slow
@SIZES
async def test_one_key_on_a_run_finds_a_rescue_and_opens_it_beside_its_episode(corridor, size):
    async with inspecting(lambda app: app.browse("random"), size) as person:
        await person.press("w")
        await person.sees("Original: ✗", "Rescue: ✓")
        rescue = sag_tui.why("random", episode=corridor)["episodes"][0]["rescue"]
        await person.sees(f"At step {rescue['step']}, {rescue['action']} wins.")
        await person.press("escape", "enter")
        await person.sees(f"episode {corridor}", "★")


@pytest.mark.slow
async def test_a_rescue_forks_at_its_step_and_its_action_is_offered_first(corridor, store):
    async with inspecting(lambda app: app.browse("random")) as person:
        await person.press("w")
        await person.sees("Rescue: ✓")
        for _ in range(2):
            await person.press("f")
            await person.sees("fork of run 1", "★ wins")
            await person.press("a")
            await person.sees("the first wins")
            await person.press("enter", "r", "escape")
    rescue = store.rescues(1)[corridor]
    for fork in store.episode(3, corridor), store.episode(4, corridor):
        assert (fork.steps[rescue.step].action, fork.ending) == (rescue.action, "success")


@pytest.mark.slow
async def test_the_same_key_then_goes_on_to_the_next_lost_episode(corridor, store):
    lost = [episode["episode"] for episode in sag_tui.episodes("random") if not episode["success"]]
    async with inspecting(lambda app: app.browse("random")) as person:
        for _ in range(2):
            await person.press("w")
            await person.sees("Rescue: ✓")
            await person.press("escape")
    assert sorted(store.rescues(1)) == lost[:2]


@pytest.mark.slow
async def test_an_episode_that_does_not_repeat_gets_no_rescue(monkeypatch):
    sag_tui.evaluate(env="fickle:Fickle", method="random", episodes=6, name="fickle")
    monkeypatch.setenv("FICKLE", "easy")
    async with inspecting(lambda app: app.browse("fickle")) as person:
        await person.press("w")
        await person.sees("This episode does not repeat, so nothing is claimed.")
        monkeypatch.delenv("FICKLE")
        await person.press("enter")
        await person.sees("Rescue: ✓")


@pytest.mark.slow
@SIZES
async def test_two_runs_open_side_by_side_where_they_part(corridor, size):
    first = sag_tui.diff("random", "expert")["tasks"][0]
    async with inspecting(lambda app: app.compare_runs("random", "expert"), size) as person:
        await person.sees("method", "flipped")
        await person.press("enter")
        await person.sees("random: ✗", "expert: ✓", f"They part at step {first['first_difference']}.")


@pytest.mark.slow
async def test_a_note_is_written_found_and_removed(corridor):
    async with inspecting(lambda app: app.browse("random", 2, 3)) as person:
        await person.press("m")
        await person.type("[b]odd")
        await person.sees("note   [b]odd", "✎")
        assert [(hit["episode"], hit["step"]) for hit in sag_tui.search("[b]odd")["hits"]] == [(2, 3)]

        await person.press("home", "slash")
        await person.type("B]ODD")
        await person.sees("episode 2", "Step 3 ·")
        await person.press("m", "ctrl+u", "enter")
        await person.until(lambda: "✎" not in person.text())
    assert not sag_tui.search("odd")["hits"]


@pytest.mark.slow
async def test_a_runs_search_finds_observations_and_opens_at_their_step(corridor):
    async with inspecting(lambda app: app.browse("random")) as person:
        await person.press("slash")
        await person.type("cell 4")
        await person.sees("step 4: Cell 4.")
        await person.press("enter")
        await person.sees("Step 4 ·")


@pytest.mark.slow
async def test_a_live_episode_takes_a_note_and_is_saved_without_replacing_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (theirs := tmp_path / "run-1-episode-0.html").write_text("theirs")
    async with inspecting(live(method="expert", task="test/unlock/1")) as person:
        await person.press("space", "m")
        await person.sees("A note goes on a finished step")
        await person.press("left", "m")
        await person.type("mine")
        await person.press("s")
        await person.sees("Wrote")
    assert theirs.read_text() == "theirs"
    assert "<p>mine</p>" in (tmp_path / "run-1-episode-0-2.html").read_text(encoding="utf-8")
    assert not sag_tui.episodes()[0]["steered"]
