"""After a deliberate change of looks, renew these with `pytest --snapshot-update` and look at the result."""

import os
from pathlib import Path

import pytest

from sag_tui.inspector.app import Inspector

from inspecting import Person, live

SCENES = {
    "home": (None, []),
    "run": (Inspector.show_demo, ["down", "down", "enter"]),
    "grid": (Inspector.show_demo, ["down", "down", "enter", "enter", "c", "c", "c"]),
    "house": (Inspector.show_demo, ["enter", "enter", "L"]),
    "desk": (Inspector.show_demo, [*["down"] * 5, "enter", "enter", "right"]),
    "rescue": (Inspector.show_demo, ["enter", "w"]),
    "live": (live(method="expert", task="test/unlock/1"), ["space", "space"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=["80x24", "160x48"])
@pytest.mark.parametrize("scene", SCENES)
def test_screen(snap_compare, scene, size):
    opening, keys = SCENES[scene]

    async def act(pilot):
        person = Person(pilot)
        await person.settle()
        await person.press(*keys)
        await person.sees("Step 2" if scene == "live" else "Help")

    assert snap_compare(Inspector(Path(os.environ["SAG_DB"]), opening), terminal_size=size, run_before=act)
