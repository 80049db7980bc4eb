"""Which of a sweep's runs come next, wherever they are played."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from engine.run.resume import check_resumable
from engine.store import Store
from engine.sweep.plan import Planned, plan_run, stored_runs
from envs.errors import BadInputError, RunError


class RunQueue:
    def __init__(self, plan: Sequence[Planned], db: Path, say: Callable[[str], None]) -> None:
        self.db, self.say = db, say
        self.failures: dict[str, str] = {}
        self._waiting = {planned.name: planned for planned in plan if planned.state != "finished"}
        self.in_play: dict[str, Planned] = {}

    def ready(self) -> list[Planned]:
        """Those that need no run which is still to end."""
        unsettled = self._waiting.keys() | self.in_play.keys()
        return [planned for planned in self._waiting.values() if unsettled.isdisjoint(planned.waits_for)]

    def start(self, planned: Planned) -> Planned | None:
        """The run as it stands now that its turn has come, or None if there is nothing to play."""
        self.in_play[planned.name] = self._waiting.pop(planned.name)
        entry = planned.entry
        try:
            now = plan_run(entry, stored_runs(self.db, [entry, *entry.sources.values()]), self.db)
            if now.waits_for:
                raise RunError(f"It needs {' and '.join(now.waits_for)}, which did not finish.")
            if now.state == "finished":
                self.end(planned.name)
                return None
            if now.stored:
                with closing(Store(self.db)) as store:
                    check_resumable(store, now.stored)
        except (BadInputError, RunError) as error:
            self.end(planned.name, explained(error))
            return None
        return now

    def end(self, name: str, failure: str | None = None) -> None:
        del self.in_play[name]
        if failure is not None:
            self.failures[name] = failure
            self.say(f"{name} failed: {failure}")

    def put_back(self, name: str) -> None:
        self._waiting = {name: self.in_play.pop(name)} | self._waiting


def explained(error: Exception) -> str:
    return str(error) if isinstance(error, BadInputError | RunError) else f"{type(error).__name__}: {error}"
