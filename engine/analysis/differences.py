"""What differs between two runs, as the object that `diff --json` prints."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from engine.analysis.run_data import Metrics, TaskKey, won
from engine.analysis.sameness import adapters_of, began_alike, starts_of, world_of
from engine.core.records import EpisodeSummary, Run
from engine.store import Store
from engine.store.summaries import settled

_VERSIONED = ("python", "platform", "packages", "actor", "critic", "embedder")
_Pair = tuple[EpisodeSummary, EpisodeSummary]


def differences(store: Store, a: Run, b: Run) -> Metrics:
    """Each setting, version or fact that differs has its two values as `a` and `b`."""
    parts = {"settings": _settings, "versions": lambda run: _versions(store, run), "data": _data}
    differing = {name: _differing(part(a), part(b)) for name, part in parts.items()}
    ours, theirs = _by_task(store, a), _by_task(store, b)
    our_starts, their_starts = starts_of(store, a), starts_of(store, b)
    common = []
    for one, other in ((one, theirs[key]) for key, one in ours.items() if key in theirs):
        starts = our_starts.get(one.number), their_starts.get(other.number)
        if began_alike(*starts):
            common.append((one, other))
        else:
            shown = [f"{one.task.id}: {' '.join(start or ())}" for start in starts]
            differing["data"].setdefault("first_start", dict(zip("ab", shown, strict=True)))
    if not differing["settings"] and (parting := _first_other_task(a, b)):
        differing["data"]["first_task"] = parting
    return {"a": a.id, "b": b.id, **differing, "tasks": _compared(store, a, b, common)}


def _first_other_task(a: Run, b: Run) -> Metrics | None:
    """A fork's one task is among its original's."""
    pairs = () if a.origin or b.origin else zip(a.tasks, b.tasks, strict=False)
    return next(({"a": ours.id, "b": theirs.id} for ours, theirs in pairs if ours != theirs), None)


def _compared(store: Store, a: Run, b: Run, common: list[_Pair]) -> list[Metrics]:
    """Flipped outcomes first, then the tasks whose actions part."""
    our_actions, their_actions = _actions(store, a), _actions(store, b)
    tasks = []
    for one, other in common:
        pairs = zip_longest(our_actions[one.number], their_actions[other.number])
        parting, actions = next(((at, pair) for at, pair in enumerate(pairs) if pair[0] != pair[1]), (None, [None] * 2))
        flipped = won(one) != won(other) and "unknown" not in (one.ending, other.ending)
        facts = {"task": one.task.id, "goal": one.goal, "flipped": flipped, "first_difference": parting}
        tasks.append(facts | {"a": _side(one, actions[0]), "b": _side(other, actions[1])})
    return sorted(tasks, key=lambda task: (not task["flipped"], task["first_difference"] is None))


def _side(episode: EpisodeSummary, action: str | None) -> Metrics:
    return {"episode": episode.number, "ending": episode.ending, "steps": episode.steps, "action": action}


def _by_task(store: Store, run: Run) -> dict[TaskKey, EpisodeSummary]:
    world, first = world_of(store, run), dict[TaskKey, EpisodeSummary]()
    for episode in settled(store.episodes(run.id)):
        first.setdefault((world, run.settings.split, episode.task.id), episode)
    return first


def _actions(store: Store, run: Run) -> dict[int, list[str]]:
    actions = defaultdict(list)
    for row in store.query("SELECT episode, action FROM steps WHERE run = ? ORDER BY episode, step", [run.id]):
        actions[row["episode"]].append(row["action"])
    return actions


def _settings(run: Run) -> dict[str, Any]:
    return run.settings.model_dump(mode="json", exclude={"name"}, warnings=False) | run.unknown_settings


def _versions(store: Store, run: Run) -> dict[str, Any]:
    """A user's code has a hash for each of its files, and one for the values that are bound to it."""
    code = {"world": run.provenance.get("world") or {}, **run.provenance.get("functions", {})}
    # An earlier release's run has one hash for a function, and no parts.
    functions = {role: one for role, one in run.provenance.get("functions", {}).items() if "parts" not in one}
    versions = {name: run.provenance.get(name) for name in _VERSIONED} | {"functions": functions}
    parts = {role: one.get("parts", {}) for role, one in code.items()}
    return dict([*_flattened(versions), *_flattened(parts)]) | adapters_of(store, run)


def _data(run: Run) -> dict[str, Any]:
    facts = dict(_flattened(run.provenance.get("dataset", {}).get("facts", {})))
    return facts | {"tasks": len(run.tasks), "caveats": run.caveats}


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        yield from _flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else [(prefix + name, value)]


def _differing(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, Metrics]:
    return {name: {"a": a.get(name), "b": b.get(name)} for name in {**a, **b} if a.get(name) != b.get(name)}
