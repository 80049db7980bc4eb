import re
import shutil

import pytest
from rich.cells import cell_len
from scipy.special import softmax

from engine.core.records import ScoredAction, Step
from sag_tui.inspector.views.rescoring import rescoring_lines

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
    assert re.search(rf"no adapter +adapter 1 (?s:.*)gate score +\S+ open +{step.gate.score:.2f} open", text), text


async def test_replay_shows_both_or_says_why_not_and_writes_nothing(store, tiny):
    (_, later), _ = await run_with(store, model=tiny(), **LEARNING)
    unchanged = store.change_counter()
    async with inspecting(lambda app: app.browse("1", 0), size=(80, 24)) as person:
        await person.press("b")
        await person.sees("There is no earlier adapter")
        await person.press("n", "right")
        await person.sees("b previous adapter")
        await person.press("b")
        await person.sees("Step 1: before and after adapter 1", "gate score", "marks each top action")
        assert_shows_both(person.text(), later.steps[1], reference_model(tiny()))
    assert store.change_counter() == unchanged


async def test_a_held_step_shows_both_and_then_plays_on(store, tiny):
    async with inspecting(live(model=tiny(), **LEARNING), size=(80, 24)) as person:
        await person.press("r", "n", "b")
        await person.sees("Step 0: before and after adapter 1", "gate score")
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
    rows = ["".join(text for text, _ in line) for line in rescoring_lines(step, step, ("a", "b"), 70)]
    assert max(map(cell_len, rows)) <= 70
    assert all(word in " ".join(rows) for word in words)
    assert "\x1b" not in "".join(rows)
