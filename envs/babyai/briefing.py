"""What a prompt says before a BabyAI task."""

from pathlib import Path

from envs.demonstrations import load_demonstrations
from envs.protocol import Briefing

DEMONSTRATIONS_FILE = Path(__file__).with_name("demonstrations.json")

INSTRUCTION = """\
You are in a grid room with keys, balls and boxes. Reach the goal in as few steps as you can. You see 6 steps forward \
and 3 to each side, never behind you, and places are given relative to the way you face. The actions:
- turn left, turn right: make a quarter turn on the spot.
- go forward: move 1 step, unless a wall, an object or a shut door is there.
- pick up: take the object 1 step forward. You can carry only one.
- drop: put what you carry on the empty cell 1 step forward.
- toggle: open the door 1 step forward. A locked door opens only while you carry a key of its colour. Toggling a box \
destroys it.
You have gone to an object when it is exactly 1 step forward. Objects are next to each other when their cells share \
a side."""


def briefing_for(task_type: str) -> Briefing:
    return Briefing(INSTRUCTION, load_demonstrations(DEMONSTRATIONS_FILE)[task_type])
