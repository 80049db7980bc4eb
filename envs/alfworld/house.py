"""What the agent can know of the room, kept up from the game's replies and admissible actions alone."""

import re
from typing import Any

from envs.alfworld.wording import Wording

NAME = r"\w+ \d+"
DESCRIBED = re.compile(rf"(?:On the|The) ({NAME})(?: is closed|(?: is open\. In it)?, you see ([^.]*))\.")
TAKEN = re.compile(rf"You pick up the ({NAME}) from the ({NAME})\.")
PUT_DOWN = re.compile(rf"You (?:move|put) the ({NAME}) (?:to|in/on) the ({NAME})\.")
TREATED = re.compile(rf"You (clean|heat|cool) the ({NAME}) using")
UNDOES = {"heat": "cool", "cool": "heat"}


def kind_of(name: str) -> str:
    """`mug 2` is of the kind `mug`."""
    return name.partition(" ")[0]


class House:
    def __init__(self) -> None:
        self.actions: tuple[str, ...] = ()
        self.receptacles: list[str] = []
        self.place: str | None = None
        self.holding: str | None = None
        self.taken_from: str | None = None
        self.contents: dict[str, list[str]] = {}
        self._treatments: dict[str, set[str]] = {}
        self._misfits: set[tuple[str, str]] = set()

    def observe(self, text: str, actions: tuple[str, ...]) -> None:
        self.actions = actions
        destinations = {action.removeprefix("go to ") for action in actions if action.startswith("go to ")}
        self.receptacles = sorted(destinations.union(self.receptacles), key=_natural_order)
        self._read(text)
        if self.holding:
            for receptacle in filter(self.is_within_reach, self.receptacles):
                if not self.is_closed(receptacle) and not self.put_action(receptacle):
                    self._misfits.add((kind_of(self.holding), kind_of(receptacle)))

    def _read(self, text: str) -> None:
        if found := DESCRIBED.search(text):
            self.place = found[1]
            if found[2] is not None:
                self.contents[found[1]] = re.findall(NAME, found[2])
        elif found := TAKEN.match(text):
            self.holding, self.taken_from = found[1], found[2]
            if found[1] in self.contents.get(found[2], []):
                self.contents[found[2]].remove(found[1])
        elif found := PUT_DOWN.match(text):
            self.holding = None
            # Putting a thing down does not show what else is there.
            if found[2] in self.contents and found[1] not in self.contents[found[2]]:
                self.contents[found[2]].append(found[1])
        elif found := TREATED.match(text):
            treatments = self._treatments.setdefault(found[2], set())
            treatments.add(found[1])
            treatments.discard(UNDOES.get(found[1], ""))

    def unsearched(self) -> list[str]:
        return [receptacle for receptacle in self.receptacles if receptacle not in self.contents]

    def of_kind(self, kind: str) -> list[str]:
        return [receptacle for receptacle in self.receptacles if kind_of(receptacle) == kind]

    def sightings(self, kind: str) -> list[tuple[str, str]]:
        """Each object of this kind that is known to lie somewhere, with its receptacle."""
        seen = [(thing, receptacle) for receptacle, things in self.contents.items() for thing in things]
        offered = [found.groups() for action in self.actions if (found := re.fullmatch("take (.+) from (.+)", action))]
        return [(thing, receptacle) for thing, receptacle in dict.fromkeys(seen + offered) if kind_of(thing) == kind]

    def is_within_reach(self, receptacle: str) -> bool:
        """Several receptacles can share a spot, and there is no going from one of them to another."""
        return f"examine {receptacle}" in self.actions

    def is_closed(self, receptacle: str) -> bool:
        """Known only for a receptacle within reach."""
        return f"open {receptacle}" in self.actions

    def was_treated(self, thing: str, verb: str) -> bool:
        return verb in self._treatments.get(thing, ())

    def may_fit(self, thing: str, receptacle: str) -> bool:
        return (kind_of(thing), kind_of(receptacle)) not in self._misfits

    def put_action(self, receptacle: str) -> str | None:
        """The admissible action that puts what is held there, if there is one."""
        commands = (wording.put(self.holding or "", receptacle) for wording in Wording)
        return next((command for command in commands if command in self.actions), None)

    def snapshot(self) -> dict[str, Any]:
        return {
            "kind": "house",
            "place": self.place,
            "holding": self.holding,
            "searched": {receptacle: list(things) for receptacle, things in self.contents.items()},
            "unsearched": self.unsearched(),
        }


def _natural_order(name: str) -> tuple[str, int, str]:
    return kind_of(name), len(name), name
