"""Advice at every step of an episode, whoever chooses the actions."""

from collections.abc import Callable

from envs.babyai.actions import admissible_actions
from envs.babyai.bot import Bot
from envs.babyai.level import Level
from envs.babyai.reasons import explain
from envs.babyai.rule_of_thumb import RuleOfThumb
from envs.protocol import Advice


class Expert:
    """Works out its advice after each action, asked or not, so asking cannot change what it says later."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._bot = Bot(level)
        self._plain = RuleOfThumb(level)
        self.advice = self._consult(self._bot.start_over)

    def follow(self, action: str) -> None:
        """Catch up with an action that has just run."""
        self._plain.follow(action)
        if self._level.done:
            self.advice = None
            return
        # Off its plan, minigrid's bot undoes even useful actions, and raises DisappearedBoxError for any opened box.
        on_plan = self.advice and self.advice.action == action and self._bot.clause is self._level.current_clause()
        continued = self._consult(lambda: self._bot.carry_on(action)) if on_plan else None
        self.advice = continued or self._consult(self._bot.start_over)

    def _consult(self, suggest: Callable[[], str | None]) -> Advice | None:
        try:
            action = suggest()
        except Exception:  # The bot meets a dead end with a bare assertion, or with whatever a missing path causes.
            return None
        if action is None or action not in admissible_actions(self._level.view):
            return None
        plain = self._plain.advice
        assert plain is not None
        return Advice(action, explain(self._bot, action), plain.review, plain.action)
