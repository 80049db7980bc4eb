"""Every analysis of some runs, as the object that `report --json` prints."""

from collections.abc import Sequence

from engine.analysis.breakdowns import by_adapter, by_difficulty, easy_steps, learns, thirds
from engine.analysis.decisions import judge_decisions
from engine.analysis.pairing import critic_payoff, efficiency_against, pair
from engine.analysis.run_data import Metrics, RunData, with_success_interval
from engine.analysis.seeds import over_seeds, repeats
from engine.analysis.thresholds import losses, measured_values, thresholds
from engine.analysis.warnings import agreeable_critics, warnings_about
from engine.store import Store


def analyse(
    store: Store, runs: Sequence[str | int], *, baseline: str | int | None = None, reference: str | int | None = None
) -> Metrics:
    """Runs go by id, name or `last`. The baseline is shown even if it is not among them; the reference is not."""
    read: dict[int, RunData] = {}

    def find(wanted: str | int) -> RunData:
        run = store.run(wanted)
        if run.id not in read:
            read[run.id] = RunData.read(store, run)
        return read[run.id]

    shown = list({played.run.id: played for played in map(find, runs)}.values())
    base = None if baseline is None else find(baseline)
    yardstick = None if reference is None else find(reference)
    if base and base not in shown:
        shown.insert(0, base)
    against = base or (shown[0] if len(shown) == 2 else None)
    figures = [_run_figures(store, played, base, yardstick) for played in shown]
    return {
        "runs": figures,
        "baseline": base and base.run.id,
        "reference": yardstick and {"run": yardstick.run.id, "easy_steps": easy_steps(yardstick)},
        "seeds": [over_seeds(group) for group in repeats(shown)],
        "pairs": [pair(played, against) for played in shown if against and played is not against],
        "warnings": [*warnings_about(store, list(read.values())), *agreeable_critics(shown, figures)],
    }


def _run_figures(store: Store, played: RunData, baseline: RunData | None, reference: RunData | None) -> Metrics:
    return {
        **with_success_interval(played.summary),
        "efficiency": baseline and efficiency_against(played, baseline),
        "by_task_type": {name: with_success_interval(part) for name, part in played.summary["by_task_type"].items()},
        "by_difficulty": reference and by_difficulty(played, reference),
        "learns": learns(played),
        "by_adapter": by_adapter(played.episodes, store.updates(played.run.id)),
        "thirds": thirds(played),
        **judge_decisions(store, played),
        "critic_payoff": critic_payoff(store, played),
        "losses": losses(store, played),
        "thresholds": thresholds(store, played),
        "call_values": measured_values(store, played),
    }
