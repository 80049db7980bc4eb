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

_FETCH = "go to new receptacles, and open closed ones, until you see the object; take it"
_PLACE = "go to the receptacle that the task names; put the object there"
_THEN = {
    "look_at_obj_in_light": "carry it to the receptacle where the desklamp stands; use the desklamp",
    "pick_and_place_simple": _PLACE,
    "pick_clean_then_place_in_recep": f"go to a sinkbasin; clean the object; {_PLACE}",
    "pick_cool_then_place_in_recep": f"go to the fridge; cool the object; {_PLACE}",
    "pick_heat_then_place_in_recep": f"go to the microwave; heat the object; {_PLACE}",
    "pick_two_obj_and_place": f"{_PLACE}; do the same with a second one",
}


def brief(task_type: str, wording: Wording) -> Briefing:
    instruction = INSTRUCTION.format(put=wording.put("<object>", "<receptacle>"))
    demonstrations = load_demonstrations(DEMONSTRATIONS_FILE)[demonstration_key(task_type, wording)]
    return Briefing(instruction, demonstrations, f"{_FETCH}; {_THEN[task_type]}")


def demonstration_key(task_type: str, wording: Wording) -> str:
    return f"{wording}/{task_type}"
