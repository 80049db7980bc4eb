"""Take times, and print figures beside their targets."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

import torch

from envs.errors import RunError

# For the summed log-probability of an action. Half precision rounds at every layer.
_TOLERANCES = {"float32": 1e-3, "bfloat16": 0.5, "float16": 0.5}


@dataclass(frozen=True)
class Target:
    bound: float
    is_ceiling: bool = False

    def holds(self, value: float) -> bool:
        return value <= self.bound if self.is_ceiling else value >= self.bound

    def __str__(self) -> str:
        return f"at {'most' if self.is_ceiling else 'least'} {self.bound:g}"


def at_least(bound: float) -> Target:
    return Target(bound)


def at_most(bound: float) -> Target:
    return Target(bound, is_ceiling=True)


def clock() -> float:
    """Seconds, read once the device has finished what it was given."""
    if torch.cuda.is_initialized():
        for device in range(torch.cuda.device_count()):
            if torch.cuda.memory_reserved(device):
                torch.cuda.synchronize(device)
    return time.perf_counter()


def median_ratio(above: Iterable[float], below: Iterable[float]) -> float:
    return median(top / bottom for top, bottom in zip(above, below, strict=True))


def show(label: str, value: float, unit: str = "", target: Target | None = None) -> None:
    verdict = f"target {target}: {'met' if target.holds(value) else 'MISSED'}" if target else ""
    number = f"{value:.0f}" if value >= 1000 else f"{value:.4g}"
    print(f"{label:<60} {number:>10} {unit:<8} {verdict}".rstrip(), flush=True)


def check_agreement(label: str, differences: Iterable[float], dtype: str) -> None:
    """Times mean nothing unless both sides computed the same thing."""
    # Unlike Python's, torch's maximum keeps a NaN.
    worst, allowed = torch.tensor(list(differences)).abs().max().item(), at_most(_TOLERANCES[dtype])
    show(label, worst, target=allowed)
    if not allowed.holds(worst):
        raise RunError("The two sides disagree, so their times cannot be compared.")
