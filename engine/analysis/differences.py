"""What differs between two runs, as the object that `diff --json` prints."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from engine.analysis.run_data import Metrics, won
from engine.core.records import EpisodeSummary, Run
from engine.store import Store

_VERSIONED = ("python", "platform", "packages", "actor", "critic", "embedder", "functions")


def differences(store: Store, a: Run, b: Run) -> Metrics:
    """Each setting, version or fact that differs has its two values as `a` and `b`."""
    parts = {"settings": _settings, "versions": lambda run: _versions(store, run), "data": _data}
    differing = {name: _differing(part(a), part(b)) for name, part in parts.items()}
    return {"a": a.id, "b": b.id, **differing, "tasks": common_tasks(store, a, b)}


def common_tasks(store: Store, a: Run, b: Run) -> list[Metrics]:
    """The tasks that both played to the end: flipped outcomes first, then those whose actions part."""
    # In another environment or split an id may mean another task, so there the goals must agree too.
    same_world = (a.settings.env, a.settings.split) == (b.settings.env, b.settings.split)
    ours, theirs = (_by_task(store, run, with_goal=not same_world) for run in (a, b))
    our_actions, their_actions = _actions(store, a), _actions(store, b)
    tasks = []
    for key, one in ours.items():
        if other := theirs.get(key):
            pairs = zip_longest(our_actions[one.number], their_actions[other.number])
            parting, actions = next(
                ((at, pair) for at, pair in enumerate(pairs) if pair[0] != pair[1]), (None, [None] * 2)
            )
            facts = {
                "task": one.task.id,
                "goal": one.goal,
                "flipped": won(one) != won(other),
                "first_difference": parting,
            }
            tasks.append(facts | {"a": _side(one, actions[0]), "b": _side(other, actions[1])})
    return sorted(tasks, key=lambda task: (not task["flipped"], task["first_difference"] is None))


def _side(episode: EpisodeSummary, action: str | None) -> Metrics:
    return {"episode": episode.number, "ending": episode.ending, "steps": episode.steps, "action": action}


def _by_task(store: Store, run: Run, *, with_goal: bool) -> dict[tuple[str, str], EpisodeSummary]:
    first: dict[tuple[str, str], EpisodeSummary] = {}
    for episode in store.episodes(run.id):
        if episode.complete:
            first.setdefault((episode.task.id, episode.goal if with_goal else ""), episode)
    return first


def _actions(store: Store, run: Run) -> dict[int, list[str]]:
    actions = defaultdict(list)
    for row in store.query("SELECT episode, action FROM steps WHERE run = ? ORDER BY episode, step", [run.id]):
        actions[row["episode"]].append(row["action"])
    return actions


def _settings(run: Run) -> dict[str, Any]:
    return run.settings.model_dump(mode="json", exclude={"name"}, warnings=False) | run.unknown_settings


def _versions(store: Store, run: Run) -> dict[str, Any]:
    """An adapter goes by a hash of its weights, since a folder's name can come to mean others."""
    query = "SELECT starting_adapter AS adapter, critic_adapter FROM runs WHERE id = ?"
    (adapters,) = store.query(query, [store.root(run.id).id])
    return dict(_flattened({name: run.provenance.get(name) for name in _VERSIONED})) | adapters


def _data(run: Run) -> dict[str, Any]:
    facts = dict(_flattened(run.provenance.get("dataset", {}).get("facts", {})))
    return facts | {"tasks": len(run.tasks), "caveats": run.caveats}


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        yield from _flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else [(prefix + name, value)]


def _differing(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, Metrics]:
    return {name: {"a": a.get(name), "b": b.get(name)} for name in {**a, **b} if a.get(name) != b.get(name)}
