"""How far an evaluation is: a bar on a terminal, and a line an episode in a log."""

import time
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from engine.analysis.metrics import counted, hosted_usage, totals
from engine.core.events import Acted, Driver, EpisodeEnded, Event, Training, Updated
from engine.core.records import Episode, Run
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
        earlier = totals(counted(store.episodes(run.id)))
        self._earlier, self._steps = earlier.episodes, 0
        # Running totals, since reading them from the store would take longer with each episode.
        self._ended, self._won = earlier.episodes, earlier.successes
        self._critic_calls, self._tokens = earlier.critic_calls, earlier.tokens
        self._cost: float | None = None
        self._costed_at = 0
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
                self._episode_ended(episode)
            case Training(_, losses, total_steps):
                self._bar.update(self._task, description=f"{self._standing} · training {len(losses)}/{total_steps}")
            case Updated(update):
                self._print(update_summary(update))

    def _episode_ended(self, episode: Episode) -> None:
        self._ended += 1
        self._won += episode.ending == "success"
        self._critic_calls += sum(len(step.critiques) for step in episode.steps)
        self._tokens += sum(step.tokens for step in episode.steps)
        settings, planned = self._run.settings, len(self._run.tasks)
        left = (time.monotonic() - self._started) / (self._ended - self._earlier) * (planned - self._ended)
        calls = (
            plural(self._critic_calls, "critic call") if settings.has_critic else f"{abbreviated(self._tokens)} tokens"
        )
        # Only the store knows all that was billed. Asking it at each 2% of growth keeps the work linear.
        if settings.input_price is not None and (self._ended >= self._costed_at * 1.02 or self._ended == planned):
            self._cost, self._costed_at = hosted_usage(self._store, self._run)["cost"], self._ended
        if self._cost is not None:
            calls += f" · {dollars(self._cost)}"
        self._standing = f"{self._won / self._ended:.0%} success · {calls} · {duration(left)} left"
        self._bar.update(self._task, completed=self._ended, description=self._standing)
        if not self._console.is_terminal:
            self._print(f"{self._ended}/{planned} · {self._standing}")

    def _print(self, line: str) -> None:
        self._console.print(printable(line), soft_wrap=True)
