"""A plain rule for every mission, from the view, the last move and where the target was last seen.

The bot plans a shortest path over all that it has seen, which a small model cannot work out from the text, so its
choices look like noise. This rule wins fewer tasks, but each choice follows from the sentence before it.
"""

from typing import Literal, NamedTuple

from minigrid.envs.babyai.core.verifier import GoToInstr, OpenInstr, PickupInstr, PutNextInstr

from envs.babyai.actions import admissible_actions
from envs.babyai.level import Level
from envs.babyai.scenario import Position, Thing
from envs.babyai.sentences import place_phrase
from envs.babyai.view import AHEAD, PORTABLE_KINDS, Offset
from envs.protocol import Advice

_LEFT, _RIGHT, _FORWARD = "turn left", "turn right", "go forward"
_OPPOSITE = {_LEFT: _RIGHT, _RIGHT: _LEFT}
_DIAGONAL_OR_BEYOND = (Offset(-1, 1), Offset(1, 1), Offset(0, 2))
"""Where a thing is if the cell ahead is next to it."""


class _Errand(NamedTuple):
    """The thing to walk to, and what to do there."""

    target: Thing
    deed: Literal["pick up", "drop", "toggle"] | None


class RuleOfThumb:
    """Works out its advice after each action, as `Expert` does."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._moves = [""]
        self._door_colour = level.scenario.targets[0].colour
        self._last_seen: dict[Thing, Position] = {}
        self.advice: Advice | None = self._advise()

    def follow(self, action: str) -> None:
        self._moves.append(action)
        self.advice = None if self._level.done else self._advise()

    def _advise(self) -> Advice:
        level, errand = self._level, self._errand()
        held, ahead = self._held(), level.view[AHEAD]
        if held and errand.deed == "pick up":
            wishes, where = ["drop", self._same_turn()], f"I need my hands free for the {_name(errand.target)}."
        else:
            wishes, where = self._walk(errand)
        offered = admissible_actions(level.view)
        may_smash = ahead.kind == "box" and Thing(ahead.colour, "box") not in level.scenario.targets
        is_blocked = _FORWARD in wishes and _FORWARD not in offered
        action = "toggle" if is_blocked and may_smash else next(wish for wish in wishes if wish in offered)
        reason = f"I carry the {_name(held)}. {where}" if held else where
        if not is_blocked:
            return Advice(action, reason, reason)
        obstacle = f"The {ahead.colour} {ahead.kind}" if ahead.kind in PORTABLE_KINDS else "The wall"
        return Advice(action, reason, f"{reason} {obstacle} is in my way.")

    def _errand(self) -> _Errand:
        clause, targets, held = self._level.current_clause(), self._level.scenario.targets, self._held()
        if isinstance(clause, GoToInstr):
            return _Errand(targets[-1], None)
        if isinstance(clause, PickupInstr):
            return _Errand(targets[0], "pick up")
        if isinstance(clause, PutNextInstr):
            return _Errand(targets[1], "drop") if held == targets[0] else _Errand(targets[0], "pick up")
        assert isinstance(clause, OpenInstr)
        in_view = (cell.colour for cell in self._level.view.values() if cell.kind == "door")
        self._door_colour = self._door_colour or next(in_view, None)
        key = Thing(self._door_colour, "key")
        if self._door_colour and held != key:
            return _Errand(key, "pick up")
        return _Errand(Thing(self._door_colour, "door"), "toggle")

    def _walk(self, errand: _Errand) -> tuple[list[str], str]:
        """The actions that lead to the target, best first, and a sentence on where it is."""
        level, name, position = self._level, _name(errand.target), self._locate(errand.target)
        if position is None:
            has_looked_round = self._moves[-4:] == [self._same_turn()] * 4
            return [_FORWARD] * has_looked_round + [self._same_turn()], f"I see no {name}."
        place, in_view = level.offset_of(position), position in level.visible
        towards = _RIGHT if place.right > 0 else _LEFT if place.right < 0 else self._same_turn()
        side = f"to my {'right' if place.right > 0 else 'left'}" if place.right else "behind me"
        where = f"The {name} is {place_phrase(place) if in_view else f'out of view {side}'}"
        if errand.deed == "drop" and place in _DIAGONAL_OR_BEYOND:
            return ["drop", _FORWARD, towards], f"{where}, next to the cell ahead."
        if place == AHEAD and errand.deed in ("pick up", "toggle"):
            return [errand.deed], f"{where}."
        if in_view and place.forward > 0:
            return [_FORWARD, towards], f"{where}."
        is_too_close = errand.deed == "drop" and place in (Offset(-1, 0), Offset(1, 0))
        # A turn away was to get round something, and turning back at once would undo it.
        if is_too_close or self._moves[-1] == _OPPOSITE[towards]:
            return [_FORWARD, towards], f"{where}, but I must step aside."
        return [towards], f"{where}."

    def _locate(self, target: Thing) -> Position | None:
        """The nearest such thing in view, or else the one that it was last heading for."""
        level = self._level

        def distance(position: Position) -> tuple[int, int]:
            place = level.offset_of(position)
            return abs(place.right) + place.forward, place.right

        def is_there(position: Position) -> bool:
            thing = level.grid.get(*position)
            return thing is not None and (thing.color, thing.type) == target

        remembered = self._last_seen.get(target)
        fallback = remembered if remembered and is_there(remembered) else None
        position = min(filter(is_there, level.visible), key=distance, default=fallback)
        self._last_seen = {target: position} if position else {}
        return position

    def _same_turn(self) -> str:
        return self._moves[-1] if self._moves[-1] in _OPPOSITE else _LEFT

    def _held(self) -> Thing | None:
        held = self._level.carrying
        return Thing(held.color, held.type) if held else None


def _name(thing: Thing) -> str:
    return f"{thing.colour} {thing.kind}" if thing.colour else thing.kind
