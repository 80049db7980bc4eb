"""Which of a sweep's runs come next, wherever they are played."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from engine.run.resume import check_resumable
from engine.store import Store
from engine.store.liveness import RunTakenError
from engine.sweep.plan import Planned, plan_run, stored_runs
from envs.errors import BadInputError, RunError

_TAKEN = "It is being played by another process."


class RunQueue:
    def __init__(self, plan: Sequence[Planned], db: Path, say: Callable[[str], None]) -> None:
        self.db, self.say = db, say
        self.failures: dict[str, str] = {}
        self._waiting = {planned.name: planned for planned in plan if planned.state != "finished"}
        self.in_play: dict[str, Planned] = {}
        self._passed_over: set[str] = set()
        """Runs that another process had when their turn came. Each gets one more turn, after the rest."""

    def ready(self) -> list[Planned]:
        """Those that need no run which is still to end."""
        unsettled = self._waiting.keys() | self.in_play.keys()
        ready = [planned for planned in self._waiting.values() if unsettled.isdisjoint(planned.waits_for)]
        fresh = [planned for planned in ready if planned.name not in self._passed_over]
        return fresh if fresh or self.in_play else ready

    def start(self, planned: Planned) -> Planned | None:
        """The run as it stands now that its turn has come, or None if there is nothing to play."""
        self.in_play[planned.name] = self._waiting.pop(planned.name)
        entry = planned.entry
        try:
            now = plan_run(entry, stored_runs(self.db, [entry, *entry.sources.values()]), self.db)
            if now.waits_for:
                elsewhere = all(self.failures.get(name) == _TAKEN for name in now.waits_for)
                cause = "another process has" if elsewhere else "did not finish"
                raise RunError(f"It needs {' and '.join(now.waits_for)}, which {cause}.")
            if now.state == "finished":
                self.end(planned.name)
                return None
            if now.stored:
                with closing(Store(self.db)) as store:
                    check_resumable(store, now.stored)
        except (BadInputError, RunError) as error:
            self.end(planned.name, failure_reason(error))
            return None
        return now

    def end(self, name: str, failure: str | None = None) -> None:
        planned = self.in_play.pop(name)
        if failure == _TAKEN and name not in self._passed_over:
            self.say(f"{name}: {failure} The others go first.")
            self._passed_over.add(name)
            self._waiting[name] = planned
        elif failure is not None:
            self.failures[name] = failure
            self.say(f"{name} failed: {failure}")

    def put_back(self, name: str) -> None:
        self._waiting = {name: self.in_play.pop(name)} | self._waiting


def failure_reason(error: Exception, where: str = "") -> str:
    """Why a run failed, for `RunQueue.end`."""
    if isinstance(error, RunTakenError):
        return _TAKEN
    return (str(error) if isinstance(error, BadInputError | RunError) else f"{type(error).__name__}: {error}") + where
