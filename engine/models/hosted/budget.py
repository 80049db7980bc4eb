"""Keep what a server may charge within --max-cost."""

import math
import re
from collections.abc import Callable

from engine.core.cost import Bill, cost_at_most
from engine.core.settings import HostedSettings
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

    def __init__(self, settings: HostedSettings) -> None:
        self._settings = settings
        self.bill = Bill()
        self.on_billed: Callable[[Bill], None] = lambda change: None
        # Servers add text of their own to a prompt, and some leave reasoning out of the limit.
        self._prompt_overrun = self._output_overrun = 0

    def reserve(self, messages: Messages, limit: int) -> Bill:
        prompt_tokens = generous_count(messages) + self._prompt_overrun
        worst = Bill(prompt_tokens, limit + self._output_overrun, cache_write_tokens=prompt_tokens)
        if self._settings.max_cost and cost_at_most(self._settings, self.bill + worst) > self._settings.max_cost:
            spent = cost_at_most(self._settings, self.bill)
            raise BudgetSpentError(f"Stopped at ${spent:.4f}, since the next call could pass --max-cost.")
        self._add(worst)
        return worst

    def settle(self, reserved: Bill, charged: Bill) -> None:
        self._prompt_overrun += max(0, charged.prompt_tokens - reserved.prompt_tokens)
        self._output_overrun += max(0, charged.output_tokens - reserved.output_tokens)
        self._add(charged - reserved)

    def _add(self, change: Bill) -> None:
        self.bill += change
        self.on_billed(change)
