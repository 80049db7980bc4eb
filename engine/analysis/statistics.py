"""The arithmetic, over plain numbers. A figure that the data does not define is None."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import NormalDist, fmean, stdev

_Z = NormalDist().inv_cdf(0.975)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def mean_and_spread(values: Iterable[float | None]) -> dict[str, float | None]:
    """The spread is the sample standard deviation."""
    known = [value for value in values if value is not None]
    return {"mean": mean(known), "sd": stdev(known) if len(known) > 1 else None}


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """At 95%. With no trials, any rate is possible."""
    if not trials:
        return 0.0, 1.0
    centre, widened = successes + _Z**2 / 2, trials + _Z**2
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    return (centre - reach) / widened if successes else 0.0, (centre + reach) / widened if successes < trials else 1.0


def mcnemar_p(only_first: int, only_second: int) -> float:
    """Exact and two-sided: the chance that a fair coin splits the disagreements at least this unevenly."""
    flips, ways, tail = only_first + only_second, 1, 0
    for heads in range(min(only_first, only_second) + 1):
        tail += ways
        ways = ways * (flips - heads) // (heads + 1)
    return min(1.0, 2 * tail / (1 << flips))


def auroc(signals: Sequence[float], positive: Sequence[bool]) -> float | None:
    """The chance that a positive case has a higher signal than a negative one, a tie counting half."""
    wins, positives, negatives = 0.0, 0, 0
    for _, tied in groupby(sorted(zip(signals, positive, strict=True), key=itemgetter(0)), key=itemgetter(0)):
        labels = [label for _, label in tied]
        tied_positives = sum(labels)
        tied_negatives = len(labels) - tied_positives
        wins += tied_positives * (negatives + tied_negatives / 2)
        positives, negatives = positives + tied_positives, negatives + tied_negatives
    return ratio(wins, positives * negatives)


def efficiency(success: float, tokens: float, baseline_success: float, baseline_tokens: float) -> float | None:
    """Success for each token, as a multiple of the baseline's."""
    return ratio(success * baseline_tokens, tokens * baseline_success) if baseline_tokens else None
