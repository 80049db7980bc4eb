"""A world that draws from a global generator plays the same episodes at any batch, and after a resume."""

import random

import pytest

import sag_tui

WORLD = """
import random, threading
import numpy as np
from sag_tui import Advice, Observation, Task
{top}
class Dice:
    def __init__(self): self.side = {made}
    def tasks(self): return [Task(str(number), "dice") for number in range(6)]
    def reset(self, task):
        self.task, self.rolls = int(task), 0
        {reset}
        return Observation("roll", f"A die of {{self.side}}.", ("roll", "shake"))
    def step(self, action):
        self.rolls += 1
        return Observation("roll", f"It shows {{{roll}}}.", ("roll", "shake"), done=self.rolls == 3)
    def advice(self): return Advice({advice}, "Why not.")
"""
WAYS = {
    "seeded at reset": {"reset": "random.seed(task)", "roll": "random.random()"},
    "never seeded": {"roll": "np.random.rand()"},
    "seeded once": {"top": "np.random.seed(0)", "roll": "np.random.rand()"},
    "torch": {"top": "import torch", "reset": "torch.manual_seed(self.task)", "roll": "torch.rand(1).item()"},
    "late and seldom": {"roll": "random.random() if self.task > 2 and self.rolls == 2 else 0"},
    "when it is made": {"top": "SIDE = random.random()", "made": "SIDE + np.random.rand()"},
    "in its advice": {"roll": "random.random()", "advice": "random.choice(['roll', 'shake'])"},
}


@pytest.fixture
def dice(tmp_path):
    def write(**parts):
        usual = {"top": "", "made": 0, "reset": "", "roll": 0, "advice": "'roll'"}
        (tmp_path / "dice.py").write_text(WORLD.format(**usual | parts))
        return {"env": str(tmp_path / "dice.py"), "method": "expert"}

    return write


def seen(run):
    return [
        (step["task"], step["observation"], step["action"], step["next_observation"]) for step in sag_tui.steps(run)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_the_episodes_are_the_same_in_a_batch_alone_and_resumed(dice, way):
    options = dice(**WAYS[way])
    sag_tui.evaluate(**options, batch=4)
    sag_tui.evaluate(**options, batch=1)
    for decision in sag_tui.step_through(**options):
        if (decision.record["episode"], decision.record["step"]) == (3, 2):
            break
    assert sag_tui.evaluate(resume=3, batch=2)["errors"] == 0
    assert seen(1) == seen(2) == seen(3)


def test_each_task_and_seed_has_its_own_luck_and_the_programs_generator_is_left_alone(dice):
    options = dice(roll="random.random()")
    sag_tui.evaluate(**options)
    before = random.getstate()
    sag_tui.evaluate(**options, seed=1)
    assert random.getstate() == before
    assert len({shown for run in (1, 2) for *_, shown in seen(run)}) == 36


def test_copies_that_draw_nothing_work_side_by_side(dice):
    meeting = "import sys; MEETING = vars(sys.modules['__main__']).setdefault('_dice', threading.Barrier(2))"
    assert sag_tui.evaluate(**dice(top=meeting, roll="MEETING.wait(60)"), batch=2)["errors"] == 0
