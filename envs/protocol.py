"""What the agent needs from a text world."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class Task:
    """One problem. Its id alone fixes it, in any process."""

    id: str
    type: str


@dataclass(frozen=True)
class Observation:
    """What the agent has before it after a reset or an action."""

    goal: str
    text: str
    actions: tuple[str, ...]
    """The admissible actions: distinct, in a fixed order, and at least one unless `done` or there are `tools`."""
    reward: float = 0.0
    done: bool = False
    success: bool = False
    world: dict[str, Any] = field(default_factory=dict)
    """A JSON snapshot for the inspector, whose `kind` picks the view. The agent never sees it."""
    blank: tuple[str, str] | None = None
    """Where the agent writes its own actions: the text before and after its words, as in `("search[", "]")`."""
    truncated: bool = False
    """The environment's own step cap made it `done`."""
    tools: Sequence[dict[str, Any]] = ()
    """What the agent may call: each has a `name`, a `description`, and `parameters` as a JSON schema."""

    @property
    def is_open(self) -> bool:
        """Whether the agent may write actions that are not listed."""
        return bool(self.blank or self.tools)


TRY_SOMETHING_NEW = "Try something new."
"""How a review ends when no action that was tried can help, as in a search."""


@dataclass(frozen=True)
class Advice:
    """An admissible action that the expert would take now, and one line on why."""

    action: str
    reason: str
    review: str | None = None
    """The same as a critic would put it, taking stock of the history first. Without it, `reason` is taught."""
    review_action: str | None = None
    """The action that `review` leads to, where it follows a plainer rule than the expert's. By default, `action`."""
    is_guess: bool = False
    """Nothing that the agent has seen settles this action. A thought that named it would hide the actor's doubt."""


@dataclass(frozen=True)
class Turn:
    """An observation, and what was thought and done about it."""

    observation: str
    thought: str
    action: str
    is_guess: bool = False
    """As in `Advice`. An actor that chooses when to think is not shown this thought."""


@dataclass(frozen=True)
class Demonstration:
    goal: str
    turns: tuple[Turn, ...]


@dataclass(frozen=True)
class Briefing:
    """What a prompt says before the task: the world's rules, and worked examples with the most relevant first."""

    instruction: str
    demonstrations: tuple[Demonstration, ...] = ()
    gist: str = ""
    """The steps that the examples share, for the critic, which is shown no example."""


@dataclass(frozen=True)
class EnvOptions:
    """Which tasks an environment offers. An environment ignores the options that do not apply to it."""

    split: str
    task_types: tuple[str, ...] = ()
    """Empty means all."""
    data: Path | None = None
    seed: int = 0
    episodes: int | None = None
    """How many tasks are wanted, for a world that generates them."""
    all_actions: bool = False
    goals: str = "human"
    """WebShop's kind of goals: human or synthetic."""
    on_progress: Callable[[str, float], None] = lambda doing, share: None
    """Told how far slow one-time work has come, from 0 to 1."""


@dataclass(frozen=True)
class Dataset:
    """What an environment's optional `dataset()` method says of its data. It is stored with each run."""

    facts: dict[str, Any] = field(default_factory=dict)
    caveats: tuple[str, ...] = ()
    """Why scores on it are not the benchmark's own, each a sentence that is shown beside them."""


class Environment(Protocol):
    """Plays one episode at a time. Calls block, never overlap, and may come from any thread.

    It is built from `EnvOptions`, cheaply, and raises `BadInputError` then if its data or packages are missing.
    The caller applies the step cap, and calls `step`, `advice` and `briefing` only after a `reset`.
    One that offers tools is never made to repeat a call, unless it has `replayable = True`.
    """

    def tasks(self) -> list[Task]:
        """The tasks of the chosen split and types, in a fixed order."""

    def task(self, task_id: str) -> Task:
        """The task that a user named, or `BadInputError`."""

    def reset(self, task_id: str) -> Observation: ...

    def step(self, action: str) -> Observation: ...

    def advice(self) -> Advice | None:
        """The expert's next action, whoever chose the earlier ones. Asking changes nothing."""

    def briefing(self) -> Briefing:
        """The instruction and demonstrations that fit the current task."""

    def close(self) -> None:
        """Release processes and files. Safe to call twice."""
