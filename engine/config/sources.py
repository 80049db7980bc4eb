"""Resolve the options that can name another run: --adapter, --critic-adapter and --experience."""

from contextlib import closing
from pathlib import Path

from engine.core.records import Adapter, Role
from engine.core.settings import Settings
from engine.core.validation import changed
from engine.store import Store
from engine.store.adapters import find_adapter, names_a_folder
from envs.errors import BadInputError
from envs.paths import expanded
from envs.protocol import Task


def resolve_adapter(name: str, env: str, db: Path | None, role: Role = "actor") -> tuple[str, Adapter]:
    """`find_adapter`, opening the database only if the name could be one of its runs."""
    if names_a_folder(name) or db is None or not expanded(db).exists():
        return find_adapter(name, env, None, role)
    with closing(Store(db)) as store:
        return store.named_adapter(name, env, role)


def resolve_experience(settings: Settings, store: Store) -> Settings:
    """The settings with --experience as a run's id, which means the same later. A run that cannot serve is refused."""
    if settings.experience is None:
        return settings
    run = store.run(settings.experience)
    named = f"--experience {settings.experience} is run {run.id}"
    if run.settings.env != settings.env:
        raise BadInputError(f"{named}, which played {run.settings.env}. Name a run on {settings.env}.")
    if run.status != "finished":
        raise BadInputError(f"{named}, which is {run.status} and could still change. Finish it with `eval --resume`.")
    rewarded = {episode.number for episode in store.episodes(run.id) if episode.ending == "success"}
    if not rewarded.intersection(store.unsteered_episodes(run.id)):
        raise BadInputError(f"{named}, which won no episode unsteered. Name one that did, such as --method expert's.")
    return changed(settings, experience=str(run.id))


def leaks(settings: Settings, tasks: list[Task], store: Store) -> list[str]:
    """A caveat, if the run that is learnt from played any of these tasks."""
    source = store.run(settings.experience) if settings.experience else None
    if source and source.settings.split == settings.split and (seen := set(tasks) & set(source.tasks)):
        return [f"Run {source.id}, which the method learns from, played {len(seen)} of these {len(tasks)} tasks."]
    return []
