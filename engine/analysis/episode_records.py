"""A run's episodes as flat records."""

from engine.analysis.metrics import counted
from engine.analysis.run_data import Metrics, won
from engine.store import Store

_AS_STORED = (
    *("goal", "ending", "steps", "repeats", "reward", "critic_calls", "tokens", "computed_tokens", "seconds"),
    *("mean_gate_score", "adapter_version", "attempts", "invalid_actions", "steered"),
)


def episode_records(store: Store, run: int) -> list[Metrics]:
    rescues = {number: rollout.step for number, rollout in store.rescues(run).items()}
    episodes = store.episodes(run)
    in_figures = {episode.number for episode in counted(episodes)}
    return [
        {"run": run, "episode": episode.number, "task": episode.task.id, "task_type": episode.task.type}
        | {"success": won(episode), **{name: getattr(episode, name) for name in _AS_STORED}}
        | {"rescue_step": rescues.get(episode.number), "counted": episode.number in in_figures}
        for episode in episodes
    ]
