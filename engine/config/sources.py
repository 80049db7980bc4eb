"""Resolve the options that can name another run or a folder: the adapters, --experience and --against."""

from contextlib import closing
from pathlib import Path
from typing import Any

from engine.core.adapter_metadata import recorded_settings
from engine.core.method_table import IMPORTED
from engine.core.records import Adapter, Role, Run
from engine.core.settings import Settings
from engine.core.specs import Local
from engine.core.validation import changed
from engine.store import Store
from engine.store.adapters import STARTER, find_adapter, has_starter, names_a_folder
from envs.errors import BadInputError
from envs.paths import expanded
from envs.protocol import Task
from envs.registry import benchmark_name

# In a loop, BabyAI's critic mostly takes the action that the actor would. ALFWorld's must be free to repeat itself:
# mending a mistake there means going back to the same place, and the same words describe it.
_STARTER_CHOICE: dict[str, dict[str, Any]] = {"babyai": {"critic_repeats": False}}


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


def run_to_play_against(reference: str, db: Path | None) -> Run:
    if db is None:
        raise BadInputError("--against names a stored run, so it needs a database.")
    with closing(Store(db, create=False)) as store:
        run = store.run(reference)
        named = f"--against {reference} is run {run.id}"
        if run.settings.method == IMPORTED or run.origin:
            raise BadInputError(f"{named}, which is {'a fork' if run.origin else 'a log'}. Name a run of `eval`.")
        if run.status != "finished":
            raise BadInputError(f"{named}, which is {run.status}. Finish it with `eval --resume`.")
        if store.latest_version(run.id) or run.settings.adapts_by:
            raise BadInputError(f"{named}, which learns as it goes. Name a frozen one, as with --sft-every 0.")
    return run


def check_same_race(settings: Settings, tasks: list[Task], store: Store) -> None:
    """Under --against, refuse tasks that the other run has no outcome for."""
    if settings.against:
        other = store.run(settings.against)
        is_same_world = (other.settings.env, other.settings.split) == (settings.env, settings.split)
        played = store.wins_by_task(other.id) if is_same_world else {}
        if missing := sum(task.id not in played for task in tasks):
            raise BadInputError(
                f"Run {other.id} did not play {missing} of these {len(tasks)} tasks. "
                "Leave out the options that choose other tasks, or name a run that played them all."
            )


def leaks(settings: Settings, tasks: list[Task], store: Store) -> list[str]:
    """A caveat, if the run that is learnt from played any of these tasks."""
    source = store.run(settings.experience) if settings.experience else None
    if source and source.settings.split == settings.split and (seen := set(tasks) & set(source.tasks)):
        return [f"The run that the method learns from played {len(seen)} of these {len(tasks)} tasks."]
    return []


def suits_starter_critic(settings: Settings) -> bool:
    """Whether the starter actor plays, with a critic on the backbone that the starter critic was taught on."""
    if not (settings.adapter == STARTER and settings.has_critic and settings.critic == "self"):
        return False
    if not has_starter(settings.env, "critic"):
        return False
    base = recorded_settings(find_adapter(STARTER, settings.env, None, "critic")[1])["model"]
    return same_model(str(settings.model), base)


def critic_adapter_options(settings: Settings, db: Path | None) -> tuple[str | None, dict[str, Any]]:
    """The lasting name of the critic's adapter, if it has one, and the settings that it was taught with."""
    if settings.critic_adapter is None or settings.critic_adapter.lower() == "none":
        return None, {}
    check_critic_is_local(settings)
    name, adapter = resolve_adapter(settings.critic_adapter, settings.env, db, "critic")
    recorded = recorded_settings(adapter)
    base, critic = recorded.pop("model"), settings.model if settings.critic == "self" else settings.critic
    if critic is None:
        recorded["model"] = base
    elif base and not same_model(critic, base):
        raise BadInputError(
            f"--critic-adapter {name} was taught on {base}, but the critic is {critic}. Add --critic {base}."
        )
    return name, recorded | (_STARTER_CHOICE.get(benchmark_name(settings.env), {}) if name == STARTER else {})


def check_critic_is_local(settings: Settings) -> None:
    if not settings.has_critic:
        raise BadInputError(f"--method {settings.method} has no critic to adapt. Leave out --critic-adapter.")
    if not isinstance(settings.critic_spec, Local):
        raise BadInputError(f"--critic {settings.critic} has no weights here to adapt. Leave out --critic-adapter.")


def same_model(first: str, second: str) -> bool:
    """Whether two names mean one model. A folder that is named after a Hub model counts as a copy of it."""
    one, other = Path(first), Path(second)
    if one.is_dir() != other.is_dir():
        return one.name.lower() == other.name.lower()
    return one.samefile(other) if one.is_dir() else first.lower() == second.lower()
