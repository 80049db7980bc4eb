"""Ways to make a decision. Each is a coroutine that takes a `Situation` and fills in its step."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pkgutil import resolve_name

from engine.situation import Situation
from envs.errors import unknown_name


@dataclass(frozen=True)
class Method:
    location: str
    uses_model: bool = False
    sft_every: int = 0
    """The default for --sft-every."""

    @property
    def decide(self) -> Callable[[Situation], Awaitable[None]]:
        decide: Callable[[Situation], Awaitable[None]] = resolve_name(self.location)
        return decide


METHODS = {
    "sag": Method("engine.methods.sag:decide", uses_model=True, sft_every=10),
    "expert": Method("engine.methods.model_free:follow_expert"),
    "random": Method("engine.methods.model_free:pick_at_random"),
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    return METHODS[name]
