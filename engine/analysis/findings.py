"""Every analysis of some runs, as the object that `report --json` prints."""

from collections.abc import Sequence

from engine.analysis.breakdowns import by_adapter, by_difficulty, easy_steps, learns, thirds
from engine.analysis.decisions import judge_decisions
from engine.analysis.groups import Group, group_figures, groups_of
from engine.analysis.pairing import critic_payoff, efficiency_against, pair
from engine.analysis.run_data import Metrics, RunData, with_success_interval
from engine.analysis.seeds import over_seeds, repeats
from engine.analysis.selection import runs_named
from engine.analysis.thresholds import losses, measured_values, thresholds
from engine.analysis.warnings import agreeable_critics, warnings_about
from engine.store import Store
from envs.errors import BadInputError


def analyse(
    store: Store, runs: Sequence[str | int], *, baseline: str | int | None = None, reference: str | int | None = None
) -> Metrics:
    """Runs go by id, name, `last`, pattern or group. The baseline is shown even if it is not among them."""
    read: dict[int, RunData] = {}

    def find(wanted: str | int) -> list[RunData]:
        found = runs_named(store, wanted)
        read.update({run.id: RunData.read(store, run) for run in found if run.id not in read})
        return [read[run.id] for run in found]

    named = [played for wanted in runs for played in find(wanted)]
    if baseline is None and len(named) == 1:
        baseline = named[0].run.settings.against
    base, yardstick = [] if baseline is None else find(baseline), None
    if reference is not None:
        (yardstick,) = find(store.run(reference).id)
    given = {played.run.id: played for played in named}
    shown = [*(played for played in base if played.run.id not in given), *given.values()]
    # A run and its baseline are there to be compared, even if they are seeds of one method.
    is_a_pair = len(shown) == 2 and len(base) == 1
    groups = [Group([played]) for played in shown] if is_a_pair else groups_of(shown)
    against = _baseline_group(groups, base, baseline)
    pairs = _pairs(shown, groups, against, base)
    bases = {ours.run.id: theirs for ours, theirs in pairs} | {one.run.id: one for one in base} if base else {}
    figures = [_run_figures(store, played, bases.get(played.run.id), yardstick) for played in shown]
    return {
        "runs": figures,
        "groups": group_figures(groups, against, yardstick),
        "baseline": base[0].run.id if base else None,
        "baseline_group": against and groups.index(against),
        "reference": yardstick and {"run": yardstick.run.id, "easy_steps": easy_steps(yardstick)},
        "seeds": [over_seeds(group) for group in repeats(shown)],
        "pairs": [pair(ours, theirs) for ours, theirs in pairs],
        "warnings": [*warnings_about(store, list(read.values())), *agreeable_critics(shown, figures)],
    }


def _baseline_group(groups: list[Group], base: list[RunData], reference: str | int | None) -> Group | None:
    """The one that holds the baseline's runs or, with no baseline, the first of two."""
    ids = {played.run.id for played in base}
    found = [
        group
        for group in groups
        if any(played.run.id in ids and (played.episodes or len(ids) == 1) for played in group.runs)
    ]
    if len(found) > 1:
        names = "; ".join(group.name for group in found)
        raise BadInputError(f"--baseline {reference} stands for {len(found)} groups. Name one of: {names}.")
    return found[0] if found else groups[0] if len(groups) == 2 and not base else None


def _pairs(
    shown: list[RunData], groups: list[Group], against: Group | None, base: list[RunData]
) -> list[tuple[RunData, RunData]]:
    """Each run with the one that was named as the baseline, or else with the baseline group's run on its tasks."""
    if len(base) == 1 or (len(shown) == 2 and not base):
        other = (base or shown)[0]
        return [(played, other) for played in shown if played is not other]
    return [match for group in groups if against and group is not against for match in group.matched(against)]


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
