"""A lesson in progress. It is kept as one run of a database of its own, so that `teach` can go on from it.

The run's episodes are the examples, one for each task so far, and its updates are the checkpoints.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.core.records import Adapter, Episode, Role, Step, Update
from engine.core.settings import Settings
from engine.store.connection import writing
from engine.store.store import Store
from envs.errors import BadInputError
from envs.protocol import Observation, Task

_RUN = 1
_NOTHING = Observation("", "", ())


class LessonFile(Store):
    @staticmethod
    def delete(path: Path) -> None:
        for suffix in ("", "-wal", "-shm"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)

    def request(self) -> dict[str, Any] | None:
        """The options that it was begun with, or None if it has not begun."""
        runs = self.runs()
        if any("request" not in run.provenance for run in runs):
            raise BadInputError(f"{self.path} holds runs, and no work of teach. Choose another --output.")
        return runs[0].provenance["request"] if runs else None

    def begin(self, settings: Settings, notes: dict[str, Any], tasks: list[Task], starts: list[Adapter | None]) -> None:
        """`starts` are the actor's and the critic's adapters, of which it keeps copies."""
        self.add_run(settings, notes, tasks, *starts)

    def settings(self) -> Settings:
        return self.run(_RUN).settings

    def starting_adapters(self) -> dict[Role, Adapter | None]:
        return {"actor": self.adapter(_RUN, 0), "critic": self.critic_adapter(_RUN)}

    def tasks(self) -> list[Task]:
        return self.run(_RUN).tasks

    def add_examples(
        self, task: Task, examples: list[Step], start: Observation = _NOTHING, *, won: bool = True
    ) -> None:
        """`start` is the task's first observation, which is read back as the episode's `last_observation`."""
        episode = self.add_episode(_RUN, task, start, 0)
        for number, example in enumerate(examples):
            self.add_step(episode, replace(example, number=number, attempt=0), start, None)
        episode.ending = "success" if won else "failure"
        self.end_episode(episode)

    def tasks_done(self) -> int:
        return len(self._complete())

    def examples(self, tasks: range) -> list[Episode]:
        """Those of the tasks at these places in the list, leaving out the tasks that gave none."""
        episodes = (self.episode(_RUN, number) for number in self._complete()[tasks.start : tasks.stop])
        return [episode for episode in episodes if episode.steps]

    def checkpoints(self) -> list[Update]:
        """Each has the losses and tokens since the one before, and its round's last task as `after_episode`."""
        return self.updates(_RUN)

    def add_checkpoint(self, checkpoint: Update, adapter: Adapter) -> None:
        self.add_update(_RUN, checkpoint, adapter, keep_earlier=False)

    def latest_adapter(self) -> Adapter | None:
        """The latest checkpoint's, with its optimiser, or None before the first."""
        version = len(self.checkpoints())
        return self.adapter(_RUN, version) if version else None

    def note(self, name: str, value: Any) -> None:
        with writing(self._db):
            note = "UPDATE runs SET provenance = json_set(provenance, ?, json(?))"
            self._db.execute(note, [f"$.{name}", json.dumps(value)])

    def notes(self) -> dict[str, Any]:
        return self.run(_RUN).provenance

    def _complete(self) -> list[int]:
        return [episode.number for episode in self.episodes(_RUN) if episode.complete]
