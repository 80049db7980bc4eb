"""What a report says first: how the runs did, and whether any difference between them is shown."""

from collections.abc import Iterator

from engine.analysis.run_data import Metrics
from sag_tui.reporting.subjects import Subjects
from sag_tui.text import plural

SIGNIFICANT = 0.05
_MOST_RUNS = 3


def answer(subjects: Subjects) -> Iterator[str]:
    """Of many runs, only those that won most often."""
    played = [(label, run) for label, run in subjects if run["episodes"]]
    for label, run in sorted(played, key=lambda one: -one[1]["success_rate"])[:_MOST_RUNS]:
        low, high = run["success_interval"]
        interval = f"{run['success_rate']:.0%}; the 95% interval is {low:.0%} to {high:.0%}"
        yield f"{label} won {run['successes']:,} of {run['episodes']:,} ({interval})."
    for pair in subjects.findings["pairs"][:_MOST_RUNS]:
        if pair["tasks"]:
            counts = f"gained {pair['gained']} and lost {pair['lost']} of {plural(pair['tasks'], 'task')}"
            shown = "" if pair["p_value"] < SIGNIFICANT else ", which chance could explain"
            names = f"Against {subjects.label(pair['against'])}, {subjects.label(pair['run'])}"
            same = f"{names} won and lost the same tasks."
            yield f"{names} {counts}{shown} (p = {pair['p_value']:.2g})." if pair["flipped"] else same
    if len(played) == 1 and (payoff := played[0][1]["critic_payoff"]):
        yield _about_critic(payoff)


def _about_critic(payoff: Metrics) -> str:
    if payoff["against"] is None:
        return "To see whether its critic pays, play the same tasks with --gate never."
    counts = f"saved {payoff['saved']} and spoiled {payoff['spoiled']} of {plural(payoff['tasks'], 'task')}"
    return f"Against the actor alone in run {payoff['against']}, its critic {counts} (p = {payoff['p_value']:.2g})."
