import re
import shutil

import pytest
from rich.cells import cell_len
from scipy.special import softmax

import sag_tui
from engine.core.records import ScoredAction, Step
from engine.store.adapters import write_folder
from sag_tui.inspector.views.what_if import what_if_lines

from helpers import ALWAYS_RIGHT, full_pass_logprob, reference_model, result_of, run_with
from inspecting import inspecting, live
from made_up import SEEN

pytestmark = pytest.mark.slow

LEARNING = ALWAYS_RIGHT | {"task": ["test/goto/3", "test/goto/5"], "episodes": 2, "sft_every": 1, "sft_steps": 1}
LEARNING |= {"learning_rate": 0.02}


def assert_shows_both(text, step, backbone):
    before = softmax([full_pass_logprob(backbone, step.prompt.tokens, action.token_ids) for action in step.scores])
    for then, now in zip(before, step.scores, strict=True):
        assert re.search(rf"{now.text} .* {then:.1%} .* {now.prob:.1%} ", text), text
    assert re.search(rf"no adapter +as played (?s:.*)gate score +\S+ open +{step.gate.score:.2f} open", text), text


async def test_replay_shows_both_or_says_why_not_and_writes_nothing(store, tiny):
    (_, later), _ = await run_with(store, model=tiny(), **LEARNING)
    unchanged = store.change_counter()
    async with inspecting(lambda app: app.browse("1", 0), size=(80, 24)) as person:
        await person.press("b")
        await person.sees("Choose what to change")
        await person.press("escape", "n", "right")
        await person.sees("b previous adapter")
        await person.press("b")
        await person.sees("Step 1: what if?", "gate score", "marks each top action")
        assert_shows_both(person.text(), later.steps[1], reference_model(tiny()))
    assert store.change_counter() == unchanged


async def test_a_held_step_shows_both_and_then_plays_on(store, tiny):
    async with inspecting(live(model=tiny(), **LEARNING), size=(80, 24)) as person:
        await person.press("r", "n", "b")
        await person.sees("Step 0: what if?", "gate score")
        shown = person.text()
        await person.press("escape", "r")
    watched = [store.episode(1, number) for number in range(2)]
    assert_shows_both(shown, watched[1].steps[0], reference_model(tiny()))
    assert result_of(watched) == result_of((await run_with(store, model=tiny(), **LEARNING))[0])


async def test_other_weights_are_refused_as_for_a_fork(store, tiny, tmp_path):
    model = shutil.copytree(tiny(), tmp_path / "model")
    await run_with(store, model=str(model), **LEARNING)
    shutil.copytree(tiny("qwen2"), model, dirs_exist_ok=True)
    async with inspecting(lambda app: app.browse("1", 1)) as person:
        await person.press("b")
        await person.sees("Run 1 used revision")


def test_a_long_action_is_wrapped_whole_and_stays_text():
    words = ["[bold]木", *(f"word{number}" for number in range(30))]
    step = Step(0, SEEN, scores=[ScoredAction(" ".join(words) + "\x1b[2J", (1,), ("",), (0.0,), 0.0, 1.0)])
    rows = ["".join(text for text, _ in line) for line in what_if_lines(("a", step), ("b", step), width=70)]
    assert max(map(cell_len, rows)) <= 70
    assert all(word in " ".join(rows) for word in words)
    assert "\x1b" not in "".join(rows)


async def test_a_fork_learns_its_correction_and_shows_the_change(store, tiny):
    flags = {"model": tiny(), "env": "planted:Corridor", "think": False, "gate": "never", "sft_every": 0}
    episodes, _ = await run_with(store, task=["0", "1"], episodes=2, **flags)
    lost = next(episode for episode in episodes if episode.ending != "success")
    async with inspecting(lambda app: app.browse("1", lost.number)) as person:
        await person.press("f", "t")
        await person.sees("A fork trains on a correction that won")
        await person.press("a", "down", "enter", "r")
        await person.sees("t trains on it")
        await person.pilot.press("t")
        await person.sees("Step 0: what if?", "adapter 2:1", "gate score")
    found, right = (
        sag_tui.what_if(1, episode=lost.number, step=0, adapter="2"),
        store.episode(2, lost.number).steps[0].action,
    )
    assert found["after"]["actions"][right] > found["before"]["actions"][right]
    assert store.updates(1) == [] and len(store.updates(2)) == 1


async def test_a_fork_under_another_adapter_leaves_the_episode_in_play_as_it_was(store, tiny, tmp_path):
    await run_with(store, model=tiny(), **LEARNING)
    write_folder(store.adapter(1, 1), tmp_path / "first")
    flags = {"model": tiny(), "gate": "never", "task": "test/unlock/1", "max_steps": 3, "adapter": tmp_path / "first"}
    async with inspecting(live(**flags)) as person:
        await person.press("space", "left", "b", "a")
        await person.type("1:2")
        await person.sees("adapter 1:2", "gate score")
        await person.press("f")
        await person.sees("fork of run 2")
        await person.press("space", "escape", "down", "enter", "end", "r")
    (unforked,), _ = await run_with(store, **flags)
    for ours, theirs in zip(store.episode(2, 0).steps, unforked.steps, strict=True):
        assert [one.prob for one in ours.scores] == pytest.approx([one.prob for one in theirs.scores], abs=1e-4)
    assert store.adapter(3, 0).weights == store.adapter(1, 2).weights
