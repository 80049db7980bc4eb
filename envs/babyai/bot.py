"""minigrid's bot, made able to start in the middle of an episode and to give up."""

# The methods inherited from minigrid have no annotations.
# mypy: disable-error-code="no-untyped-call"

from typing import Any

from minigrid.core.world_object import WorldObj
from minigrid.envs.babyai.core.verifier import GoToInstr, Instr, ObjDesc, OpenInstr, PickupInstr, PutNextInstr
from minigrid.utils.baby_ai_bot import BabyAIBot, DropSubgoal, GoNextToSubgoal, OpenSubgoal, PickupSubgoal, Subgoal

from envs.babyai.actions import ACTIONS
from envs.babyai.level import Level
from envs.babyai.scenario import Position
from envs.babyai.view import Offset

MAX_NEW_SUBGOALS_PER_STEP = 60


class GoingInCirclesError(Exception):
    """The bot keeps changing its plan without settling on an action."""


class _BoundedStack(list[Subgoal]):
    """minigrid's planning loop has no limit, but each pass adds or removes a subgoal, so limiting additions ends it."""

    allowance = 0

    def append(self, subgoal: Subgoal) -> None:
        if self.allowance == 0:
            raise GoingInCirclesError
        self.allowance -= 1
        super().append(subgoal)


class Bot(BabyAIBot):
    """Works on one clause of the mission at a time, and remembers what it has seen from one plan to the next."""

    stack: _BoundedStack

    def __init__(self, level: Level) -> None:
        super().__init__(level)
        self.level = level
        self.clause = level.current_clause()

    def start_over(self) -> str | None:
        """Plan from the world as it is now, and suggest the first action."""
        self._process_obs()
        self.clause = self.level.current_clause()
        self.stack = _BoundedStack(reversed(self._subgoals()))
        return self._suggest(None)

    def carry_on(self, action: str) -> str | None:
        """Suggest the action that follows its last suggestion, which has just run."""
        return self._suggest(ACTIONS.index(action))

    def destination(self, subgoal: GoNextToSubgoal) -> Position:
        target: Any = subgoal.datum
        if isinstance(target, ObjDesc):
            _, target = self._find_obj_pos(target, adjacent=subgoal.reason == "PutNext")
        elif isinstance(target, WorldObj):
            target = target.cur_pos
        return int(target[0]), int(target[1])

    def must_turn_around(self, destination: Position) -> bool:
        """Whether the route starts at the cell behind the agent, so that a turn either way will do."""
        path, _, _ = self._shortest_path(lambda position, _: position == destination, try_with_blockers=True)
        return bool(path) and self.level.offset_of(path[0]) == Offset(right=0, forward=-1)

    def _suggest(self, action_taken: int | None) -> str | None:
        for subgoal in self.stack:
            if isinstance(subgoal.datum, ObjDesc):
                subgoal.datum.find_matching_objs(self.level)
        self.stack.allowance = MAX_NEW_SUBGOALS_PER_STEP
        suggestion = self.replan(action_taken)
        return None if suggestion == self.level.actions.done else ACTIONS[suggestion]

    def _process_obs(self) -> None:
        """Reuse the level's view: working it out again is the slowest part of a step."""
        for position in self.level.visible:
            self.vis_mask[position] = True

    def _process_instr(self, instr: Instr) -> None:
        """Leave planning to `start_over`: minigrid's plan assumes empty hands and an untouched mission."""

    def _subgoals(self) -> list[Subgoal]:
        """In the order they are to be done."""
        clause, held = self.clause, self.level.carrying
        if isinstance(clause, GoToInstr):
            return [self._go_to(clause.desc)]
        if isinstance(clause, PickupInstr):
            return self._fetch(clause.desc)
        if isinstance(clause, PutNextInstr):
            fetch = [] if held in clause.desc_move.obj_set else self._fetch(clause.desc_move)
            return [*fetch, self._go_to(clause.desc_fixed, "PutNext"), DropSubgoal(self)]
        assert isinstance(clause, OpenInstr)
        has_key = held is not None and (held.type, held.color) == ("key", clause.desc.obj_set[0].color)
        # With empty hands, the bot adds the trip for the key itself once it has seen the door.
        return [*([] if has_key else self._empty_hands()), self._go_to(clause.desc, "Open"), OpenSubgoal(self)]

    def _go_to(self, target: ObjDesc, purpose: str | None = None) -> Subgoal:
        # A copy, because refreshing the mission's own description would change what counts as success.
        return GoNextToSubgoal(self, ObjDesc(target.type, target.color), reason=purpose)

    def _fetch(self, target: ObjDesc) -> list[Subgoal]:
        return [*self._empty_hands(), self._go_to(target), PickupSubgoal(self)]

    def _empty_hands(self) -> list[Subgoal]:
        return [GoNextToSubgoal(self, self._find_drop_pos()), DropSubgoal(self)] if self.level.carrying else []
