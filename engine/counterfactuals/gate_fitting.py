"""Fit a gate to the measured gains of critic calls, and judge it on episodes that it was not fitted on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata, ttest_1samp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GroupKFold

from engine.analysis.run_data import Metrics
from engine.core.fitted_gate import Term

Floats = NDArray[np.float64]
_FOLDS = 5
_LEAST_CHANGES, _LEAST_EPISODES = 10, 5
_SHARES = (0.1, 0.2, 0.5)
_SIGNIFICANCE, _ROUNDING = 0.05, 1e-9


@dataclass(frozen=True)
class Sample:
    episode: int
    features: dict[str, float]
    gain: int
    """1 if the call wins a lost episode, -1 if it loses a won one, and otherwise 0."""


def fit_terms(samples: Sequence[Sample]) -> dict[str, Term]:
    """The features that a lasso keeps, the most telling first."""
    names, features, gains, episodes = _arrays(samples)
    weights = _lasso(features, gains, episodes)
    order = np.argsort(-abs(weights) * features.std(0), kind="stable")
    terms = {names[at]: Term(weight=round(weights[at], 6), mean=round(features[:, at].mean(), 6)) for at in order}
    return {name: term for name, term in terms.items() if term.weight}


def judge_fit(samples: Sequence[Sample], own_share: float = _SHARES[0]) -> Metrics:
    """The verdict (thin, no better or better), and the mean gain of a call under each gate at a few call rates.

    `own_share` is the share of the steps at which the fitted gate asks.
    """
    _, features, gains, episodes = _arrays(samples)
    if np.count_nonzero(gains) < _LEAST_CHANGES or len(set(episodes[gains != 0])) < _LEAST_EPISODES:
        return {"verdict": "thin", "p_value": None, "gain_per_call": []}
    fitted = np.zeros(len(gains))
    for seen, unseen in _folds(features, episodes):
        weights = _lasso(features[seen], gains[seen], episodes[seen])
        # With no intercept, which would rank a fold by the gains of the others.
        fitted[unseen] = (features[unseen] - features[seen].mean(0)) @ weights
    paper = np.array([sample.features["entropy"] + sample.features["narrow"] for sample in samples])
    # Summed over all call rates, a gate's gain is that of each step times its rank.
    leads = gains * (rankdata(fitted) - rankdata(paper))
    by_episode = np.array([leads[episodes == episode].sum() for episode in np.unique(episodes)])
    p_value = (
        float(ttest_1samp(by_episode, 0, alternative="greater").pvalue)
        if by_episode.std()
        else float(by_episode[0] <= 0)
    )
    rates = [
        {
            "share": share,
            "fitted": _best(fitted, gains, share),
            "paper": _best(paper, gains, share),
            "random": gains.mean(),
        }
        for share in _SHARES
    ]
    # A lead at high call rates can hide a loss at the low ones, which are those that a gate is used at.
    no_worse = own_share > 0 and all(
        _best(fitted, gains, share) >= _best(paper, gains, share) - _ROUNDING for share in (*_SHARES, own_share)
    )
    verdict = "better" if p_value < _SIGNIFICANCE and no_worse else "no better"
    return {"verdict": verdict, "p_value": p_value, "gain_per_call": rates}


def _arrays(samples: Sequence[Sample]) -> tuple[list[str], Floats, Floats, NDArray[np.int64]]:
    names = list(dict.fromkeys(name for sample in samples for name in sample.features))
    features = np.array([[sample.features.get(name, 0) for name in names] for sample in samples], float)
    return names, features, np.array([one.gain for one in samples], float), np.array([one.episode for one in samples])


def _folds(features: Floats, episodes: NDArray[np.int64]) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    return list(GroupKFold(min(_FOLDS, len(set(episodes)))).split(features, groups=episodes))


def _lasso(features: Floats, gains: Floats, episodes: NDArray[np.int64]) -> Floats:
    """A weight for each feature, in its own units. The penalty is the one that does best on other episodes."""
    if len(set(episodes)) < 2 or not gains.std():
        return np.zeros(features.shape[1])
    spread = np.where(np.ptp(features, axis=0) > 0, features.std(0), np.inf)
    with warnings.catch_warnings():
        # Steps used and left are one feature twice, so the lightest penalties on the path have no single answer.
        warnings.simplefilter("ignore", ConvergenceWarning)
        lasso = LassoCV(cv=_folds(features, episodes), eps=0.01).fit((features - features.mean(0)) / spread, gains)
    weights: Floats = lasso.coef_ / spread
    return weights


def _best(scores: Floats, gains: Floats, share: float) -> float:
    """The mean gain over that share of the steps, the highest scores first. Tied steps share the last places."""
    above, tied_or_above = rankdata(-scores, "min") - 1, rankdata(-scores, "max")
    asked = np.clip((share * len(scores) - above) / (tied_or_above - above), 0, 1)
    return float(asked @ gains / asked.sum())
