"""How far an evaluation is: a bar on a terminal, and a line an episode in a log."""

import time
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from engine.events import Acted, Driver, EpisodeEnded, Event, Training, Updated
from engine.metrics import counted, hosted_usage, totals
from engine.records import Run
from engine.store import Store
from sag_tui.cli.output import console
from sag_tui.text import critic_name, dollars, duration, plural, update_summary


class ProgressDriver(Driver):
    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._run, self._started = store, run, time.monotonic()
        self._console = console(stderr=True)
        columns = BarColumn(bar_width=None), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("starting", total=len(run.tasks))
        self._standing = "first episode"

    def __enter__(self) -> Self:
        settings = self._run.settings
        critic = f", critic {critic_name(settings)}" if self._run.provenance["actor"] else ""
        episodes = plural(len(self._run.tasks), "episode")
        self._print(f"Run {self._run.id}: {episodes} of {settings.env} {settings.split}, {settings.method}{critic}.")
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    async def notice(self, event: Event) -> None:
        match event:
            case Acted(step):
                self._bar.update(self._task, description=f"{self._standing} · step {step.number + 1}")
            case EpisodeEnded():
                self._episode_ended()
            case Training(_, losses, total_steps):
                self._bar.update(self._task, description=f"{self._standing} · training {len(losses)}/{total_steps}")
            case Updated(update):
                self._print(update_summary(update))

    def _episode_ended(self) -> None:
        so_far, planned = totals(counted(self._store.episodes(self._run.id))), len(self._run.tasks)
        left = (time.monotonic() - self._started) / so_far.episodes * (planned - so_far.episodes)
        calls = plural(so_far.critic_calls, "critic call")
        if (cost := hosted_usage(self._store, self._run)["cost"]) is not None:
            calls += f" · {dollars(cost)}"
        self._standing = f"{so_far.success_rate:.0%} success · {calls} · {duration(left)} left"
        self._bar.update(self._task, completed=so_far.episodes, description=self._standing)
        if not self._console.is_terminal:
            self._print(f"{so_far.episodes}/{planned} · {self._standing}")

    def _print(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)
