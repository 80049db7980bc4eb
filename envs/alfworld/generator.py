"""Game files of our own, on the installed package's domain, grammar and goals. Scores on them are not ALFWorld's."""

import json
import re
from functools import cache
from pathlib import Path
from runpy import run_path
from typing import Any

from envs.alfworld.catalogue import GAME_FILE
from envs.alfworld.household import USUALLY_CLOSED
from envs.alfworld.installation import package_folder
from envs.alfworld.rooms import LAMP, Room, Size, draw_room, package_rules
from envs.alfworld.wording import Wording

# The domain names these types, so every problem must declare them.
_DOMAIN_OBJECT_KINDS = {"ButterKnife", "Knife"}
_DOMAIN_FURNITURE_KINDS = {"Fridge", "Microwave", "SinkBasin"}


def generate_game(task_type: str, seed: int, wording: Wording, size: Size = "small") -> str:
    """A game file's content. The wording leaves the room as it is, and the goal's phrasing alternates with the seed."""
    room = draw_room(task_type, seed, size)
    goal = _goal_library()[task_type]
    names = {"obj": room.target, "recep": room.destination, "toggle": room.destination}
    sentence = goal["templates"][seed % len(goal["templates"])].format(**names).lower()
    domain, grammar = _domain_and_grammar(wording)
    game = {
        "pddl_domain": domain,
        "grammar": grammar.replace("UNKNOWN GOAL", sentence),
        # A goal template writes # for -, and closes the problem's last parenthesis.
        "pddl_problem": _problem_up_to_goal(room) + goal["pddl"].format(**names).replace("#", "-"),
        "solvable": True,
    }
    return json.dumps(game)


def write_game(split_folder: Path, task_type: str, seed: int, wording: Wording, size: Size = "small") -> str:
    """Put a generated game into a split in the official layout, and return its task id."""
    room = draw_room(task_type, seed, size)
    trial = Path(f"{task_type}-{room.target}-None-{room.destination}-0", f"trial_{seed}")
    (split_folder / trial).mkdir(parents=True, exist_ok=True)
    game = generate_game(task_type, seed, wording, size)
    (split_folder / trial / GAME_FILE).write_text(game, encoding="utf-8")
    return f"{split_folder.name}/{trial.as_posix()}"


@cache
def _goal_library() -> dict[str, Any]:
    goals: dict[str, Any] = run_path(str(package_folder("alfworld") / "gen/goal_library.py"))["gdict"]
    return goals


@cache
def _domain_and_grammar(wording: Wording) -> tuple[str, str]:
    data = package_folder("alfworld") / "data"
    domain = (data / "alfred.pddl").read_text(encoding="utf-8")
    grammar = (data / "alfred.twl2").read_text(encoding="utf-8")
    if wording is Wording.NEW:
        return domain, grammar
    for new, old in (
        (Wording.NEW.put("{o}", "{r}"), Wording.OLD.put("{o}", "{r}")),
        (Wording.NEW.put("the {o.name}", "the {r.name}"), Wording.OLD.put("the {o.name}", "the {r.name}")),
        ("arrive at {r.name}", "arrive at {lend.name}"),
    ):
        grammar = grammar.replace(new, old)
    # There was no `help`. Its block ends at the first unindented bracket.
    domain = re.sub(r"(?ms)^\(:action help$.*?^\)", "", domain)
    grammar = re.sub(r"(?ms)^action help \{.*?^\}", "", grammar)
    return domain, grammar


def _problem_up_to_goal(room: Room) -> str:
    rules = package_rules()
    furniture = [_entity_id(kind, index) for index, kind in enumerate(room.furniture)]
    spots = [_entity_id("loc", index) for index in range(len(furniture))]
    start = _entity_id("loc", len(furniture))
    object_kinds = sorted({kind for kind, _ in room.objects} | _DOMAIN_OBJECT_KINDS)
    furniture_kinds = sorted({*room.furniture} | _DOMAIN_FURNITURE_KINDS)

    declarations = ["agent1 - agent"]
    declarations += [f"{kind}Type - otype" for kind in object_kinds]
    declarations += [f"{kind}Type - rtype" for kind in furniture_kinds]
    declarations += [f"{piece} - receptacle" for piece in furniture]
    declarations += [f"{spot} - location" for spot in [*spots, start]]

    facts = [f"(atLocation agent1 {start})"]
    for holder in furniture_kinds:
        facts += [f"(canContain {holder}Type {kind}Type)" for kind in object_kinds if kind in rules.fits[holder]]
    for kind, piece, spot in zip(room.furniture, furniture, spots, strict=True):
        facts += [f"(receptacleType {piece} {kind}Type)", f"(receptacleAtLocation {piece} {spot})"]
        if kind.lower() in USUALLY_CLOSED:
            facts.append(f"(openable {piece})")
    for index, (kind, holder_index) in enumerate(room.objects):
        thing = _entity_id(kind, index)
        declarations.append(f"{thing} - object")
        facts += [
            f"(objectType {thing} {kind}Type)",
            f"(inReceptacle {thing} {furniture[holder_index]})",
            f"(objectAtLocation {thing} {spots[holder_index]})",
        ]
        facts += [f"({ability.lower()} {thing})" for ability, kinds in rules.abilities.items() if kind in kinds]
        if kind != LAMP:
            facts.append(f"(pickupable {thing})")
    return "\n".join(
        ["(define (problem made) (:domain alfred)", "(:objects", *declarations, ")", "(:init", *facts, ")"]
    )


def _entity_id(kind: str, index: int) -> str:
    """The engine numbers only ids with `_bar_` in them, and appends "basin" to the name of any id that mentions one."""
    if kind.endswith("Basin"):
        return f"{kind.removesuffix('Basin')}_bar_{index:02}_bar_{kind}"
    return f"{kind}_bar_{index:02}"
