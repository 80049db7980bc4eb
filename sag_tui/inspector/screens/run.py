"""One run: its progress, and its episodes to sort, search and filter."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Label

from engine.analysis.breakdowns import by_adapter
from engine.analysis.metrics import counted, hosted_usage, pass_rates, totals
from engine.analysis.rescues import is_lost
from engine.core.records import EpisodeSummary, Run
from engine.store import Store
from engine.store.search import Hit
from sag_tui.inspector.navigation import OpenEpisode, OpenRuns, OpenWhy
from sag_tui.inspector.screens.base import POLL_SECONDS, Page, key
from sag_tui.inspector.views.progress import progress_lines, version_lines
from sag_tui.inspector.widgets.pane import Note
from sag_tui.inspector.widgets.search_box import SearchBox
from sag_tui.inspector.widgets.table import Column, Table
from sag_tui.text import (
    abbreviated,
    agent_name,
    dollars,
    outcome_word,
    pass_labels,
    plural,
    printable,
    won_words,
    world_name,
)


def _outcome(episode: EpisodeSummary) -> str:
    return outcome_word(episode.ending)


def _names(episode: EpisodeSummary) -> str:
    return f"{episode.goal} {episode.task.id}".lower()


_TASK: Column[EpisodeSummary] = Column("task", lambda episode: episode.goal)
_CRITIC_CALLS: Column[EpisodeSummary] = Column(
    "critic", lambda episode: str(episode.critic_calls), 7, lambda episode: episode.critic_calls
)
_COLUMNS: list[Column[EpisodeSummary]] = [
    Column("#", lambda episode: str(episode.number), 4, lambda episode: episode.number),
    Column("outcome", lambda episode: _outcome(episode) + (" P" if episode.steered else ""), 12),
    Column("type", lambda episode: episode.task.type, 12),
    _TASK,
    Column("steps", lambda episode: str(episode.steps), 6, lambda episode: episode.steps),
    Column(
        "loops", lambda episode: f"↻ {episode.repeats}" if episode.repeats else "", 6, lambda episode: episode.repeats
    ),
    _CRITIC_CALLS,
    Column("tokens", lambda episode: abbreviated(episode.tokens), 7, lambda episode: episode.tokens),
]
_FACETS: dict[str, Callable[[EpisodeSummary], str]] = {
    "outcome": lambda episode: "✗ lost" if episode.ending in ("failure", "step_limit") else _outcome(episode),
    "loops": lambda episode: "loops" if episode.repeats else "no loop",
    "type": lambda episode: episode.task.type,
    "critic": lambda episode: "critic asked" if episode.critic_calls else "no critic",
}


class RunScreen(Page):
    AUTO_FOCUS = "Table"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "Search", "Show the episodes that hold a text, and open them at its step.", show=True),
        key("o", "filter('outcome')", "Outcome", "Show one outcome at a time.", show=True),
        key("t", "filter('type')", "Type", "Show one task type at a time.", show=True),
        key("c", "filter('critic')", "Critic", "Show the episodes with critic calls, or those without.", show=True),
        key("l", "filter('loops')", "Loops", "Show the episodes that repeat a step, or those that do not.", show=True),
        key("w", "why", "Why", "Find one action that wins this lost episode, or the next lost one.", show=True),
        key("s", "sort", "Sort", "Sort by the next column. Clicking a heading works too.", show=True),
        key("S", "reverse", "Reverse", "Reverse the order."),
        key("F", "follow", "Follow", "Follow the latest episode of a run that is still being written."),
    ]

    def __init__(self, store: Store, run: Run) -> None:
        super().__init__()
        self._asked_why: int | None = None
        self._store, self._run = store, run
        self._seen: object = None
        self._episodes: list[EpisodeSummary] = []
        self._filters: dict[str, str | None] = dict.fromkeys(_FACETS)
        self._hits: dict[int, Hit] = {}
        columns = [replace(column, text=self._task_or_hit) if column is _TASK else column for column in _COLUMNS]
        self._table = Table([column for column in columns if run.settings.has_critic or column is not _CRITIC_CALLS])
        self._search = SearchBox(self._find)
        self._search.display = False

    def compose(self) -> ComposeResult:
        yield Note(id="heading")
        for caveat in self._run.caveats:
            yield Label(printable(caveat), classes="caveat", markup=False)
        yield Note("Over the episodes", id="progress")
        yield Note("By adapter version", id="versions")
        yield self._table
        yield self._search
        yield Note(id="status")
        yield self.footer()

    def on_mount(self) -> None:
        self._reload()
        self.set_interval(POLL_SECONDS, lambda: self._reload() if self.is_active else None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._run.settings.has_critic or parameters != ("critic",)

    def on_table_chosen(self, event: Table.Chosen) -> None:
        self._open(event.row)

    def on_input_submitted(self) -> None:
        self._table.focus()

    def action_search(self) -> None:
        self._search.display = True
        self._search.focus()

    def action_back(self) -> None:
        if self._search.display:
            self._search.value, self._search.display = "", False
            self._search.search_now()
            self._table.focus()
        elif len(self.app.screen_stack) > 2:
            super().action_back()
        else:
            # Opened directly, so the list of runs was not built beneath it.
            self.app.pop_screen()
            self.app.post_message(OpenRuns())

    def action_filter(self, facet: str) -> None:
        cycle = [None, *sorted(set(map(_FACETS[facet], self._episodes))), None]
        now = self._filters[facet]
        self._filters[facet] = cycle[cycle.index(now) + 1] if now in cycle else None
        self._fill()

    def action_sort(self) -> None:
        self._table.sort_by_next()

    def action_reverse(self) -> None:
        self._table.reverse()

    def action_why(self) -> None:
        rows, cursor = self._table.rows, self._table.cursor
        start = cursor + bool(rows and rows[cursor].number == self._asked_why)
        for episode in [*rows[start:], *rows[:start]]:
            if is_lost(episode):
                self._asked_why = episode.number
                self._table.action_move(rows.index(episode) - cursor)
                self.app.post_message(OpenWhy(self._store, self._run.id, episode.number))
                return
        self.tell("No episode of this list was lost.")

    def action_follow(self) -> None:
        if self._episodes:
            self._open(self._episodes[-1], following=True)

    def _open(self, episode: EpisodeSummary, *, following: bool = False) -> None:
        step = self._hits[episode.number].step if episode.number in self._hits and not following else None
        self.app.post_message(OpenEpisode(self._store, self._run, episode.number, self._listed, following, step))

    def _find(self, text: str) -> None:
        self._hits = {hit.episode: hit for hit in reversed(self._store.search(text, self._run.id) if text else [])}
        self._fill()

    def _task_or_hit(self, episode: EpisodeSummary) -> str:
        hit = self._hits.get(episode.number)
        return f"step {hit.step}: {hit.text}" if hit and hit.field != "goal" else episode.goal

    def _listed(self) -> list[int]:
        self._reload()
        return [episode.number for episode in self._table.rows]

    def _reload(self) -> None:
        if self._seen == (seen := (self._store.change_counter(), self._store.run(self._run.id).status)):
            return
        self._seen, run = seen, self._store.run(self._run.id)
        self._run, self._episodes, updates = run, self._store.episodes(run.id), self._store.updates(run.id)
        episodes, title = counted(self._episodes), " ".join(filter(None, [f"Run {run.id}", run.name]))
        self.write_note(
            "heading",
            (f"{title}: {world_name(run.settings.env)} {run.settings.split}, {agent_name(run.settings)}", "bold"),
            run.status,
        )
        self.query_one("#progress", Note).show(
            lambda width, height: progress_lines(episodes, updates, width, height, gated=run.settings.has_critic)
        )
        versions, panel = by_adapter(episodes, updates), self.query_one("#versions", Note)
        panel.display = bool(versions)
        panel.show(lambda width, height: version_lines(versions, width, gated=run.settings.has_critic))
        total, steered = totals(episodes), sum(episode.steered for episode in self._episodes)
        figures = [
            won_words(total.successes, total.episodes, total.unjudged),
            *([] if total.unjudged == total.episodes > 0 else [f"score {total.score:.1f}"]),
            *([plural(total.critic_calls, "critic call")] if run.settings.has_critic else []),
            f"{abbreviated(total.tokens)} tokens",
            plural(len(updates), "update"),
        ]
        if run.settings.attempts > 1:
            figures[1] = pass_labels(pass_rates(episodes, run.settings.attempts))
        if (cost := hosted_usage(self._store, run)["cost"]) is not None:
            figures.append(dollars(cost))
        aside = "F follows it" if run.status == "running" else f"{steered} steered (P) left out" if steered else ""
        self.write_note("status", (" · ".join(figures), ""), aside)
        self._fill()

    def _fill(self) -> None:
        words, filters = (
            self._search.value.lower().split(),
            {name: value for name, value in self._filters.items() if value},
        )
        self._table.fill(
            [
                episode
                for episode in self._episodes
                if all(_FACETS[name](episode) == value for name, value in filters.items())
                and (episode.number in self._hits or all(word in _names(episode) for word in words))
            ]
        )
        self._table.entitle(
            " · ".join([f"Episodes: {len(self._table.rows)} of {len(self._episodes)}", *filters.values()])
        )
