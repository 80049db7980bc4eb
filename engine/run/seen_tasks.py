"""Mark the episodes of a run whose task one of its adapters was trained on."""

from engine.core.records import Episode, Role, Run
from engine.core.trained_on import task_hashes, trained_on
from engine.store import Store
from envs.protocol import Observation


class SeenTasks:
    def __init__(self, run: Run, store: Store) -> None:
        self._run, self._store = run, store
        self._seen: dict[Role, frozenset[str]] = {
            "critic": trained_on(store.critic_adapter(run.id) if run.settings.may_ask else None)
        }
        self._version: int | None = None

    def mark(self, episode: Episode, observation: Observation) -> None:
        """Only a reset shows which task an id means, so this comes before an episode plays on from `observation`."""
        if self._version != episode.adapter_version:
            self._version = episode.adapter_version
            self._seen["actor"] = trained_on(self._store.adapter(self._run.id, self._version))
        if not any(self._seen.values()):
            return
        start = episode.steps[0].observation if episode.steps else observation
        hashes = task_hashes(self._run.settings, episode.task, start)
        for role, seen in self._seen.items():
            if hashes & seen:
                self._store.mark_trained_on(self._run.id, role, episode.number)
