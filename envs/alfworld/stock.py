"""The expert's advice as a critic puts it: what is held, what is searched and what is left, and then the choice."""

import re

from envs.alfworld.goals import LookGoal, PlaceGoal
from envs.alfworld.house import House, kind_of
from envs.protocol import Advice

_PLACES_NAMED = 2
_HANDS_AGAIN = re.compile(r"^(I have \w+ \d+(\.|, and)|The \w+ \d+ is (clean|hot|cool)\.) ")


def review(advice: Advice, goal: LookGoal | PlaceGoal, house: House) -> str:
    """A search's reason is replaced, since what matters there is where not to look again."""
    verb, _, place = advice.action.removeprefix("go ").partition(" ")
    sought = goal.kind if house.holding is None else goal.lamp if isinstance(goal, LookGoal) else None
    is_search = verb in ("to", "open", "examine") and place in house.unsearched() and "I saw" not in advice.reason
    if not (sought and is_search and kind_of(house.holding or goal.kind) == goal.kind):
        return f"{_hands(goal, house)} {_HANDS_AGAIN.sub('', advice.reason)}"
    empty = [one for one, things in house.contents.items() if sought not in map(kind_of, things)][-_PLACES_NAMED:]
    searched = f"I found no {sought} at {' or '.join(empty)}." if empty else f"I must find a {sought}."
    left = f"The {place} here is closed." if verb == "open" else f"Not searched yet: {place}."
    return f"{_hands(goal, house)} {searched} {left}"


def _hands(goal: LookGoal | PlaceGoal, house: House) -> str:
    held = house.holding
    if held is None:
        return f"The task needs {goal.kind}. I hold nothing."
    state = ""
    if kind_of(held) == goal.kind and isinstance(goal, PlaceGoal) and (treatment := goal.treatment):
        state = f", {'now' if house.was_treated(held, treatment.verb) else 'not yet'} {treatment.adjective}"
    return f"The task needs {goal.kind}. I hold {held}{state}."
