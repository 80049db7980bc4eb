"""Hold a sweep's runs against the database: what each one's settings are, and what is left of it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from engine.config.options import build_settings
from engine.config.sources import check_critic_is_local
from engine.core.method_table import find_method
from engine.core.records import Run
from engine.core.references import ADAPTER_OPTIONS, with_version
from engine.core.settings import Settings
from engine.core.specs import Local
from engine.core.validation import changed
from engine.run.resume import predated_options, settings_to_go_on
from engine.store import Store
from engine.sweep.grid import Entry
from envs.errors import BadInputError
from envs.paths import expanded

State = Literal["new", "unfinished", "running", "finished"]
_STATES: dict[str, State] = {"running": "running", "finished": "finished"}
_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class Planned:
    entry: Entry
    settings: Settings
    """A run that has yet to finish goes by its name here, and not by its id."""
    stored: Run | None
    waits_for: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def state(self) -> State:
        if self.stored is None:
            return "new"
        return _STATES.get(self.stored.status, "unfinished")


def plan_sweep(entries: Sequence[Entry], db: Path) -> list[Planned]:
    """Refuse the whole sweep if any of its runs is wrong. A mistake that many runs share is told once."""
    stored, plan = stored_runs(db, entries), []
    problems: dict[str, list[str]] = {}
    for entry in entries:
        try:
            plan.append(plan_run(entry, stored, db))
        except BadInputError as error:
            problems.setdefault(str(error), []).append(entry.name)
    if problems:
        lines = [
            f"{first}{f' and {len(others)} more' if others else ''}: {problem}"
            for problem, (first, *others) in problems.items()
        ]
        hidden = [f"And {len(lines) - _PROBLEMS_SHOWN} more."] if len(lines) > _PROBLEMS_SHOWN else []
        raise BadInputError("\n".join(["No run was started.", *lines[:_PROBLEMS_SHOWN], *hidden]))
    return plan


def plan_run(entry: Entry, stored: dict[str, Run], db: Path) -> Planned:
    if run := stored.get(entry.name):
        entry = replace(entry, options=predated_options(run) | entry.options)
    finished = {name: str(run.id) for name, run in stored.items() if run.status == "finished"}
    pending = {option: source.name for option, source in entry.sources.items() if source.name not in finished}
    ready = {
        option: None if option in pending else with_version(finished[source.name], entry.versions.get(option))
        for option, source in entry.sources.items()
    }
    settings = _settings(entry, ready, db)
    if "adapter" in pending:
        if not isinstance(settings.actor_spec, Local):
            raise BadInputError(f"--method {settings.method} has no local model to adapt. Leave out --adapter.")
        model = _model_to_be_adapted(entry, "adapter", db)
        settings = settings if "model" in entry.options else changed(settings, model=model)
    if "critic_adapter" in pending:
        check_critic_is_local(settings)
        model = _model_to_be_adapted(entry, "critic_adapter", db)
        settings = settings if settings.model or settings.critic != "self" else changed(settings, model=model)
    if "experience" in pending:
        _check_experience(settings, entry.sources["experience"], db)
    settings = changed(settings, **pending)
    if find_method(settings.method).needs_experience and not settings.experience:
        raise BadInputError(f"{settings.method} learns from another run. Set experience to an earlier arm, or a run.")
    if run and not pending:
        settings = settings_to_go_on(run, settings)
        _check_same_adapter(run, db)
    return Planned(entry, settings, run, tuple(dict.fromkeys(pending.values())))


def stored_runs(db: Path, entries: Sequence[Entry]) -> dict[str, Run]:
    if not expanded(db).exists():
        return {}
    with closing(Store(db)) as store:
        names = {row["name"] for row in store.query("SELECT name FROM runs")}
        return {entry.name: store.run(entry.name) for entry in entries if entry.name in names}


def _check_same_adapter(run: Run, db: Path) -> None:
    """A folder can be taught again, and the sweep would then mix two adapters under one name."""
    with closing(Store(db)) as store:
        kept = {"actor": store.adapter(run.id, 0), "critic": store.critic_adapter(run.id)}
        for option, role in ADAPTER_OPTIONS.items():
            name = getattr(run.settings, option)
            if name and kept[role] != store.named_adapter(name, run.settings.env, role)[1]:
                raise BadInputError(
                    f"The adapter {name} has changed since run {run.id} started from it. Change the sweep's name or "
                    "its --db, or move the run aside with `sag-tui runs rename`."
                )


def _model_to_be_adapted(entry: Entry, option: str, db: Path) -> str | None:
    """The model of an adapter that an earlier run has yet to make. A run that will not make it is refused."""
    first = entry.sources[option]
    if entry.versions.get(option) and _settings(first, dict.fromkeys(first.sources), db).keep_adapters != "all":
        raise BadInputError(f'{first.name} keeps only its last adapter. Give it keep_adapters = "all".')
    while "adapter" in first.sources:
        first = first.sources["adapter"]
    origin = _settings(first, dict.fromkeys(first.sources), db)
    if not (origin.sft_every or origin.adapter):
        raise BadInputError(f"{first.name} trains nothing, so it will have no adapter. Give it sft_every.")
    return origin.model


def _check_experience(settings: Settings, source: Entry, db: Path) -> None:
    if "experience" not in find_method(settings.method).options:
        raise BadInputError(f"--method {settings.method} learns from no other run. Leave out experience.")
    if (env := _settings(source, dict.fromkeys(source.sources), db).env) != settings.env:
        raise BadInputError(f"{source.name} plays {env}, so it is no experience of {settings.env}. Name another run.")


def _settings(entry: Entry, source_ids: dict[str, str | None], db: Path) -> Settings:
    return build_settings(entry.options | source_ids, db=db)
