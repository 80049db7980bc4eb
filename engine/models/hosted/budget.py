"""Keep what a run's servers may charge within --max-cost."""

import math
import re
from collections import Counter
from collections.abc import Callable

from engine.core.cost import Bill, Bills, cost_at_most
from engine.core.records import Role
from engine.core.settings import Settings
from engine.models.hosted.quirks import Messages
from envs.errors import BudgetSpentError

_PROSE = re.compile(rb"[A-Za-z ]")
_TEMPLATE_TOKENS = 8


def generous_count(messages: Messages) -> int:
    """More tokens than a server's tokeniser should find: one for three letters, and one for any other byte."""
    text = "".join(text for _, text in messages).encode(errors="replace")
    prose = len(_PROSE.findall(text))
    return math.ceil(prose / 3) + len(text) - prose + _TEMPLATE_TOKENS * len(messages)


class Budget:
    """A request is put on the bill at its worst before it is sent, so that one which never returns is counted."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.bills: dict[Role, Bill] = {}
        self._on_billed: Callable[[Role, Bill], None] | None = None
        # Servers add text of their own to a prompt, and some leave reasoning out of the limit.
        self._prompt_overrun, self._output_overrun = Counter[Role](), Counter[Role]()

    def charge_to(self, spent: Bills, on_billed: Callable[[Role, Bill], None]) -> None:
        """Keep the bills in a ledger that has `spent` on it already. The first ledger also pays for the probes."""
        unrecorded = {} if self._on_billed else self.bills
        self.bills, self._on_billed = dict(spent), on_billed
        for role, bill in unrecorded.items():
            self._add(role, bill)

    def reserve(self, role: Role, prompt_tokens: int, limit: int) -> Bill:
        prompt_tokens += self._prompt_overrun[role]
        worst = Bill(prompt_tokens, limit + self._output_overrun[role], cache_write_tokens=prompt_tokens)
        at_worst = self.bills | {role: self.bills.get(role, Bill()) + worst}
        if self._settings.max_cost and cost_at_most(self._settings, at_worst) > self._settings.max_cost:
            spent = cost_at_most(self._settings, self.bills)
            raise BudgetSpentError(f"Stopped at ${spent:.4f}, since the next call could pass --max-cost.")
        self._add(role, worst)
        return worst

    def settle(self, role: Role, reserved: Bill, charged: Bill) -> None:
        self._prompt_overrun[role] += max(0, charged.prompt_tokens - reserved.prompt_tokens)
        self._output_overrun[role] += max(0, charged.output_tokens - reserved.output_tokens)
        self._add(role, charged - reserved)

    def _add(self, role: Role, change: Bill) -> None:
        self.bills[role] = self.bills.get(role, Bill()) + change
        if self._on_billed:
            self._on_billed(role, change)
