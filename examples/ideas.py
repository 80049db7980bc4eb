"""A gate and a critic of your own.

Try `sag-tui watch --gate examples/ideas.py:doubt --critic examples/ideas.py:novelty`.
"""

from typing import Any

Step = dict[str, Any]


def doubt(step: Step, history: list[Step]) -> float:
    """The chance that the actor's own top action is wrong, which counts for more with each repeat."""
    risk: float = (1 - max(action["prob"] for action in step["actions"])) + 0.5 * step["repeats"]
    return risk


def novelty(step: Step, history: list[Step]) -> tuple[str, str]:
    """The likeliest action that has not yet answered this observation."""
    tried = {past["action"] for past in history if past["observation"] == step["observation"]}
    best = max(step["actions"], key=lambda action: (action["text"] not in tried, action["prob"]))
    return best["text"], f"{len(tried)} of the actions have been tried here."
