"""The arithmetic, over plain numbers. A figure that the data does not define is None."""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev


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
    from scipy.stats import binomtest

    low, high = binomtest(successes, trials).proportion_ci(method="wilson") if trials else (0, 1)
    return float(low), float(high)


def mcnemar_p(only_first: int, only_second: int) -> float:
    """Exact and two-sided: the chance that a fair coin splits the disagreements at least this unevenly."""
    from scipy.stats import binomtest

    flips = only_first + only_second
    return float(binomtest(only_first, flips).pvalue) if flips else 1.0


def auroc(signals: Sequence[float], positive: Sequence[bool]) -> float | None:
    """The chance that a positive case has a higher signal than a negative one, a tie counting half."""
    from scipy.stats import mannwhitneyu

    sides = [[signal for signal, label in zip(signals, positive, strict=True) if label == side] for side in (1, 0)]
    pairs = len(sides[0]) * len(sides[1])
    return float(mannwhitneyu(*sides, method="asymptotic").statistic) / pairs if pairs else None


def efficiency(success: float, tokens: float, baseline_success: float, baseline_tokens: float) -> float | None:
    """Success for each token, as a multiple of the baseline's."""
    return ratio(success * baseline_tokens, tokens * baseline_success) if baseline_tokens else None
