"""What a goal sentence asks for."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Treatment:
    verb: str
    adjective: str
    appliance: str


TREATMENTS = (
    Treatment("clean", "clean", "sinkbasin"),
    Treatment("heat", "hot", "microwave"),
    Treatment("cool", "cool", "fridge"),
)


@dataclass(frozen=True)
class LookGoal:
    """Hold an object of this kind beside a lit lamp."""

    kind: str
    lamp: str


@dataclass(frozen=True)
class PlaceGoal:
    """Get `count` objects of this kind into one receptacle of the destination's kind."""

    kind: str
    destination: str
    count: int = 1
    treatment: Treatment | None = None


def parse_goal(sentence: str) -> LookGoal | PlaceGoal | None:
    """Read either phrasing of the six task types. Any other sentence gives None."""

    def match(pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, sentence.removesuffix("."))

    if found := match(r"(?:look at|examine the) (\w+) (?:under|with) the (\w+)"):
        return LookGoal(found[1], found[2])
    if found := match(r"put (?:a|some) (\w+) (?:in|on) (\w+)"):
        return PlaceGoal(found[1], found[2])
    if found := match(r"(?:put|find) two (\w+) (?:and put them )?in (\w+)"):
        return PlaceGoal(found[1], found[2], count=2)
    for treatment in TREATMENTS:
        if found := match(rf"(?:put a {treatment.adjective}|{treatment.verb} some) (\w+) (?:and put it )?in (\w+)"):
            return PlaceGoal(found[1], found[2], treatment=treatment)
    return None
