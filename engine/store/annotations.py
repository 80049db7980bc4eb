"""People's notes on steps."""

from datetime import UTC, datetime

from engine.store.connection import storable, writing
from engine.store.file import StoreFile


class AnnotationRows(StoreFile):
    def annotate(self, run: int, episode: int, step: int, text: str) -> None:
        """Put this in place of the step's note. Blank text removes it."""
        key, now = [run, episode, step], datetime.now(UTC).isoformat(timespec="seconds")
        with writing(self._db):
            self._db.execute("DELETE FROM annotations WHERE run = ? AND episode = ? AND step = ?", key)
            if text.strip():
                self._db.execute("INSERT INTO annotations VALUES (?, ?, ?, ?, ?)", [*key, storable(text.strip()), now])

    def annotations(self, run: int, episode: int) -> dict[int, str]:
        """An episode's notes, by step."""
        return dict(
            self._db.execute("SELECT step, text FROM annotations WHERE run = ? AND episode = ?", [run, episode])
        )
