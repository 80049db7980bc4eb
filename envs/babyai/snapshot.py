"""The whole grid as compact JSON, for the inspector."""

from typing import Any

from envs.babyai.level import Level
from envs.babyai.view import carried, read_cell


def snapshot(level: Level) -> dict[str, Any]:
    rows = [[(x, y) for x in range(level.width)] for y in range(level.height)]
    things = {position: thing for row in rows for position in row if (thing := level.grid.get(*position))}
    walls = {position for position, thing in things.items() if thing.type == "wall"}
    held = carried(level.view)
    return {
        "kind": "grid",
        "width": level.width,
        "height": level.height,
        "walls": ["".join("#" if position in walls else "." for position in row) for row in rows],
        "objects": [[*at, *read_cell(thing.encode())] for at, thing in things.items() if at not in walls],
        "agent": [int(coordinate) for coordinate in level.agent_pos],
        "direction": int(level.agent_dir),
        "carrying": [held.kind, held.colour] if held else None,
        "visible": ["".join("1" if position in level.visible else "0" for position in row) for row in rows],
    }
