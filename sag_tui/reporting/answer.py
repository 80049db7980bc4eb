"""What a report says first: how the runs did, and whether any difference between them is shown."""

from collections.abc import Iterator

from engine.analysis.run_data import Metrics
from engine.core.sequential import SIGNIFICANT
from sag_tui.reporting.subjects import Subjects
from sag_tui.text import plural

_MOST_RUNS = 3


def answer(subjects: Subjects) -> Iterator[str]:
    """Of many runs, only those that won most often."""
    played = [(label, run) for label, run in subjects.groups if run["episodes"]]
    for label, run in sorted(played, key=lambda one: -one[1]["success_rate"])[:_MOST_RUNS]:
        low, high = run["success_interval"]
        interval = f"{run['success_rate']:.0%}; the 95% interval is {low:.0%} to {high:.0%}"
        yield f"{label} won {run['successes']:,} of {run['episodes']:,} ({interval})."
    compared = [(label, group) for label, group in subjects.groups if group["tasks"]]
    for label, group in sorted(compared, key=lambda one: -one[1]["success_rate"])[:_MOST_RUNS]:
        yield f"Against {subjects.baseline}, {label} {_about_difference(group)}"
    if len(subjects.findings["runs"]) == len(played) == 1 and (payoff := played[0][1]["critic_payoff"]):
        yield _about_critic(payoff)


def _about_difference(group: Metrics) -> str:
    smallest, more = group["detectable_difference"], group["more_tasks"]
    power = f" This many could have found {100 * smallest:.0f} points" if smallest else ""
    power += f", and {more:,} more would find what was seen." if more else "." * bool(power)
    if not (group["gained"] or group["lost"]):
        return f"won and lost the same {plural(group['tasks'], 'task')}.{power}"
    tasks = f"{'on' if group['runs'][1:] else 'of'} {plural(group['tasks'], 'task')}"
    counts = f"gained {group['gained']} and lost {group['lost']} {tasks}"
    shown = "" if group["p_value"] < SIGNIFICANT else ", which chance could explain"
    return f"{counts}{shown} ({'anytime-valid ' * (group['test'] == 'anytime')}p = {group['p_value']:.2g}).{power}"


def _about_critic(payoff: Metrics) -> str:
    if payoff["against"] is None:
        return "To see whether its critic pays, play the same tasks with --gate never."
    counts = f"saved {payoff['saved']} and spoiled {payoff['spoiled']} of {plural(payoff['tasks'], 'task')}"
    return f"Against the actor alone in run {payoff['against']}, its critic {counts} (p = {payoff['p_value']:.2g})."
