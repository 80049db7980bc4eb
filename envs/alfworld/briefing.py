"""The rules and worked examples that open a prompt."""

from pathlib import Path

from envs.alfworld.wording import Wording
from envs.demonstrations import load_demonstrations
from envs.protocol import Briefing

DEMONSTRATIONS_FILE = Path(__file__).with_name("demonstrations.json")

INSTRUCTION = """\
You are doing a household task in a text game. The commands are:
go to <receptacle>
open <receptacle>, close <receptacle>
take <object> from <receptacle>
{put}
clean <object> with <sinkbasin>, heat <object> with <microwave>, cool <object> with <fridge>
use <lamp>
examine <receptacle or object>, look, inventory
Name things with their numbers, as in "cabinet 2". You carry one object at a time. Go to a receptacle before you use \
it, and open it if it is closed to see, take or put things inside. Hold an object to clean, heat or cool it. To look \
at an object under a lamp, hold the object and use the lamp. "Nothing happens." means that the command failed.\
"""


def brief(task_type: str, wording: Wording) -> Briefing:
    instruction = INSTRUCTION.format(put=wording.put("<object>", "<receptacle>"))
    return Briefing(instruction, load_demonstrations(DEMONSTRATIONS_FILE)[demonstration_key(task_type, wording)])


def demonstration_key(task_type: str, wording: Wording) -> str:
    return f"{wording}/{task_type}"
