"""People's notes on an episode that is played anew. They wait for it to end, and then go back on its steps."""

from sqlite_utils import Database

_DISPLACE = """
INSERT INTO displaced_annotations SELECT run, episode, step, observation, action, text, written_at
FROM annotations JOIN steps USING (run, episode, step) WHERE run = ? AND episode = ?
"""
# A note goes on the step of its number, or else on the last. If that is not the step that it was about, it says so.
_WAITING = """
SELECT old.rowid, new.step, written_at, CASE
    WHEN (old.step, old.observation, old.action) = (new.step, new.observation, new.action) THEN text
    ELSE 'On step ' || old.step || ' of an earlier play ("' || old.action || '"): ' || text END
FROM displaced_annotations old JOIN episodes USING (run, episode) JOIN steps new USING (run, episode)
WHERE run = ? AND episode = ? AND new.step = min(old.step, episodes.steps - 1) ORDER BY old.step
"""
_PUT_BACK = """
INSERT INTO annotations VALUES (?, ?, ?, ?, ?)
ON CONFLICT (run, episode, step) DO UPDATE SET text = text || char(10) || excluded.text
"""


def displace_notes(db: Database, run: int, episode: int) -> None:
    db.execute(_DISPLACE, [run, episode])


def restore_notes(db: Database, run: int, episode: int) -> None:
    for row, step, written_at, text in db.execute(_WAITING, [run, episode]).fetchall():
        db.execute(_PUT_BACK, [run, episode, step, text, written_at])
        db.execute("DELETE FROM displaced_annotations WHERE rowid = ?", [row])
