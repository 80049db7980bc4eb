"""How far an evaluation is: a bar on a terminal, and a line an episode in a log."""

import time
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from engine.analysis.metrics import counted, hosted_usage, totals
from engine.core.events import Acted, Driver, EpisodeEnded, Event, Training, Updated
from engine.core.records import Run
from engine.store import Store
from sag_tui.cli.output import console
from sag_tui.text import abbreviated, agent_in_full, dollars, duration, plural, printable, update_summary, world_name


class ProgressDriver(Driver):
    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._run, self._started = store, run, time.monotonic()
        self._console = console(stderr=True)
        columns = BarColumn(bar_width=None), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("starting", total=len(run.tasks))
        self._standing = "starting"
        self._earlier, self._steps = len(counted(store.episodes(run.id))), 0
        self._bar.update(self._task, completed=self._earlier)

    def __enter__(self) -> Self:
        settings = self._run.settings
        episodes = plural(len(self._run.tasks), "episode")
        batch = f", up to {settings.batch} at once" if min(settings.batch or 1, len(self._run.tasks)) > 1 else ""
        world = f"{world_name(settings.env)} {settings.split}"
        self._print(f"Run {self._run.id}: {episodes} of {world}, {agent_in_full(settings)}{batch}.")
        if self._earlier:
            self._print(f"Resuming after {plural(self._earlier, 'finished episode')}.")
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    async def notice(self, event: Event) -> None:
        match event:
            case Acted():
                self._steps += 1
                self._bar.update(self._task, description=f"{self._standing} · {plural(self._steps, 'step')}")
            case EpisodeEnded(episode):
                if episode.ending == "error":
                    self._print(f"Episode {episode.number} ({episode.task.id}) counts as failed: {episode.error}")
                self._episode_ended()
            case Training(_, losses, total_steps):
                self._bar.update(self._task, description=f"{self._standing} · training {len(losses)}/{total_steps}")
            case Updated(update):
                self._print(update_summary(update))

    def _episode_ended(self) -> None:
        so_far, planned = totals(counted(self._store.episodes(self._run.id))), len(self._run.tasks)
        left = (
            (time.monotonic() - self._started) / max(1, so_far.episodes - self._earlier) * (planned - so_far.episodes)
        )
        settings, calls = self._run.settings, plural(so_far.critic_calls, "critic call")
        if not settings.has_critic:
            calls = f"{abbreviated(so_far.tokens)} tokens"
        if (cost := hosted_usage(self._store, self._run)["cost"]) is not None:
            calls += f" · {dollars(cost)}"
        self._standing = f"{so_far.success_rate:.0%} success · {calls} · {duration(left)} left"
        self._bar.update(self._task, completed=so_far.episodes, description=self._standing)
        if not self._console.is_terminal:
            self._print(f"{so_far.episodes}/{planned} · {self._standing}")

    def _print(self, line: str) -> None:
        self._console.print(printable(line), soft_wrap=True)
