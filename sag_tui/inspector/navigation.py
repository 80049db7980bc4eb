"""The messages by which a screen asks the app for another screen, so that no screen imports the next."""

from collections.abc import Callable
from dataclasses import dataclass

from textual.message import Message

from engine.core.records import Episode, Origin, Rollout, Run, Step
from engine.core.settings import Settings
from engine.run.variant import Variant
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
    listed: Callable[[], list[int]] | None = None
    """The numbers of the episodes that the run's page lists now, in its order."""
    following: bool = False
    step: int | None = None


@dataclass
class OpenSearch(Message):
    store: Store


@dataclass
class OpenFork(Message):
    store: Store
    origin: Origin
    variant: Variant | None = None


@dataclass
class OpenComparison(Message):
    sides: list[tuple[str, Episode]]
    """Two episodes, each with what to call it."""
    step: int
    remark: str
    rescue: Rollout | None = None
    fork: OpenFork | None = None
    """The one that lets a person try the rescue."""


@dataclass
class OpenDifferences(Message):
    store: Store
    a: Run
    b: Run


@dataclass
class OpenWhy(Message):
    """The episode's rescue beside it, after a search for one if none is known."""

    store: Store
    run: int
    episode: int


@dataclass
class OpenWhatIf(Message):
    store: Store
    episode: Episode
    step: Step
    may_fork: bool
    adapter: str | None = None
    """The one to begin with."""
