"""What a reader must know before trusting the figures or comparing them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import combinations, pairwise
from typing import TypeVar

from pydantic import ValidationError

from engine.analysis.run_data import Metrics, RunData
from engine.analysis.seeds import experiments, grouped, repeats, with_same_settings
from engine.analysis.selection import without_seed
from engine.analysis.shortfalls import shortfalls
from engine.core.fitted_gate import FittedGate
from engine.core.method_table import IMPORTED
from engine.core.stored_settings import describe_unknown
from engine.store import Store

Key = TypeVar("Key", bound=Hashable)
# A critic that changes a fifth of the actions agrees 20 times in a row about once in a hundred runs.
_FEWEST_ANSWERS, _ALMOST_ALWAYS = 20, 0.95


def warnings_about(store: Store, runs: Sequence[RunData]) -> list[Metrics]:
    """Each has a `kind`, the `runs` that it is about and a `message`. Those against comparing come first."""
    about = defaultdict(list)
    for played in runs:
        for remark in [*_remarks(played), *shortfalls(store, played.run)]:
            about[remark].append(played)
    remarks = [_warning(kind, group, f"{_named(group, 'Run')}: {text}") for (kind, text), group in about.items()]
    return [*_mismatches([played for played in runs if played.episodes]), *remarks]


def agreeable_critics(runs: Sequence[RunData], figures: Sequence[Metrics]) -> Iterator[Metrics]:
    """A warning for each run whose critic almost always agreed. `figures` has each run's `critic_quality`."""
    for played, quality in zip(runs, (run["critic_quality"] for run in figures), strict=True):
        answers = quality["calls"] - quality["unanswered"] if quality else 0
        if answers >= _FEWEST_ANSWERS and quality["agreed"] / answers >= _ALMOST_ALWAYS:
            changes = f"It changed the action in {quality['changed']} of {answers} answers, so asking it did little."
            yield _warning(
                "critic_agrees", [played], f"{_named([played], 'Run')}: the critic almost always agreed. {changes}"
            )


def _mismatches(runs: Sequence[RunData]) -> Iterator[Metrics]:
    def differing(kind: str, what: str, describe: Callable[[RunData], object]) -> Iterator[Metrics]:
        groups = _grouped(runs, lambda played: str(describe(played)))
        if len(groups) > 1:
            values = "; ".join(f"{value} in {_named(group)}" for value, group in groups.items())
            yield _warning(kind, runs, f"Different {what}: {values}.")

    # Each seed may draw tasks of its own, and a run that stops early plays only some.
    tasks_of = {
        one.run.id: frozenset().union(*(each.by_task for each in group)) for group in grouped(runs) for one in group
    }
    whole = [played for played in runs if int(played.run.settings.against or 0) not in tasks_of]
    task_sets = _grouped(whole, lambda played: tasks_of[played.run.id])
    if len(task_sets) > 1:
        sizes = "; ".join(f"{len(tasks)} in {_named(group)}" for tasks, group in task_sets.items())
        common = len(frozenset.intersection(*task_sets))
        yield _warning("different_tasks", runs, f"Different tasks: {sizes}. Common to all: {common}.")
    for pair in combinations(runs, 2):
        if unlike := pair[0].began_otherwise(pair[1]):
            began = f"{unlike} with the same id began with another goal or first observation, and are not paired"
            yield _warning("different_tasks", pair, f"Different tasks in {_named(pair)}: {began}.")
            break
    for alike in with_same_settings(runs):
        if len(experiments(alike)) > 1:
            unlike_in = "have the same settings but other code, weights or tasks, so not all are averaged as seeds"
            yield _warning(
                "different_sources", alike, f"{_named(alike, 'Run')} {unlike_in}. `sag-tui diff` says which."
            )
    yield from differing("different_data", "data", _data)
    yield from differing("different_step_caps", "step caps", lambda played: played.run.settings.max_steps)
    for group in repeats(runs):
        for same in _grouped(group, lambda played: played.seeds).values():
            if len(same) > 1:
                yield _warning("same_seed", same, f"{_named(same, 'Run')} share a seed, so the spread is too small.")


def _data(played: RunData) -> str:
    settings = played.run.settings
    facts = [f"{name} {value}" for name, value in sorted(played.summary["dataset"].items())]
    if played.run.provenance.get("world"):
        facts.append(f"code {sha256(played.world.encode()).hexdigest()[:8]}")
    details = [*facts, settings.data and f"from {settings.data}", settings.all_actions and "all actions offered"]
    said = ", ".join(detail for detail in details if detail)
    return f"{settings.env} {settings.split}{f' ({said})' if said else ''}"


def _remarks(played: RunData) -> Iterator[tuple[str, str]]:
    run, summary = played.run, played.summary
    if summary["critic_simulated"] and run.settings.may_ask:
        critic = summary["critic"]
        yield "simulated_critic", f"the critic {critic} is simulated. It draws on the expert, and costs no tokens."
    if seen := _fitted_on(played):
        yield (
            "fitted_on_these",
            f"its gate was fitted on {seen} of these {len(played.by_task)} tasks. Judge it on others.",
        )
    for caveat in run.caveats:
        yield "not_a_benchmark", caveat
    for notice in run.notices:
        yield "hosted", notice
    if run.unknown_settings:
        yield "unknown_settings", f"made with {describe_unknown(run.unknown_settings)}, which this install lacks."
    if any(first.adapter_version > second.adapter_version for first, second in pairwise(played.episodes)):
        yield "retried", "some episodes were played again after an error, under a later adapter than their neighbours."
    if run.settings.method == IMPORTED and (unknown := len(run.tasks) - len(played.episodes)):
        yield (
            "unjudged",
            f"the logs give no outcome for {unknown} of {len(run.tasks)} conversations. They are left out.",
        )
    elif run.status != "finished":
        yield "unfinished", f"unfinished ({run.status}), with {summary['episodes']} of {len(run.tasks)} tasks counted."
    elif not played.episodes:
        yield "unfinished", "no episode counts."
    if (race := summary["against"]) and race["decided"] and race["tasks"] < len(run.tasks):
        stop = f"--against stopped it after {race['tasks']} of {len(run.tasks)} tasks"
        yield "stopped_early", f"{stop}. Its p holds, but the difference is likely to be overstated."
    if summary["errors"]:
        yield "errors", f"an error ended {summary['errors']} of the episodes. They count as failures."
    if summary["critic_failures"]:
        yield "errors", f"{summary['critic_failures']} of the calls to the hosted critic failed."
    if summary["diverged_updates"]:
        yield "errors", f"{summary['diverged_updates']} of the updates diverged, and changed no weights."
    if summary["estimated_calls"]:
        yield "estimated_tokens", f"the tokens of {summary['estimated_calls']} of the hosted calls are estimates."
    if summary["steered_episodes"]:
        yield "steered", f"a person steered {summary['steered_episodes']} of the episodes. They are left out."


def _fitted_on(played: RunData) -> int:
    with suppress(ValidationError):  # There is no fitted gate, or it is a later release's.
        fitted = FittedGate.model_validate_json(played.run.settings.gate_fit or "").fitted_on
        if (fitted.env, fitted.split) == (played.run.settings.env, played.run.settings.split):
            return len({task for *_, task in played.by_task}.intersection(fitted.tasks))
    return 0


def _grouped(runs: Sequence[RunData], key: Callable[[RunData], Key]) -> dict[Key, list[RunData]]:
    groups = defaultdict(list)
    for played in runs:
        groups[key(played)].append(played)
    return groups


def _named(runs: Sequence[RunData], noun: str = "run") -> str:
    """Several seeds of a sweep's group go by its name."""
    names = [played.run.name or str(played.run.id) for played in runs]
    seeds = Counter(map(without_seed, names))
    shown = dict.fromkeys(
        name if seeds[group := without_seed(name)] == 1 else f"{group} ({seeds[group]} seeds)" for name in names
    )
    return f"{noun}{'s' if len(runs) > 1 else ''} {', '.join(shown)}"


def _warning(kind: str, runs: Sequence[RunData], message: str) -> Metrics:
    return {"kind": kind, "runs": [played.run.id for played in runs], "message": message}
