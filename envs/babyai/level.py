"""A scenario as a minigrid level, which supplies movement, sight, mission wording, success and reward."""

# The methods inherited from minigrid have no annotations.
# mypy: disable-error-code="no-untyped-call"

from typing import Any

from minigrid.core.roomgrid import RoomGrid
from minigrid.core.world_object import Ball, Box, Door, Key, WorldObj
from minigrid.envs.babyai.core.roomgrid_level import RoomGridLevel
from minigrid.envs.babyai.core.verifier import (
    ActionInstr,
    AfterInstr,
    BeforeInstr,
    GoToInstr,
    Instr,
    ObjDesc,
    OpenInstr,
    PickupInstr,
    PutNextInstr,
)

from envs.babyai.actions import ACTIONS
from envs.babyai.scenario import ROOM_SIZE, Position, Scenario, Thing
from envs.babyai.view import EncodedView, Offset, View, read_view


class Level(RoomGridLevel):
    """One episode, ready to play as soon as it is built."""

    instrs: Instr
    carrying: Any
    view: View
    visible: set[Position]

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(room_size=ROOM_SIZE, num_rows=1, num_cols=scenario.rooms)
        self.scenario = scenario
        self.reward = 0.0
        self.done = False
        observation, _ = self.reset(seed=0)
        self._look(observation["image"].tolist())

    def act(self, action: str) -> None:
        observation, reward, terminated, truncated, _ = self.step(ACTIONS.index(action))
        self._look(observation["image"].tolist())
        self.reward = float(reward)
        self.done = terminated or truncated

    def current_clause(self) -> ActionInstr:
        """The part of the mission that is to be done next."""
        mission = self.instrs
        clause: Any = mission
        if isinstance(mission, BeforeInstr):
            clause = mission.instr_b if str(mission.a_done) == "success" else mission.instr_a
        elif isinstance(mission, AfterInstr):
            clause = mission.instr_a if str(mission.b_done) == "success" else mission.instr_b
        assert isinstance(clause, ActionInstr)
        return clause

    def offset_of(self, position: Position) -> Offset:
        east, south = position[0] - self.agent_pos[0], position[1] - self.agent_pos[1]
        dx, dy = self.dir_vec.tolist()
        return Offset(right=int(south * dx - east * dy), forward=int(east * dx + south * dy))

    def _look(self, image: EncodedView) -> None:
        self.view = read_view(image)
        x, y = map(int, self.agent_pos)
        dx, dy = self.dir_vec.tolist()
        in_view = (
            (x + forward * dx - right * dy, y + forward * dy + right * dx)
            for (right, forward), cell in self.view.items()
            if cell.kind != "unseen"
        )
        self.visible = {(x, y) for x, y in in_view if 0 <= x < self.width and 0 <= y < self.height}

    def _gen_grid(self, width: int, height: int) -> None:
        # Only the walls come from minigrid: RoomGridLevel's own sampling loop prints each rejection to stdout.
        RoomGrid._gen_grid(self, width, height)
        for (x, y), thing in self.scenario.things.items():
            self.put_obj(_world_object(thing), x, y)
        self.agent_pos = self.scenario.agent
        self.agent_dir = self.scenario.direction
        self.instrs = _instruction(self.scenario)
        self.mission = self.instrs.surface(self)


def _world_object(thing: Thing) -> WorldObj:
    assert thing.colour is not None
    if thing.kind == "door":
        return Door(thing.colour, is_locked=True)
    portable: WorldObj = {"key": Key, "ball": Ball, "box": Box}[thing.kind](thing.colour)
    return portable


def _instruction(scenario: Scenario) -> Instr:
    match scenario.task_type, [ObjDesc(target.kind, target.colour) for target in scenario.targets]:
        case "goto", [target]:
            return GoToInstr(target)
        case "pickup", [target]:
            return PickupInstr(target)
        case "unlock", [door]:
            return OpenInstr(door)
        case "putnext", [moved, fixed]:
            return PutNextInstr(moved, fixed)
        case "pickup_then_goto", [taken, visited]:
            return BeforeInstr(PickupInstr(taken), GoToInstr(visited))
        case "goto_after_pickup", [taken, visited]:
            return AfterInstr(GoToInstr(visited), PickupInstr(taken))
    raise ValueError(f"No {scenario.task_type} mission names {len(scenario.targets)} things.")
