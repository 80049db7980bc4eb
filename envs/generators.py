"""Give each copy of a user's world its own stream from the global generators of `random`, numpy and torch."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Condition
from typing import Any, TypeVar

from envs.errors import RunError
from envs.protocol import Advice, Briefing, Dataset, Environment, Observation, Task

Answer = TypeVar("Answer")
_States = dict[str, Any]


@dataclass(frozen=True)
class _Generator:
    get: Callable[[], Any]
    set: Callable[[Any], object]
    seed: Callable[[int], object]


def _generators() -> dict[str, _Generator]:
    """Torch is slow to import, so it has one only where something else imported it."""
    from numpy import random as legacy

    found = {
        "random": _Generator(random.getstate, random.setstate, random.seed),
        "numpy": _Generator(legacy.get_state, legacy.set_state, legacy.seed),
    }
    if cpu := getattr(sys.modules.get("torch"), "default_generator", None):
        found["torch"] = _Generator(cpu.get_state, cpu.set_state, cpu.manual_seed)
    return found


def _states() -> _States:
    return {name: generator.get() for name, generator in _generators().items()}


def _comparable(states: _States) -> list[Any]:
    (_, key, *place), torch = states["numpy"], states.get("torch")
    return [states["random"], key.tobytes(), place, torch is not None and torch.numpy().tobytes()]


@contextmanager
def drawing_from(seed: str, states: _States | None = None) -> Iterator[None]:
    """Set the global generators to these states or else by the seed, and put them back afterwards."""
    outside = _states()
    for name, generator in _generators().items():
        if states and name in states:
            generator.set(states[name])
        else:
            generator.seed(random.Random(f"{name} {seed}").getrandbits(32))
    try:
        yield
    finally:
        for name, state in outside.items():
            _generators()[name].set(state)


class _Turns:
    """Calls that draw nothing go side by side, and one that may draw goes alone."""

    def __init__(self) -> None:
        self._changed = Condition()
        self._calling: dict[object, bool] = {}

    @contextmanager
    def take(self, caller: object, *, alone: bool) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not (self._calling if alone else any(self._calling.values())))
            self._calling[caller] = alone
        try:
            yield
        finally:
            self.leave(caller)

    def leave(self, caller: object) -> None:
        with self._changed:
            self._calling.pop(caller, None)
            self._changed.notify_all()


_turns = _Turns()
_known_to_draw: set[str] = set()


class OwnDraws:
    """A world whose draws from a global generator depend on the run's seed, the task and the actions alone.

    The generators are shared by all threads, so the copies of a world that draws take turns. Most worlds do not,
    and may be slow, so their copies work side by side until one is seen to draw. That episode is then played again.
    """

    def __init__(self, make: Callable[[], Environment], name: str, seed: int) -> None:
        self._name, self._seed = name, seed
        self._task, self._stream = "", _States()
        self._unguarded: list[tuple[Callable[[], Observation], Observation]] = []
        """The episode's calls that were made side by side with others, and their answers."""
        self._world = self._outside_episodes(make)
        self.fingerprint = getattr(self._world, "fingerprint", None)
        self.replayable = getattr(self._world, "replayable", False)

    def tasks(self) -> list[Task]:
        return self._outside_episodes(self._world.tasks)

    def task(self, task_id: str) -> Task:
        return self._outside_episodes(partial(self._world.task, task_id))

    def dataset(self) -> Dataset:
        return self._outside_episodes(getattr(self._world, "dataset", Dataset))

    def reset(self, task_id: str) -> Observation:
        self._task, self._stream, self._unguarded = task_id, {}, []
        return self._advance(partial(self._world.reset, task_id))

    def step(self, action: str) -> Observation:
        return self._advance(partial(self._world.step, action))

    def advice(self) -> Advice | None:
        return self._call(self._world.advice)[0]

    def briefing(self) -> Briefing:
        return self._call(self._world.briefing)[0]

    def close(self) -> None:
        # A call that hangs must not hold up the worlds that are opened later.
        _turns.leave(self)
        self._world.close()

    def _outside_episodes(self, call: Callable[[], Answer]) -> Answer:
        with _turns.take(object(), alone=True), drawing_from(str(self._seed)):
            return call()

    def _advance(self, call: Callable[[], Observation]) -> Observation:
        """Only these calls move the stream on, since a fork repeats no others."""
        answer, self._stream = self._call(call)
        if answer.tools and not self.replayable:
            # Its calls may have real effects, so they must never be found to draw and then be made again.
            _known_to_draw.add(self._name)
            self._unguarded = []
        elif not self._stream:
            self._unguarded.append((call, answer))
        return answer

    def _call(self, call: Callable[[], Answer]) -> tuple[Answer, _States]:
        """The answer, and the stream after it, which is empty while the world is not known to draw."""
        if self._name not in _known_to_draw:
            with _turns.take(self, alone=False):
                before = _comparable(_states())
                try:
                    answer = call()
                except Exception:
                    if _comparable(_states()) == before:
                        raise
                else:
                    if _comparable(_states()) == before:
                        return answer, {}
                _known_to_draw.add(self._name)
        with _turns.take(self, alone=True), drawing_from(f"{self._seed} {self._task}", self._stream):
            if self._unguarded:
                earlier, self._unguarded = self._unguarded, []
                if any(again() != answer for again, answer in earlier):
                    raise RunError("The environment answered otherwise when its episode was played again from a reset.")
                self._stream = _states()
            return call(), _states()
