"""A synthetic world with long episodes, which needs no other package."""

from envs.protocol import Advice, EnvOptions, Observation, Task

_DOORS, _SHELVES = 30, 14


class Corridor:
    """Each room has one door that leads on. The split is the number of rooms, which sets an episode's length."""

    def __init__(self, options: EnvOptions) -> None:
        self._rooms, self._tasks = int(options.split), options.episodes or 1
        self._task = self._room = 0

    def tasks(self) -> list[Task]:
        return [Task(str(number), "corridor") for number in range(self._tasks)]

    def reset(self, task_id: str) -> Observation:
        self._task, self._room = int(task_id), 0
        return self._observe()

    def step(self, action: str) -> Observation:
        self._room += action == self.advice().action
        return self._observe()

    def advice(self) -> Advice:
        return Advice(f"go to door {(self._task + 7 * self._room) % _DOORS}", "It leads on.")

    def _observe(self) -> Observation:
        shelves = " ".join(f"On the shelf {shelf}, you see a mug {self._room}." for shelf in range(_SHELVES))
        actions, won = tuple(f"go to door {door}" for door in range(_DOORS)), self._room == self._rooms
        text = f"{shelves} A note says: {self.advice().action}."
        return Observation(f"leave corridor {self._task}", text, actions, reward=float(won), done=won, success=won)
