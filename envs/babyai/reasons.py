"""One line on why the bot suggests an action, read from its plan and limited to what the agent has seen.

A reason never names its action. A model that copies "so I turn left" has decided before its actions are scored,
which leaves the gate no ambiguity to see.
"""

from minigrid.core.world_object import WorldObj
from minigrid.envs.babyai.core.verifier import ObjDesc, OpenInstr, PickupInstr, PutNextInstr
from minigrid.utils.baby_ai_bot import DropSubgoal, GoNextToSubgoal

from envs.babyai.bot import Bot
from envs.babyai.level import Level
from envs.babyai.scenario import Position
from envs.babyai.sentences import place_phrase
from envs.babyai.view import AHEAD, PORTABLE_KINDS


def explain(bot: Bot, action: str) -> str:
    if action == "pick up":
        return _why_pick_up(bot)
    if action == "drop":
        return _why_drop(bot)
    if action == "toggle":
        return f"I face the {bot.level.view[AHEAD].colour} door and carry its key."
    return _why_move(bot, action)


def _why_pick_up(bot: Bot) -> str:
    thing = bot.level.grid.get(*bot.level.front_pos)
    assert thing is not None
    name, clause = _name(thing), bot.clause
    if _is_clearing_the_way(bot):
        return f"The {name} is in my way."
    if isinstance(clause, OpenInstr):
        return f"The {name} in front of me fits the door."
    if isinstance(clause, PutNextInstr):
        return f"The {name} that I must move is in front of me."
    if isinstance(clause, PickupInstr):
        return f"The {name} is right in front of me."
    return f"I still need the {name} that I set down."


def _is_clearing_the_way(bot: Bot) -> bool:
    """Whether the object about to be picked up is only going to be dropped somewhere else."""
    match bot.stack:
        case [*_, DropSubgoal(), GoNextToSubgoal(datum=tuple()), _]:
            return True
    return False


def _why_drop(bot: Bot) -> str:
    name = _name(bot.level.carrying)
    if isinstance(bot.clause, PutNextInstr) and len(bot.stack) == 1:
        return f"The free cell ahead is next to the {_name(bot.clause.desc_fixed)}."
    return f"I need my hands free of the {name}."


def _why_move(bot: Bot, action: str) -> str:
    subgoal = bot.stack[-1]
    assert isinstance(subgoal, GoNextToSubgoal)
    if subgoal.is_exploratory():
        return _why_explore(bot)
    level, position = bot.level, bot.destination(subgoal)
    target = level.grid.get(*position)
    if target is None:
        return f"I need a free place for the {_name(level.carrying)}."

    name, place, offset = _name(target), _whereabouts(level, position), level.offset_of(position)
    where = f"The {name} is {place}"
    if subgoal.reason == "PutNext" and abs(offset.right) + abs(offset.forward) == 1:
        return f"{where}; I need to face a free cell beside it."
    ahead = level.view[AHEAD]
    if action != "go forward" and offset.forward > 0 and ahead.kind in PORTABLE_KINDS:
        return f"{where}; I must avoid the {ahead.colour} {ahead.kind}."
    if offset.forward < 0 and bot.must_turn_around(position):
        return f"{where}; I face the wrong way."
    heads_for_it = {"go forward": offset.forward > 0, "turn left": offset.right < 0, "turn right": offset.right > 0}
    if not heads_for_it[action]:
        return f"{where}; the direct route is not clear."
    if isinstance(bot.clause, OpenInstr) and isinstance(subgoal.datum, ObjDesc) and target.type == "key":
        return f"The door needs the {name}, which is {place}."
    return f"{where}."


def _why_explore(bot: Bot) -> str:
    sought = next(subgoal.datum for subgoal in reversed(bot.stack) if not subgoal.is_exploratory())
    if not isinstance(sought, ObjDesc):
        return "I know no way there yet, and must see more of the room."
    if isinstance(bot.clause, OpenInstr) and sought.type == "key":
        return f"The door needs a {_name(sought)}. I see none, and must look around."
    return f"I see no {_name(sought)}, and must look around."


def _whereabouts(level: Level, position: Position) -> str:
    """In the observation's own words if it is in view, and roughly if it is only remembered."""
    offset = level.offset_of(position)
    if position in level.visible:
        return place_phrase(offset)
    side = "right" if offset.right > 0 else "left"
    if offset.forward < 0:
        return f"behind me on the {side}" if offset.right else "behind me"
    return f"out of view to my {side}" if offset.right else "out of view ahead"


def _name(thing: WorldObj | ObjDesc) -> str:
    return f"{thing.color} {thing.type}" if thing.color else str(thing.type)
