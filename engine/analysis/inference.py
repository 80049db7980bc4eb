"""Intervals, tests and power for outcomes that vary both by task and by seed."""

import math
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

from engine.analysis.statistics import wilson_interval

_POWER = 0.8
_Z_OF_POWER = NormalDist().inv_cdf(_POWER)
_LEAST_P, _MOST_TASKS = 1e-15, 10**7


class Cell(NamedTuple):
    """A win or a loss, as 1 or 0; or the difference of two, as 1, 0 or -1."""

    task: Hashable
    seed: Hashable
    value: int


class Estimate(NamedTuple):
    """A mean, and three estimates of parts of its variance."""

    mean: float
    tasks: int
    seeds: int
    by_task: float
    """All of it, if no seed is better than another."""
    by_seed: float
    """From the spread of the seeds' means."""
    shared: float
    """What that spread cannot show, since the seeds played the same tasks."""

    @classmethod
    def of(cls, cells: Sequence[Cell], reuse: float = 0) -> "Estimate":
        """`reuse` is how many seeds share each run of a side that has fewer. Its luck is taken to be as large."""
        import numpy as np

        values = np.array([cell.value for cell in cells], float)
        task, seed = _numbered([cell.task for cell in cells]), _numbered([cell.seed for cell in cells])
        tasks, seeds = max(task) + 1, max(seed) + 1

        def clustered(residuals: Any, cluster: Sequence[int], count: int) -> float:
            return float((np.bincount(cluster, residuals) ** 2).sum()) / len(cells) ** 2 * count / max(1, count - 1)

        by_task, by_seed = (clustered(values - values.mean(), *one) for one in ((task, tasks), (seed, seeds)))
        within = values - (np.bincount(seed, values) / np.bincount(seed))[seed]
        shared = (clustered(within, task, tasks) - clustered(within, range(len(cells)), tasks)) * seeds
        shared = max(0, shared / max(1, seeds - 1))
        unseen = reuse * max(0, by_seed - max(0, by_task - shared))
        return cls(float(values.mean()), tasks, seeds, by_task, by_seed + unseen, shared)

    def reach(self, level: float) -> float:
        """Half an interval's width. Each part has its own t, since pooled degrees of freedom err with few seeds.

        A few seeds can agree by chance, so it is never less than the tasks alone give.
        """
        from scipy.special import stdtrit

        of_tasks, of_seeds = (stdtrit(max(1, count - 1), level / 2) ** 2 for count in (self.tasks, self.seeds))
        return math.sqrt(max(of_tasks * self.by_task, of_seeds * self.by_seed + of_tasks * self.shared))

    def detectable(self, level: float) -> float:
        return self.reach(level) + _Z_OF_POWER * math.sqrt(max(self.by_task, self.by_seed + self.shared))

    def with_tasks(self, tasks: int) -> "Estimate":
        """More tasks take away only the part of the seeds' spread that is the luck of the tasks."""
        left, luck = self.tasks / tasks, min(self.by_seed, max(0, self.by_task - self.shared))
        by_seed = self.by_seed - luck * (1 - left)
        return self._replace(tasks=tasks, by_task=self.by_task * left, by_seed=by_seed, shared=self.shared * left)


def success_interval(cells: Sequence[Cell]) -> tuple[float, float]:
    """At 95%. It is Wilson's, at the number of independent episodes that would be as informative as these."""
    if len({cell.seed for cell in cells}) < 2:
        return wilson_interval(sum(cell.value for cell in cells), len(cells))
    found, z = Estimate.of(cells), NormalDist().inv_cdf(0.975)
    rate, count = found.mean, float(found.tasks)
    if reach := found.reach(0.05):
        count = min(len(cells), rate * (1 - rate) * (z / reach) ** 2)
    # scipy's takes only whole counts.
    centre, reach = rate + z**2 / (2 * count), z * math.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
    low, high = ((centre + side * reach) / (1 + z**2 / count) for side in (-1, 1))
    return max(0.0, min(low, rate)), min(1.0, max(high, rate))


def paired_p(cells: Sequence[Cell], reuse: float = 0) -> float:
    """Two-sided. A difference must hold over the tasks and over the seeds. With one seed it is McNemar's exact test."""
    from scipy.optimize import brentq

    over_tasks, found = max(_sign_flip_p(cells), _LEAST_P), Estimate.of(cells, reuse)
    if found.seeds < 2 or over_tasks == 1 or found.reach(over_tasks) <= abs(found.mean):
        return over_tasks
    return math.exp(brentq(lambda log_p: found.reach(math.exp(log_p)) - abs(found.mean), math.log(over_tasks), 0))


def holm(p_values: Sequence[float]) -> list[float]:
    """Each corrected for the others."""
    corrected, so_far = list(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[place] = so_far = min(1.0, max(so_far, (len(p_values) - rank) * p_values[place]))
    return corrected


def power_of(cells: Sequence[Cell], level: float, reuse: float = 0) -> tuple[float, int | None]:
    """The least difference that this level finds four times in five, and how many more tasks the one seen needs.

    No number of tasks will do if none was seen, or if the seeds differ by too much.
    """
    from scipy.stats import gamma

    found = Estimate.of(cells, reuse)
    # However little the tasks vary, the exact test needs this many of them to flip.
    flips = float(gamma.ppf(_POWER, math.ceil(math.log2(2 / level))))

    def smallest(more: int) -> float:
        return max(found.with_tasks(found.tasks + more).detectable(level), flips / (found.tasks + more))

    more = bisect_left(range(_MOST_TASKS), True, lo=1, key=lambda more: smallest(more) <= abs(found.mean))
    return min(1.0, smallest(0)), more if more < _MOST_TASKS else None


def _sign_flip_p(cells: Sequence[Cell]) -> float:
    """Exact: the chance of as large a total if each task's own, over its seeds, had a random sign."""
    import numpy as np
    from scipy.signal import convolve
    from scipy.stats import binom

    totals = np.bincount(_numbered([cell.task for cell in cells]), [cell.value for cell in cells]).astype(int)
    chances = np.ones(1)
    for size, count in zip(*np.unique(abs(totals[totals != 0]), return_counts=True), strict=True):
        spread = np.zeros(size * count + 1)
        spread[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = convolve(chances, spread)
    smaller_side = min(totals[totals > 0].sum(), -totals[totals < 0].sum())
    return float(np.clip(2 * chances[: smaller_side + 1].sum(), 0, 1))


def _numbered(keys: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]
