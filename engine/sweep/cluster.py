"""Play a sweep's runs as Ray tasks. This process is the only writer, and makes one call at a time."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from engine.core.settings import Settings
from engine.core.specs import Local
from engine.store import Store
from engine.store.remote import Lease, RemoteStore
from engine.sweep.grid import MAX_RUNS
from engine.sweep.plan import Planned
from engine.sweep.relay import RayRelay
from engine.sweep.run_queue import RunQueue
from engine.sweep.worker import Job, play_job
from envs.errors import RunError

_LOSSES_WITHOUT_PROGRESS = 3
# The head is the one node whose loss ends the cluster anyway.
_ON_THE_HEAD = {"node:__internal_head__": 0.001}
_STEPS_STORED = "SELECT coalesce(sum(steps), 0) AS steps FROM episodes JOIN runs ON run = id WHERE name = ?"


def play_on_cluster(queue: RunQueue, gpus_per_run: float | None) -> None:
    """Ray must be connected. By default a run with a model gets one GPU if the cluster has any."""
    most = max(node["Resources"].get("GPU", 0) for node in ray.nodes() if node["Alive"])  # type: ignore[no-untyped-call]
    gpus = min(most, 1) if gpus_per_run is None else gpus_per_run
    if gpus > most:
        queue.say(f"No node has {gpus:g} GPUs now, so runs with a model will wait until one joins.")
    with closing(Store(queue.db)) as store, ExitStack() as leases:
        _Dispatcher(queue, store, gpus, leases).run()


@dataclass(frozen=True)
class _Attempt:
    name: str
    lease: Lease
    steps_before: int


class _Dispatcher:
    def __init__(self, queue: RunQueue, store: Store, gpus: float, leases: ExitStack) -> None:
        self._queue, self._store, self._gpus, self._leases = queue, store, gpus, leases
        self._attempts: list[_Attempt] = []
        self._losses: Counter[str] = Counter()
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        options: Any = {"num_cpus": 0, "resources": _ON_THE_HEAD, "max_concurrency": 10 * MAX_RUNS}
        self._relay: Any = ray.remote(RayRelay).options(**options).remote()
        # Ray's own retry would start again under the same lease, beside a worker that may be alive.
        # A process for each run gives the card's memory back with its share.
        self._task: Any = ray.remote(max_retries=0, max_calls=1)(_play)

    def run(self) -> None:
        self._when_done(self._relay.exchange.remote(), self._answer)
        self._submit_ready()
        while self._queue.in_play:
            self._events.get()()

    def _when_done(self, call: Any, handle: Callable[[Future[Any]], None]) -> None:
        call.future().add_done_callback(lambda outcome: self._events.put(partial(handle, outcome)))

    def _submit_ready(self) -> None:
        while ready := self._queue.ready():
            for planned in filter(None, map(self._queue.start, ready)):
                self._submit(planned)

    def _submit(self, planned: Planned) -> None:
        name, job = planned.name, Job(planned.settings, planned.stored)
        lease = Lease(self._store, name, lambda message: self._queue.say(f"{name}: {message}"))
        self._leases.callback(lease.end)
        attempt = _Attempt(name, lease, self._steps_stored(name))
        self._attempts.append(attempt)
        task = self._task.options(name=name, num_gpus=self._gpus if _wants_gpu(job.settings) else 0)
        self._when_done(task.remote(job, self._relay, len(self._attempts) - 1), partial(self._settle, attempt))

    def _answer(self, outcome: Future[tuple[int, int, bytes]]) -> None:
        try:
            ticket, attempt, request = outcome.result()
        except RayError as error:
            raise RunError(f"The cluster's head stopped answering: {_gist(error)} Repeat the command.") from None
        answer = self._attempts[attempt].lease.answer(request)
        self._when_done(self._relay.exchange.remote(ticket, answer), self._answer)

    def _settle(self, attempt: _Attempt, outcome: Future[str | None]) -> None:
        attempt.lease.end()
        try:
            self._queue.end(attempt.name, outcome.result())
        except RayTaskError as error:
            self._queue.end(attempt.name, f"{_gist(error)} Is sag-tui installed on every node?")
        except RayError as error:
            self._recover(attempt, error)
        self._submit_ready()

    def _recover(self, attempt: _Attempt, error: RayError) -> None:
        name = attempt.name
        progressed = self._steps_stored(name) > attempt.steps_before
        self._losses[name] = 0 if progressed else self._losses[name] + 1
        if self._losses[name] == _LOSSES_WITHOUT_PROGRESS:
            self._queue.end(name, f"{self._losses[name]} workers in a row were lost on it. {_gist(error)}")
        else:
            self._queue.say(f"{name}: Its worker was lost, so it goes to another.")
            self._queue.put_back(name)

    def _steps_stored(self, name: str) -> int:
        return int(self._store.query(_STEPS_STORED, [name])[0]["steps"])


def _play(job: Job, relay: Any, attempt: int) -> str | None:
    return play_job(job, RemoteStore(lambda request: ray.get(relay.ask.remote(attempt, request))))


def _wants_gpu(settings: Settings) -> bool:
    devices = {settings.device, settings.critic_device or settings.device}
    return isinstance(settings.actor_spec, Local) and devices != {"cpu"}


def _gist(error: RayError) -> str:
    """Ray's messages run to many lines. A task's ends with its cause, and the others begin with theirs."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1 if isinstance(error, RayTaskError) else 0].rstrip(".") + "."
