"""Whole episodes: written a step at a time, and read back with their steps."""

import json
from collections.abc import Sequence

from engine.core.records import Ending, Episode, Run, Step
from engine.store.bills import BillRows
from engine.store.connection import storable, writing
from engine.store.displaced_notes import displace_notes, restore_notes
from engine.store.steps import Row, insert, observation_json, read_steps, write_step
from envs.errors import BadInputError
from envs.protocol import Observation, Task

_ADD_TO_EPISODE = """
UPDATE episodes SET
    steps = steps + 1, critic_calls = critic_calls + :critic_calls, tokens = tokens + :tokens,
    computed_tokens = computed_tokens + :computed_tokens, seconds = seconds + :seconds,
    gate_score_sum = coalesce(gate_score_sum, 0) + :gate_score, steered = steered OR :steered,
    attempts = attempts + :retried, retried_steps = CASE WHEN :retried THEN steps + 1 ELSE retried_steps END,
    invalid_actions = invalid_actions + :invalid, embedded_tokens = embedded_tokens + :embedded_tokens,
    repeats = repeats + EXISTS (
        SELECT 1 FROM steps now JOIN steps earlier USING (run, episode, attempt, action, observation)
        WHERE run = :run AND episode = :episode AND now.step = :step AND earlier.step < :step
    ),
    ending = :ending, last_observation = :last_observation
WHERE run = :run AND episode = :episode
"""


class EpisodeRows(BillRows):
    def add_episode(
        self, run: int, task: Task, start: Observation, adapter_version: int, number: int | None = None
    ) -> Episode:
        """By default it is the run's next."""
        with writing(self._db):
            if number is None:
                number = self._db.execute("SELECT count(*) FROM episodes WHERE run = ?", [run]).fetchone()[0]
            episode = Episode(run, number, task, start.goal, adapter_version, last_observation=start)
            insert(self._db, "episodes", [episode_row(episode)])
        return episode

    def add_whole_episodes(self, episodes: Sequence[Episode]) -> None:
        """Ones that have ended, in one transaction."""
        with writing(self._db):
            for episode in episodes:
                assert episode.last_observation is not None
                insert(
                    self._db, "episodes", [episode_row(episode) | {"ending": episode.ending, "error": episode.error}]
                )
                for step in episode.steps:
                    self._write_step(episode, step, episode.last_observation, episode.ending)

    def reopen_episode(self, run: int, number: int) -> Episode | None:
        """Put an episode that was cut short back in play. None if it was never started."""
        with writing(self._db):
            reopen = "UPDATE episodes SET ending = NULL, error = NULL WHERE run = ? AND episode = ?"
            return self.episode(run, number) if self._db.execute(reopen, [run, number]).rowcount else None

    def abandon_unfinished(self, run: int) -> None:
        """To leave an episode for another task is to steer it. Otherwise the later ones would wait for it to count."""
        with writing(self._db):
            self._db.execute("UPDATE episodes SET steered = 1 WHERE run = ? AND ending = 'interrupted'", [run])

    def forget_episodes(self, run: Run, numbers: Sequence[int]) -> None:
        """Delete episodes that are to be played from their start again. Their notes and their cost in money stay."""
        with writing(self._db):
            for number in numbers:
                displace_notes(self._db, run.id, number)
                self._db.execute("DELETE FROM episodes WHERE run = ? AND episode = ?", [run.id, number])

    def add_step(self, episode: Episode, step: Step, after: Observation, ending: Ending | None) -> None:
        with writing(self._db):
            self._write_step(episode, step, after, ending)
            if ending:
                restore_notes(self._db, episode.run, episode.number)

    def _write_step(self, episode: Episode, step: Step, after: Observation, ending: Ending | None) -> None:
        changes = {
            "run": episode.run,
            "episode": episode.number,
            "step": step.number,
            "critic_calls": len(step.critiques),
            "tokens": step.tokens,
            "computed_tokens": step.computed_tokens,
            "seconds": step.seconds,
            "gate_score": step.gate and step.gate.score,
            "steered": step.steered,
            "retried": step.outcome is not None and step.outcome.closing is not None,
            "invalid": step.invalid,
            "embedded_tokens": step.embedded_tokens,
            "ending": ending,
            "last_observation": storable(observation_json(after)),
        }
        write_step(self._db, {"run": episode.run, "episode": episode.number}, step)
        self._db.execute(_ADD_TO_EPISODE, changes)

    def end_episode(self, episode: Episode) -> None:
        """Mark an episode that stopped between steps. One that plays out is ended by its last step."""
        with writing(self._db):
            self._db.execute(
                "UPDATE episodes SET ending = ?, error = ? WHERE run = ? AND episode = ?",
                [episode.ending, storable(episode.error), episode.run, episode.number],
            )
            if episode.ending != "interrupted":
                restore_notes(self._db, episode.run, episode.number)

    def episode(self, run: int, number: int) -> Episode:
        row = next(iter(self.query("SELECT * FROM episodes WHERE run = ? AND episode = ?", [run, number])), None)
        if row is None:
            raise BadInputError(f"Run {run} has no episode {number} now. It was deleted, or is being played anew.")
        return Episode(
            run=run,
            number=number,
            task=Task(row["task"], row["task_type"]),
            goal=row["goal"],
            adapter_version=row["adapter_version"],
            steps=read_steps(self._db, {"run": run, "episode": number}, row["goal"], row["steps"]),
            ending=row["ending"],
            error=row["error"],
            last_observation=read_observation(row["last_observation"]),
        )


def read_observation(stored: str) -> Observation:
    fields = json.loads(stored)
    return Observation(
        **fields | {name: tuple(fields[name]) for name in ("actions", "blank") if fields.get(name) is not None}
    )


def episode_row(episode: Episode) -> Row:
    return {
        "run": episode.run,
        "episode": episode.number,
        "task": episode.task.id,
        "task_type": episode.task.type,
        "goal": episode.goal,
        "adapter_version": episode.adapter_version,
        "last_observation": observation_json(episode.last_observation),
    }
