"""What `why` and `calibrate` found by playing on from a run's steps. None of it changes the run."""

from dataclasses import asdict, fields, replace

from engine.core.records import CallValue, Episode, Rollout, Run
from engine.store.connection import storable, writing
from engine.store.episodes import EpisodeRows, episode_row
from engine.store.runs import run_row
from engine.store.steps import insert

WHY = "why"
_OF_ROLLOUT = "FROM branches WHERE run = ? AND episode = ? AND step = ? AND action = ?"
_CALL_VALUES = """
SELECT episode, step, advice, won_with, won_without FROM call_values
WHERE run = :run AND critic = :critic AND NOT unproven
    AND episode NOT IN (SELECT episode FROM unrepeated WHERE run = :run AND search = :search)
ORDER BY episode, step
"""


def calibration_of(critic: str) -> str:
    """The name of `calibrate`'s search with a critic, as `WHY` is that of `why`."""
    return f"calibrate {critic}".strip()


class BranchRows(EpisodeRows):
    def add_rollout(self, run: Run, rollout: Rollout, played: Episode) -> None:
        """One that won is kept whole, as a fork whose negative id leaves it out of every list."""
        with writing(self._db):
            key = [run.id, rollout.episode, rollout.step, rollout.action]
            for earlier in self.query(f"SELECT unproven, kept_as {_OF_ROLLOUT}", key):
                # Another process may be searching the same run.
                if not earlier["unproven"]:
                    return
                self._db.execute(f"DELETE {_OF_ROLLOUT}", key)
                self._db.execute("DELETE FROM runs WHERE id = ?", [earlier["kept_as"]])
            if rollout.ending == "success":
                rollout = replace(rollout, kept_as=self._keep_whole(run, rollout.step, played))
            insert(self._db, "branches", [asdict(rollout) | {"run": run.id}])

    def _keep_whole(self, run: Run, step: int, played: Episode) -> int:
        (kept,) = self._db.execute("SELECT min(0, min(id)) - 1 FROM runs").fetchone()
        row = run_row(run.settings.model_copy(update={"name": None}), run.provenance, [played.task])
        origin = {"fork_run": run.id, "fork_episode": played.number, "fork_step": step}
        insert(self._db, "runs", [row | origin | {"id": kept, "status": "finished"}])
        branch = replace(played, run=kept)
        insert(self._db, "episodes", [episode_row(branch) | {"steered": True}])
        assert branch.last_observation is not None
        for one in branch.steps:
            self._write_step(branch, one, branch.last_observation, branch.ending)
        return int(kept)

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
        return {rollout.episode: rollout for rollout in reversed(self.rollouts(run)) if rollout.kept_as}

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
