"""How far an evaluation is: a bar on a terminal, and a line an episode in a log."""

import math
import time
from typing import NamedTuple, Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from engine.analysis.metrics import hosted_usage
from engine.analysis.shortfalls import FIRST_EPISODES, idle_gate
from engine.core.events import Acted, Driver, EpisodeEnded, Event, Training, Updated
from engine.core.records import Episode, Run
from engine.store import Store
from sag_tui.cli.output import console
from sag_tui.text import abbreviated, agent_in_full, dollars, duration, plural, printable, update_summary, world_name

_TRAINED_ON = "SELECT 1 FROM runs WHERE id = ? AND json_type(provenance, '$.trained_on') NOTNULL"


class _Result(NamedTuple):
    won: bool
    critic_calls: int
    tokens: int


class ProgressDriver(Driver):
    """An episode counts once all before it have ended, so a batch shows the figures that --batch 1 would."""

    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._run, self._started = store, run, time.monotonic()
        self._console = console(stderr=True)
        columns = BarColumn(bar_width=None), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("starting", total=len(run.tasks))
        self._standing = "starting"
        # Running totals, since reading them from the store would take longer with each episode.
        self._counted = self._won = self._critic_calls = self._tokens = self._steps = 0
        self._waiting = {
            episode.number: _Result(episode.ending == "success", episode.critic_calls, episode.tokens)
            for episode in store.episodes(run.id)
            if episode.complete
        }
        self._earlier = len(self._waiting)
        while self._count_next():
            pass
        self._cost: float | None = None
        self._costed_at = 0
        self._mark = "*" if run.caveats else ""
        self._gate_judged_at: float = FIRST_EPISODES
        self._bar.update(self._task, completed=self._counted)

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
        calls, tokens = sum(len(step.critiques) for step in episode.steps), sum(step.tokens for step in episode.steps)
        self._waiting[episode.number] = _Result(episode.ending == "success", calls, tokens)
        while self._count_next():
            self._show_standing()
            self._judge_gate()

    def _count_next(self) -> bool:
        if result := self._waiting.pop(self._counted, None):
            self._counted += 1
            self._won += result.won
            self._critic_calls += result.critic_calls
            self._tokens += result.tokens
        return result is not None

    def _judge_gate(self) -> None:
        """Each time that the episodes have doubled, until there is something to say. The last word is the table's."""
        if self._gate_judged_at <= self._counted < len(self._run.tasks):
            idle = idle_gate(self._store, self._run, self._counted)
            self._gate_judged_at = math.inf if idle else 2 * self._counted
            if idle:
                self._print(f"So far {idle[1]}")

    def _show_standing(self) -> None:
        settings, planned, ended = self._run.settings, len(self._run.tasks), self._counted + len(self._waiting)
        left = (time.monotonic() - self._started) / (ended - self._earlier) * (planned - ended)
        calls = (
            plural(self._critic_calls, "critic call") if settings.has_critic else f"{abbreviated(self._tokens)} tokens"
        )
        # Only the store knows all that was billed. Asking it at each 2% of growth keeps the work linear.
        if settings.is_priced and (self._counted >= self._costed_at * 1.02 or self._counted == planned):
            self._cost, self._costed_at = hosted_usage(self._store, self._run)["cost"], self._counted
        if self._cost is not None:
            calls += f" · {dollars(self._cost)}"
        if not self._mark and self._store.query(_TRAINED_ON, [self._run.id]):
            self._mark = "*"
            self._print("* An adapter was trained on tasks that this run plays.")
        self._standing = f"{self._won / self._counted:.0%} success{self._mark} · {calls} · {duration(left)} left"
        self._bar.update(self._task, completed=self._counted, description=self._standing)
        if not self._console.is_terminal:
            self._print(f"{self._counted}/{planned} · {self._standing}")

    def _print(self, line: str) -> None:
        self._console.print(printable(line), soft_wrap=True)
