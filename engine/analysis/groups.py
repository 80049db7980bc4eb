"""Methods as rows: the runs that differ only in seed, taken together and compared."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from engine.analysis.breakdowns import difficulty_parts, third_parts
from engine.analysis.inference import Cell, holm, paired_p, power_of, success_interval
from engine.analysis.metrics import pass_rates, totals
from engine.analysis.pairing import pair
from engine.analysis.run_data import Metrics, RunData, won
from engine.analysis.seeds import grouped
from engine.analysis.selection import without_seed
from engine.analysis.statistics import efficiency, mean
from engine.core.records import EpisodeSummary
from engine.core.sequential import SIGNIFICANT

_COMPARISON = ("tasks", "gained", "lost", "difference", "test", "p_value", "uncorrected_p_value", "efficiency")
_POWER = ("detectable_difference", "more_tasks")


@dataclass(frozen=True, eq=False)
class Group:
    runs: Sequence[RunData]

    @property
    def name(self) -> str:
        """What its runs' names have in common."""
        names = [played.run.name or "" for played in self.runs]
        ids, method = ", ".join(str(played.run.id) for played in self.runs), self.runs[0].run.settings.method
        shared = set(map(without_seed, names)) if names[1:] else set(names)
        if len(shared) == 1 and names[0]:
            return shared.pop()
        unnumbered = {re.sub(r"[\W_]*(seed)?[\W_]*\d*$", "", name) for name in shared}
        return f"{(len(unnumbered) == 1 and unnumbered.pop()) or method} ({ids})"

    def matched(self, other: "Group") -> list[tuple[RunData, RunData]]:
        """Each run of the larger group with the other's that shares most of its tasks, and if it can, its seed."""
        if other._stops_early or (len(self.runs) < len(other.runs) and not self._stops_early):
            return [(self._counterpart(theirs, place), theirs) for place, theirs in enumerate(other.runs)]
        return [(ours, other._counterpart(ours, place)) for place, ours in enumerate(self.runs)]

    @property
    def _stops_early(self) -> bool:
        return self.runs[0].run.settings.against is not None

    def _counterpart(self, played: RunData, place: int) -> RunData:
        def closeness(at: int) -> tuple[int, bool, bool]:
            one = self.runs[at]
            return len(played.common_with(one)), one.seeds == played.seeds, at == place % len(self.runs)

        return self.runs[max(range(len(self.runs)), key=closeness)]


def groups_of(runs: Sequence[RunData]) -> list[Group]:
    """A run that repeats another's seed is no further evidence, and has a row of its own."""
    groups = []
    for alike in grouped(runs):
        firsts = {played.seeds: played.run.id for played in reversed(alike)}.values()
        groups.append(Group([played for played in alike if played.run.id in firsts]))
        groups += [Group([played]) for played in alike if played.run.id not in firsts]
    return groups


def group_figures(groups: Sequence[Group], baseline: Group | None, reference: RunData | None) -> list[Metrics]:
    """`p_value` is corrected for all the comparisons that are made."""
    figures: list[Metrics] = [_own_figures(one, reference) | dict.fromkeys((*_COMPARISON, *_POWER)) for one in groups]
    compared = []
    for own, group in zip(figures, groups, strict=True):
        if baseline and (cells := _compare(own, group, baseline)) and group is not baseline:
            compared.append((own, cells, _reuse(group, baseline)))
    uncorrected = [own["uncorrected_p_value"] for own, *_ in compared]
    for (own, cells, reuse), p_value in zip(compared, holm(uncorrected), strict=True):
        own["p_value"] = p_value
        if p_value >= SIGNIFICANT and own["test"] != "anytime":
            own |= zip(_POWER, power_of(cells, SIGNIFICANT / len(compared), reuse), strict=True)
    return figures


def _own_figures(group: Group, reference: RunData | None) -> Metrics:
    def parts(split: Callable[[RunData], dict[str, list[EpisodeSummary]]]) -> Metrics:
        each = list(map(split, group.runs))
        return {
            name: _pooled([own.get(name, []) for own in each]) for name in dict.fromkeys(n for o in each for n in o)
        }

    episodes, summaries = [played.episodes for played in group.runs], [played.summary for played in group.runs]
    costs: list[Any] = [summary["cost"] for summary in summaries]
    return {
        "name": group.name,
        "runs": [played.run.id for played in group.runs],
        **_pooled(episodes),
        "pass_at": pass_rates([one for own in episodes for one in own], group.runs[0].run.settings.attempts),
        "cost": None if None in costs else sum(costs),
        "tokens_per_pass": mean(summary["tokens_per_pass"] for summary in summaries),
        "by_task_type": dict(sorted(parts(_by_type).items())),
        "by_difficulty": reference and parts(lambda played: difficulty_parts(played, reference)),
        "thirds": parts(third_parts),
    }


def _by_type(played: RunData) -> dict[str, list[EpisodeSummary]]:
    parts: dict[str, list[EpisodeSummary]] = {}
    for episode in played.episodes:
        parts.setdefault(episode.task.type, []).append(episode)
    return parts


def _pooled(by_seed: Sequence[Sequence[EpisodeSummary]]) -> Metrics:
    episodes = [episode for own in by_seed for episode in own]
    cells = [Cell(one.task.id, seed, won(one)) for seed, own in enumerate(by_seed) for one in own]
    gate_score = mean(episode.mean_gate_score for episode in episodes)
    return asdict(totals(episodes)) | {"success_interval": success_interval(cells), "gate_score": gate_score}


def _reuse(group: Group, baseline: Group) -> float:
    used = [(ours.run.id, theirs.run.id) for ours, theirs in group.matched(baseline) if ours.common_with(theirs)]
    fewest = min(map(len, map(set, zip(*used, strict=True))))
    return len(used) / fewest if fewest < len(used) else 0


def _compare(figures: Metrics, group: Group, baseline: Group) -> list[Cell]:
    """Add the group's comparison to its figures, and return the paired differences that it rests on."""
    matches = group.matched(baseline)
    common = [(seed, *both) for seed, (ours, theirs) in enumerate(matches) for both in ours.common_with(theirs)]
    cells = [Cell(ours.task.id, seed, won(ours) - won(theirs)) for seed, ours, theirs in common]
    ours, theirs = totals([one for _, one, _ in common]), totals([one for _, _, one in common])
    figures["efficiency"] = efficiency(ours.success_rate, ours.tokens, theirs.success_rate, theirs.tokens)
    if group is not baseline:
        values = [cell.value for cell in cells]
        figures |= {"tasks": len({cell.task for cell in cells}), "gained": values.count(1), "lost": values.count(-1)}
        if cells:
            test = (
                pair(*matches[0])
                if len(matches) == 1
                else {"test": "tasks and seeds", "p_value": paired_p(cells, _reuse(group, baseline))}
            )
            figures |= {"difference": fmean(values), "test": test["test"], "uncorrected_p_value": test["p_value"]}
    return cells
