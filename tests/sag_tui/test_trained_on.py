"""A score on tasks that an adapter was trained on is marked, and no other is."""

import re
import shutil
from pathlib import Path

import pytest

import sag_tui

from commands import sag

pytestmark = pytest.mark.slow

WORLD = """
from sag_tui import Advice, Observation, Task
class World:
    def __init__(self, options): self.room = options.split if options.split in ("hall", "yard") else "room"
    def tasks(self): return [Task(str(number), "walk") for number in range(6)]
    def reset(self, task): return Observation("walk", f"A {self.room}.", ("go", "wait"))
    def step(self, action): return Observation("walk", "Out.", (), done=True, success=True)
    def advice(self): return Advice("go", "On.")
"""


@pytest.fixture
def flags(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("world.py").write_text(WORLD)
    return {"env": "world.py", "model": tiny(), "think": False, "device": "cpu"}


def marked(flags, **more):
    """For each role, on how many of the run's tasks it was trained."""
    caveats = sag_tui.evaluate(**flags | {"sft_every": 0, "critic": "expert"} | more)["caveats"]
    return {role: int(count) for role, count in re.findall(r"(\w+)'s adapter was trained on (\d+)", " ".join(caveats))}


def test_a_taught_adapter_knows_its_tasks_wherever_they_are_met(flags):
    sag_tui.teach(**flags, episodes=4, held_out=1, output="taught")
    # The world gives the same tasks for testing as for training, and one of the four was held out.
    assert marked(flags, adapter="taught") == {"actor": 3}
    shutil.copy("world.py", "moved.py")
    assert marked(flags, adapter="taught", env="moved.py") == {"actor": 3}
    assert marked(flags, adapter="taught", split="yard") == {}

    sag_tui.teach(**flags, adapter="taught", split="hall", held_out=0, role="critic", output="critic")
    as_critic = {"critic": "self", "critic_adapter": "critic", "rationale_tokens": 1}
    assert marked(flags, **as_critic) == {"critic": 3}
    assert marked(flags, **as_critic, split="hall") == {"critic": 6}
    assert marked(flags, **as_critic, gate="never") == {}


def test_online_training_marks_later_runs_everywhere_and_not_its_own(flags):
    assert marked(flags, episodes=5, sft_every=2, sft_steps=1) == {}
    assert marked(flags, adapter="1:1") == {"actor": 2}
    sag("export 1 --adapter-dir exported")
    judged = sag("eval --env world.py --device cpu --sft-every 0 --gate never --adapter exported")
    assert "6/6 · 100% success*" in judged.stderr
    for shown in (judged, sag("report last"), sag("export last --format markdown --episode 0")):
        assert "trained on 4 of this run" in " ".join(shown.stdout.split())
    assert re.findall(r"\d/\d\*?", sag("runs").stdout) == ["5/5", "6/6*", "6/6*"]
    assert "*" in sag("report last --table results --format csv").stdout
