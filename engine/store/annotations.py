"""People's notes on steps."""

from datetime import UTC, datetime

from engine.store.connection import storable, writing
from engine.store.steps import Row
from engine.store.summaries import SummaryRows
from envs.errors import BadInputError

LONGEST_NOTE = 10_000
_NOTES = """
SELECT * FROM (
    SELECT run, episode, step, text, written_at FROM annotations
    UNION ALL SELECT run, episode, step, text, written_at FROM displaced_annotations
)
WHERE run = ? AND coalesce(episode = ?, 1) AND coalesce(step = ?, 1) ORDER BY episode, step
"""


class AnnotationRows(SummaryRows):
    def annotate(self, run: int, episode: int, step: int, text: str) -> None:
        """Put this in place of the step's note. Blank text removes it."""
        if len(text) > LONGEST_NOTE:
            raise BadInputError(f"A note holds {LONGEST_NOTE:,} characters, and this has {len(text):,}. Shorten it.")
        self.check_writable()
        key, now = [run, episode, step], datetime.now(UTC).isoformat(timespec="seconds")
        with writing(self._db):
            self.check_place(run, episode, step)
            self._db.execute("DELETE FROM annotations WHERE run = ? AND episode = ? AND step = ?", key)
            if text.strip():
                self._db.execute("INSERT INTO annotations VALUES (?, ?, ?, ?, ?)", [*key, storable(text.strip()), now])

    def annotation_rows(self, run: int, episode: int | None = None, step: int | None = None) -> list[Row]:
        return self.query(_NOTES, [run, episode, step])

    def annotations(self, run: int, episode: int) -> dict[int, str]:
        """An episode's notes, by step."""
        query = "SELECT step, text FROM annotations WHERE run = ? AND episode = ?"
        return dict(self._db.execute(query, [run, episode]))
