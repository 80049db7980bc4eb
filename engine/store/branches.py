"""What `why` and `calibrate` found by playing on from a run's steps. Only --rescue's cost changes the run."""

from dataclasses import asdict, fields, replace

from engine.core.records import CallValue, Episode, Rollout
from engine.store.connection import storable, writing
from engine.store.episodes import EpisodeRows, read_observation
from engine.store.steps import Row, insert, observation_json, read_steps, write_step

WHY = "why"
_OF_ROLLOUT = "FROM branches WHERE run = :run AND episode = :episode AND step = :changed_step AND action = :changed_to"
_CHARGE = """
UPDATE episodes SET tokens = tokens + :tokens, seconds = seconds + :seconds WHERE run = :run AND episode = :episode
"""
_CALL_VALUES = """
SELECT episode, step, advice, won_with, won_without FROM call_values
WHERE run = :run AND critic = :critic AND NOT unproven
    AND episode NOT IN (SELECT episode FROM unrepeated WHERE run = :run AND search = :search)
ORDER BY episode, step
"""


def calibration_of(critic: str) -> str:
    """The name of `calibrate`'s search with a critic, as `WHY` is that of `why`."""
    return f"calibrate {critic}".strip()


def _key(run: int, rollout: Rollout) -> Row:
    return {
        "run": run,
        "episode": rollout.episode,
        "changed_step": rollout.step,
        "changed_to": storable(rollout.action),
    }


class BranchRows(EpisodeRows):
    def add_rollout(self, run: int, rollout: Rollout, played: Episode, *, charged_to_episode: bool = False) -> None:
        """One that won is kept with its steps, from the changed one on."""
        with writing(self._db):
            key, won = _key(run, rollout), rollout.ending == "success"
            # Another process may be searching the same run.
            if self.query(f"SELECT 1 {_OF_ROLLOUT} AND NOT unproven", key):
                return
            self._db.execute(f"DELETE {_OF_ROLLOUT}", key)
            last = observation_json(played.last_observation) if won else None
            insert(self._db, "branches", [asdict(rollout) | {"run": run, "last_observation": last}])
            for step in played.steps[rollout.step :] if won else ():
                write_step(self._db, key, step, "branch_")
            if charged_to_episode:
                self._db.execute(_CHARGE, asdict(rollout) | {"run": run})

    def rescued(self, run: int, rescue: Rollout) -> Episode:
        """The episode as that rollout won it."""
        source, key = self.episode(run, rescue.episode), _key(run, rescue)
        steps = source.steps[: rescue.step] + read_steps(self._db, key, source.goal, rescue.steps, "branch_")
        last = read_observation(self.query(f"SELECT last_observation {_OF_ROLLOUT}", key)[0]["last_observation"])
        return replace(source, steps=steps, ending="success", error=None, last_observation=last)

    def rollouts(self, run: int) -> list[Rollout]:
        """By episode, and then in the order in which they ended."""
        return self._rollouts(run, unproven=False)

    def unproven_wins(self, run: int) -> list[Rollout]:
        """Those that were stored with no control, and needed one. Nothing else here counts them."""
        return self._rollouts(run, unproven=True)

    def _rollouts(self, run: int, *, unproven: bool) -> list[Rollout]:
        query = f"SELECT {', '.join(field.name for field in fields(Rollout))} FROM branches"
        rows = self._db.query(f"{query} WHERE run = ? AND unproven = ? ORDER BY episode, rowid", [run, unproven])
        return [Rollout(**row) for row in rows]

    def rescues(self, run: int) -> dict[int, Rollout]:
        """For each episode that one changed action is known to win, the first such rollout."""
        return {rollout.episode: rollout for rollout in reversed(self.rollouts(run)) if rollout.ending == "success"}

    def add_call_value(self, run: int, critic: str, value: CallValue) -> None:
        with writing(self._db):
            row = [run, value.episode, value.step, critic, storable(value.advice), value.won_with, value.won_without]
            self._db.execute("INSERT OR REPLACE INTO call_values VALUES (?, ?, ?, ?, ?, ?, ?, 0)", row)

    def call_values(self, run: int, critic: str = "") -> list[CallValue]:
        """Those that count. `critic` is the digest of one that is not the run's own."""
        which = {"run": run, "critic": critic, "search": calibration_of(critic)}
        return [CallValue(**row) for row in self._db.query(_CALL_VALUES, which)]

    def set_unrepeated(self, run: int, episode: int, search: str, reason: str | None) -> None:
        """Record how a search found that an episode does not repeat. With no reason, that it does."""
        with writing(self._db):
            key = [run, episode, search]
            self._db.execute("DELETE FROM unrepeated WHERE run = ? AND episode = ? AND search = ?", key)
            if reason is not None:
                self._db.execute("INSERT INTO unrepeated VALUES (?, ?, ?, ?)", [*key, storable(reason)])

    def unrepeated(self, run: int, search: str = WHY) -> dict[int, str]:
        """The reason, by episode."""
        query = "SELECT episode, reason FROM unrepeated WHERE run = ? AND search = ?"
        return dict(self._db.execute(query, [run, search]))
