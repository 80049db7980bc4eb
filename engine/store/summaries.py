"""Questions about a run's episodes that are answered without loading their steps."""

import sys
from collections.abc import Sequence

from engine.core.records import EpisodeSummary
from engine.store.connection import storable
from engine.store.file import StoreFile
from envs.errors import BadInputError
from envs.protocol import Task

_SUCCESSES_SINCE_UPDATE = """
SELECT count(*) FROM episodes WHERE run = :run AND ending = 'success' AND (:with_steered OR NOT steered)
    AND episode > (SELECT coalesce(max(after_episode), -1) FROM updates WHERE run = :run)
"""
_SUCCESS_NUMBERS = """
SELECT episode FROM episodes WHERE run = :run AND episode >= :start AND episode < :stop AND ending = 'success'
    AND (:with_steered OR NOT steered) AND (:task_type ISNULL OR task_type = :task_type)
ORDER BY episode DESC LIMIT :last
"""
_EPISODE_SUMMARIES = """
SELECT episode AS number, task, task_type, goal, adapter_version, ending, steered, steps, critic_calls, tokens,
    computed_tokens, seconds, gate_score_sum / steps AS mean_gate_score,
    iif(ending = 'error', min(last_reward, 0.0), last_reward) AS reward, attempts, retried_steps, invalid_actions,
    embedded_tokens, repeats
FROM (SELECT *, json_extract(last_observation, '$.reward') AS last_reward FROM episodes)
WHERE run = ? AND episode BETWEEN ? AND ? ORDER BY episode
"""
# A question about thresholds that the run never had, so no stored verdict answers it. SQL keeps it within a key press.
_GATE_RATES = """
SELECT avg(gate_open), avg(gate_stuck OR :tau < CASE WHEN json_type(gate_answer) IN ('real', 'integer') THEN gate_score
    ELSE entropy * (:rule != 'margin') + coalesce(margin < :delta, 0) * (:rule != 'entropy') END)
FROM steps WHERE run = :run AND entropy IS NOT NULL
"""
EVERY_EPISODE = range(sys.maxsize)


def settled(episodes: Sequence[EpisodeSummary]) -> list[EpisodeSummary]:
    """Those of a run's episodes that --batch 1 would have ended by now: all before the first that is unfinished.

    Wins end sooner than losses, so the ones that happen to be over in a batch are no fair sample.
    """
    ended = []
    for number, episode in enumerate(episodes):
        # A person's episode is in no batch, and holds nothing up.
        if not episode.steered and not (episode.complete and episode.number == number):
            break
        ended += [episode] * episode.complete
    return ended


class SummaryRows(StoreFile):
    def episodes(self, run: int, *, only: int | None = None) -> list[EpisodeSummary]:
        ends = (0, sys.maxsize) if only is None else (only, only)
        return [
            EpisodeSummary(task=Task(row.pop("task"), row.pop("task_type")), steered=bool(row.pop("steered")), **row)
            for row in self._db.query(_EPISODE_SUMMARIES, [run, *ends])
        ]

    def check_place(self, run: int, episode: int | None, step: int | None = None) -> None:
        """Refuse an episode or a step that the run does not have. None stands for any."""
        if episode is None:
            return
        lengths = dict(self._db.execute("SELECT episode, steps FROM episodes WHERE run = ?", [run]))
        if episode not in lengths:
            raise BadInputError(f"Run {run} has no episode {episode}. `sag-tui replay {run}` lists those that it has.")
        if step is not None and not 0 <= step < lengths[episode]:
            steps = f"its steps are 0 to {lengths[episode] - 1}" if lengths[episode] else "it has none"
            raise BadInputError(f"Episode {episode} has no step {step}: {steps}.")

    def successes(self, run: int, *, with_steered: bool) -> list[EpisodeSummary]:
        won = [episode for episode in self.episodes(run) if episode.ending == "success"]
        return [episode for episode in won if with_steered or not episode.steered]

    def success_numbers(
        self,
        run: int,
        among: range = EVERY_EPISODE,
        *,
        with_steered: bool,
        task_type: str | None = None,
        last: int = sys.maxsize,
    ) -> list[int]:
        """The numbers of the `last` successes among those episodes, in order. No other episode's row is fetched."""
        which = {"run": run, "start": among.start, "stop": among.stop, "last": last}
        kind = {"with_steered": with_steered, "task_type": storable(task_type)}
        return sorted(number for (number,) in self._db.execute(_SUCCESS_NUMBERS, which | kind))

    def last_ended(self, run: int) -> int:
        """The highest number of an episode that has ended. There must be one."""
        query = "SELECT episode FROM episodes WHERE run = ? AND ending NOTNULL ORDER BY episode DESC LIMIT 1"
        return int(self._db.execute(query, [run]).fetchone()[0])

    def unsteered_episodes(self, run: int) -> list[int]:
        """The numbers of the settled ones that the agent played to their end alone, without an error."""
        played = (episode for episode in settled(self.episodes(run)) if episode.ending != "error")
        return [episode.number for episode in played if not episode.steered]

    def wins_by_task(self, run: int) -> dict[str, bool]:
        """Whether each task was won, of those that count. The first episode on it decides."""
        counted = [episode for episode in settled(self.episodes(run)) if not episode.steered]
        return {episode.task.id: episode.ending == "success" for episode in reversed(counted)}

    def successes_since_update(self, run: int, *, with_steered: bool) -> int:
        return int(self._db.execute(_SUCCESSES_SINCE_UPDATE, {"run": run, "with_steered": with_steered}).fetchone()[0])

    def gate_rates(self, run: int, rule: str, tau: float, delta: float) -> tuple[float, float] | None:
        """The share of a run's scored steps whose gate opened, and the share on which another gate would."""
        opened, would = self._db.execute(_GATE_RATES, {"run": run, "rule": rule, "tau": tau, "delta": delta}).fetchone()
        return None if opened is None else (opened, would)
