"""The desk as an environment. The agent looks up the orders, and then has one call to settle the request."""

import re
from random import Random
from typing import Literal

from envs.desk.cases import REFUND_DAYS, draw_case
from envs.errors import BadInputError
from envs.protocol import Advice, Briefing, Demonstration, EnvOptions, Observation, Task, Turn
from envs.registry import BENCHMARKS
from envs.tool_calls import call_action, normal_tools, parse_call
from envs.tool_world import schema_of

_SPLITS, _TYPES = BENCHMARKS["desk"].splits, BENCHMARKS["desk"].task_types
_LISTED = 200
# Lower numbers are kept for the demonstrations.
_NUMBERS = range(10, 10**7)
_INSTRUCTION = f"""\
You work at a shop's desk. Find the customer's orders, and then settle the request with one call. Refund an order that \
is at most {REFUND_DAYS} days old. Cancel one that is still packing. Escalate any other."""


def find_orders(email: str) -> None:
    """List a customer's orders."""


def refund(order: int, reason: Literal["damaged", "wrong_item", "unwanted"]) -> None:
    """Pay an order back."""


def cancel(order: int) -> None:
    """Stop an order."""


def escalate(order: int) -> None:
    """Hand it to a manager."""


_TOOLS = normal_tools(list(map(schema_of, (find_orders, refund, cancel, escalate))))


class Desk:
    replayable = True

    def __init__(self, options: EnvOptions) -> None:
        self._options = options

    def tasks(self) -> list[Task]:
        options, types = self._options, self._options.task_types or _TYPES
        numbers = Random(f"{options.split} {options.seed}").sample(_NUMBERS, max(_LISTED, options.episodes or 0))
        return [self.task(f"{options.split}/{types[at % len(types)]}/{number}") for at, number in enumerate(numbers)]

    def task(self, task_id: str) -> Task:
        if not (found := re.fullmatch(rf"(?:{'|'.join(_SPLITS)})/({'|'.join(_TYPES)})/[0-9]{{1,18}}", task_id)):
            raise BadInputError(
                f"{task_id!r} is not a task of the desk. The form is split/type/number, as in test/refund/17."
            )
        return Task(task_id, found[1])

    def reset(self, task_id: str) -> Observation:
        self._case, self._has_looked, self._is_over = draw_case(task_id, self.task(task_id).type), False, False
        return self._seen("A customer has written.")

    def step(self, action: str) -> Observation:
        name, arguments = parse_call(action) or ("", {})
        if name == "find_orders":
            if arguments.get("email") != self._case.email:
                return self._seen("No customer has that address.")
            self._has_looked = True
            return self._seen("\n".join(f"{item}: {facts}" for item, facts in self._world().items()))
        if not any(order.id == arguments.get("order") for order in self._case.orders):
            return self._seen("The customer has no such order.")
        won, self._is_over = (name, arguments) == parse_call(self._case.resolution()[0]), True
        text = "The request is settled." if won else "That is against the policy, or not what was asked."
        return Observation(self._case.request, text, (), float(won), done=True, success=won, world=self._world())

    def advice(self) -> Advice | None:
        if self._is_over:
            return None
        if self._has_looked:
            return Advice(*self._case.resolution())
        return Advice(call_action("find_orders", {"email": self._case.email}), "I have not seen the orders yet.")

    def briefing(self) -> Briefing:
        return Briefing(_INSTRUCTION, tuple(_demonstration(f"train/{kind}/1") for kind in _TYPES))

    def close(self) -> None:
        pass

    def _seen(self, text: str) -> Observation:
        return Observation(self._case.request, text, (), world=self._world(), tools=_TOOLS)

    def _world(self) -> dict[str, str]:
        return {one.item: f"order {one.id}, {one.status}, {one.days} days" for one in self._case.orders}


def _demonstration(task_id: str) -> Demonstration:
    desk, turns = Desk(EnvOptions("train")), []
    seen = desk.reset(task_id)
    while advice := desk.advice():
        turns.append(Turn(seen.text, advice.reason, advice.action))
        seen = desk.step(advice.action)
    return Demonstration(seen.goal, tuple(turns))
