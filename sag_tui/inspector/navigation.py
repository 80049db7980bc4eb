"""The messages by which a screen asks the app for another screen, so that no screen imports the next."""

from collections.abc import Callable
from dataclasses import dataclass

from textual.message import Message

from engine.agent.agent import Agent
from engine.core.records import Episode, Origin, Run, Step
from engine.core.settings import Settings
from engine.store import Store


@dataclass
class OpenLive(Message):
    settings: Settings
    notice: str | None


class OpenRuns(Message):
    """The list of the user's runs."""


class OpenDemo(Message):
    """The list of the demo's runs."""


@dataclass
class OpenRun(Message):
    store: Store
    run: Run


@dataclass
class OpenEpisode(Message):
    store: Store
    run: Run
    number: int
    listed: Callable[[], list[int]]
    """The numbers of the episodes that the run's page lists now, in its order."""
    following: bool = False


@dataclass
class OpenFork(Message):
    store: Store
    origin: Origin


@dataclass
class OpenComparison(Message):
    store: Store
    fork: Run


@dataclass
class OpenRescoring(Message):
    store: Store
    episode: Episode
    step: Step
    agent: Agent | None
    """The one that is playing the episode. Without it the actor has to be loaded."""
