"""Count a run's episodes in their order, as --batch 1 would end them, and under --against decide when to stop."""

from engine.core.events import Counted, Driver
from engine.core.records import EpisodeSummary, Run
from engine.core.sequential import SequentialTest
from engine.store import Store


class Tally:
    def __init__(self, run: Run, store: Store) -> None:
        self._run, self._store, self._test = run, store, SequentialTest()
        against = run.settings.against
        self._theirs = store.wins_by_task(int(against)) if against else None
        self.count = 0
        for episode in store.episodes(run.id):
            self._add(episode)

    @property
    def is_decided(self) -> bool:
        return self._test.is_decided

    async def catch_up(self, driver: Driver) -> None:
        while (next_one := self._store.episodes(self._run.id, only=self.count)) and self._add(next_one[0]):
            await driver.notice(Counted(self._run.id, next_one[0]))

    def _add(self, episode: EpisodeSummary) -> bool:
        if self.is_decided or not (episode.complete and episode.number == self.count):
            return False
        self.count += 1
        if self._theirs and episode.task.id in self._theirs:
            self._test.add(episode.ending == "success", self._theirs[episode.task.id])
        return True
