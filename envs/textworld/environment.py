"""TextWorld behind the `Environment` protocol."""

import re
import warnings
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

from envs.errors import BadInputError, RunError, first_sentence, unknown_name
from envs.protocol import Advice, Briefing, Dataset, EnvOptions, Observation, Task
from envs.textworld.games import Games, check_story

_BRIEFING = Briefing(
    "You are playing a text adventure. Do what the task says, with commands such as: go north, open box, "
    "take key from box, unlock door with key, put key on table, insert key into box."
)
_DEFAULT_GOAL = "win the game"
_WANTED = ("admissible_commands", "policy_commands", "objective", "description", "inventory", "score", "max_score")
# The closing tally with its offer to restart, or else the prompt and the status line.
_NOT_THE_STORY = re.compile(r"\n(You scored \d+ out of .*|>[^\n]*)\Z", re.DOTALL)
# Without a seed the interpreter takes the time, and 0 counts as none.
_INTERPRETER_SEED = 1
# All games are read by one parser, which keeps its place in itself.
_ONE_AT_A_TIME = Lock()


class TextWorld:
    _state: Any
    _walkthrough: list[str]
    """What is left of it, or nothing once the agent has strayed."""

    def __init__(self, options: EnvOptions) -> None:
        # A data folder that is named `textworld` has a spec too, but no origin.
        if not getattr(find_spec("textworld"), "origin", None):
            raise BadInputError('TextWorld is not installed. Run `pip install ".[textworld]"` in the checkout.')
        self._games = Games(options)
        self._game: Any = None

    def tasks(self) -> list[Task]:
        return self._games.tasks()

    def task(self, task_id: str) -> Task:
        return self._games.task(task_id)

    def dataset(self) -> Dataset:
        return self._games.dataset()

    def reset(self, task_id: str) -> Observation:
        self.close()
        with _ONE_AT_A_TIME:
            self._game, self._state = _start(self._games.path(task_id))
        self._walkthrough = list(self._state["extra.walkthrough"] or [])
        # The opening text is a banner, the goal and then this.
        return self._observe(self._state["description"])

    def step(self, action: str) -> Observation:
        if self._state["won"] or self._state["lost"]:
            raise RunError("The episode is over, so it cannot take another action.")
        if action not in self._state["admissible_commands"]:
            raise unknown_name("action", action, self._state["admissible_commands"])
        with _ONE_AT_A_TIME:
            self._state, _, _ = self._game.step(action)
        self._walkthrough = self._walkthrough[1:] if self._walkthrough[:1] == [action] else []
        return self._observe(_NOT_THE_STORY.sub("", self._state["feedback"]))

    def advice(self) -> Advice | None:
        """The walkthrough's next command or, off it, that of the plan which TextWorld keeps up to date."""
        if not (self._state["won"] or self._state["lost"]):
            for action in [*self._walkthrough[:1], *self._state["policy_commands"][:1]]:
                if action in self._state["admissible_commands"]:
                    return Advice(action, f"Next I should {action}.", is_guess=True)
        return None

    def briefing(self) -> Briefing:
        return _BRIEFING

    def close(self) -> None:
        with _ONE_AT_A_TIME:
            if self._game:
                self._game.close()
                self._game = None

    def _observe(self, text: str) -> Observation:
        state = self._state
        return Observation(
            goal=_tidied(state["objective"]) or _DEFAULT_GOAL,
            text=_tidied(text),
            actions=tuple(state["admissible_commands"]),
            reward=float(state["won"]),
            done=state["won"] or state["lost"],
            success=state["won"],
            world={
                "room": _tidied(state["description"]),
                "inventory": _tidied(state["inventory"]),
                "points": f"{state['score']} of {state['max_score']}",
            },
        )


def _start(path: Path) -> tuple[Any, Any]:
    """The running game and its first state."""
    import textworld

    # The interpreter says so of every game that is not one of the classics that it knows.
    warnings.filterwarnings("ignore", ".* is not fully supported", module="jericho")
    try:
        check_story(path)
        game = textworld.start(str(path), textworld.EnvInfos(**dict.fromkeys(_WANTED, True), extras=["walkthrough"]))
    except BadInputError:
        raise
    except Exception as error:
        raise BadInputError(
            f"TextWorld cannot load {path} with its .json ({type(error).__name__}: {first_sentence(error)}). "
            "Copy both again, or remake them with `tw-make --force`."
        ) from None
    game.seed(_INTERPRETER_SEED)
    return game, game.reset()


def _tidied(text: str | None) -> str:
    return "\n".join(filter(None, map(str.strip, (text or "").splitlines())))
