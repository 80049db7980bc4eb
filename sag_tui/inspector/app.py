"""The app: it owns the stores and the loaded models, and opens the screens."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from engine.agent.agent import LoadedModels
from engine.core.records import Origin
from engine.core.settings import Settings
from engine.run.variant import fork_settings
from engine.store import Store
from envs.errors import BadInputError
from sag_tui.demo import demo_store
from sag_tui.inspector import navigation
from sag_tui.inspector.loader import AgentLoader
from sag_tui.inspector.screens.base import COMMON_KEYS, POLL_SECONDS, Page
from sag_tui.inspector.screens.compare import CompareScreen
from sag_tui.inspector.screens.differences import DifferencesScreen
from sag_tui.inspector.screens.home import HomeScreen
from sag_tui.inspector.screens.live import LiveScreen
from sag_tui.inspector.screens.replay import ReplayScreen
from sag_tui.inspector.screens.run import RunScreen
from sag_tui.inspector.screens.runs import RunsScreen
from sag_tui.inspector.screens.search import SearchScreen
from sag_tui.inspector.screens.what_if import WhatIfDialog
from sag_tui.inspector.screens.why import WhyDialog
from sag_tui.inspector.session import Session
from sag_tui.text import printable

_STDIN = 0


class Inspector(App[None]):
    TITLE = "sag-tui"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [*COMMON_KEYS, Binding("ctrl+c", "interrupt", show=False, priority=True)]

    def __init__(self, db: Path, opening: Callable[["Inspector"], None] | None = None) -> None:
        """`opening` shows the first screen, which is otherwise the home screen."""
        super().__init__()
        self.VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]
        self._db, self._opening = db, opening
        self._models: LoadedModels = {}
        self._stores = ExitStack()

    @cached_property
    def store(self) -> Store:
        """Opened on first use, so that looking at the demo leaves no file behind."""
        return self._stores.enter_context(closing(Store(self._db)))

    @cached_property
    def _demo(self) -> Store:
        return self._stores.enter_context(demo_store())

    def on_mount(self) -> None:
        if not self.is_headless and hasattr(signal, "SIGHUP"):
            for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(stop, self.action_interrupt)
            # SIGHUP goes only to the terminal's first process, which may not pass it on.
            self.set_interval(POLL_SECONDS, lambda: None if os.isatty(_STDIN) else self.action_interrupt())
        if self._opening:
            self._opening(self)
        else:
            self.push_screen(HomeScreen())

    def on_unmount(self) -> None:
        self._stores.close()

    def action_interrupt(self) -> None:
        self.exit(return_code=128 + signal.SIGINT)

    def watch_live(self, settings: Settings, notice: str | None = None) -> None:
        self._push(lambda: LiveScreen(Session(settings, self.store, self._models, notice=notice)))

    def browse(self, run: str | None = None, episode: int | None = None, step: int | None = None) -> None:
        self._push(
            lambda: _reading(self.store, [run], RunScreen) if run else RunsScreen(self.store, f"Runs in {self._db}")
        )
        if run and episode is not None:
            self._push(lambda: _reading(self.store, [run], partial(ReplayScreen, number=episode, step=step)))

    def compare_runs(self, a: str, b: str) -> None:
        self._push(lambda: _reading(self.store, [a, b], DifferencesScreen))

    def show_demo(self) -> None:
        self.push_screen(RunsScreen(self._demo, "Demo: real recordings of a small model on generated tasks"))

    def on_open_live(self, wanted: navigation.OpenLive) -> None:
        self.watch_live(wanted.settings, wanted.notice)

    def on_open_runs(self) -> None:
        self.browse()

    def on_open_demo(self) -> None:
        self.show_demo()

    def on_open_run(self, wanted: navigation.OpenRun) -> None:
        self._push(lambda: _reading(wanted.store, [wanted.run.id], RunScreen))

    def on_open_episode(self, wanted: navigation.OpenEpisode) -> None:
        replay = partial(
            ReplayScreen, number=wanted.number, listed=wanted.listed, following=wanted.following, step=wanted.step
        )
        self._push(lambda: _reading(wanted.store, [wanted.run.id], replay))

    def on_open_search(self, wanted: navigation.OpenSearch) -> None:
        self.push_screen(SearchScreen(wanted.store))

    def on_open_fork(self, wanted: navigation.OpenFork) -> None:
        store, origin = wanted.store, wanted.origin
        notice = "A fork of the demo lasts only until you quit." if store is vars(self).get("_demo") else None

        def screen() -> LiveScreen:
            settings = wanted.variant.settings if wanted.variant else fork_settings(store, origin.run)
            return LiveScreen(Session(settings, store, self._models, origin, notice, wanted.variant))

        self._push(screen)

    def on_open_comparison(self, wanted: navigation.OpenComparison) -> None:
        self.push_screen(CompareScreen(wanted))

    def on_open_differences(self, wanted: navigation.OpenDifferences) -> None:
        self._push(lambda: _reading(wanted.store, [wanted.a.id, wanted.b.id], DifferencesScreen))

    def on_open_why(self, wanted: navigation.OpenWhy) -> None:
        if not self._show_rescue(wanted):
            self._push(lambda: WhyDialog(wanted, AgentLoader(self._models)), lambda _: self._show_rescue(wanted))

    def _show_rescue(self, wanted: navigation.OpenWhy) -> bool:
        """Whether there is one to show."""
        rescue = wanted.store.rescues(wanted.run).get(wanted.episode)
        if rescue is None:
            return False
        store, run = wanted.store, wanted.run
        sides = [("Original", store.episode(run, wanted.episode)), ("Rescue", store.rescued(run, rescue))]
        remark = f"★ At step {rescue.step}, {rescue.action} wins."
        fork = navigation.OpenFork(store, Origin(run, wanted.episode, rescue.step))
        self.on_open_comparison(navigation.OpenComparison(sides, rescue.step, remark, rescue, fork))
        return True

    def on_open_what_if(self, wanted: navigation.OpenWhatIf) -> None:
        self._push(lambda: WhatIfDialog(wanted, AgentLoader(self._models)))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for binding in screen.keys() if isinstance(screen, Page) else ():
            explanation = f"{binding.tooltip} ({self.get_key_display(binding)})"
            yield SystemCommand(binding.description, explanation, partial(self.run_action, binding.action, screen))
        yield SystemCommand("Theme", "Choose among all the themes.", self.action_change_theme)

    def _push(self, make: Callable[[], Screen[Any]], then: Callable[[Any], object] = lambda answer: None) -> None:
        try:
            self.push_screen(make(), then)  # type: ignore[arg-type]
        except BadInputError as error:
            self.clear_notifications()
            self.notify(printable(str(error)), severity="error", markup=False)


def _reading(store: Store, references: Sequence[str | int], make: Callable[..., Page]) -> Page:
    """A screen on these runs as they are now. While it is open, nobody can delete them."""
    runs = [store.run(reference) for reference in references]
    with ExitStack() as held:
        held.enter_context(store.reading(*(run.id for run in runs)))
        page = make(store, *runs)
        page.held.enter_context(held.pop_all())
    return page
