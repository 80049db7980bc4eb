"""Where a run's expert, critic or budget did much less than its settings suggest."""

from collections.abc import Iterator

from engine.core.records import Run
from engine.store import Store

_UNADVISED = "SELECT count(*) AS steps, count(*) - count(expert_action) AS unadvised FROM steps WHERE run = ?"
_UNANSWERED = """
SELECT count(*) AS calls, count(*) - count(action) AS unanswered, max(iif(action IS NULL, answer, NULL)) AS example
FROM critiques WHERE run = ? AND error IS NULL
"""
_TIED = """
SELECT count(*) AS steps, total(gate_open) AS asked, total(gate_score = tau AND NOT gate_open) AS tied
FROM steps WHERE run = ? AND gate_score IS NOT NULL
"""
_LONGEST_EXAMPLE = 60


def shortfalls(store: Store, run: Run) -> Iterator[tuple[str, str]]:
    """Each is a kind of warning, and a sentence without its capital."""
    settings = run.settings
    if settings.method == "expert" and (row := store.query(_UNADVISED, [run.id])[0])["unadvised"]:
        yield (
            "no_advice",
            f"the expert had no advice at {row['unadvised']} of {row['steps']} steps, and chose at random.",
        )
    if (row := store.query(_UNANSWERED, [run.id])[0])["unanswered"] > row["calls"] / 2:
        example = f" One answer was {row['example'][:_LONGEST_EXAMPLE]!r}." if row["example"] else ""
        counts = f"{row['unanswered']} of {row['calls']} calls"
        yield "critic_unanswered", f"the critic named no admissible action in {counts}, so the actor's ran.{example}"
    if budget := settings.critic_budget:
        (row,) = store.query(_TIED, [run.id])
        if row["tied"] > row["steps"] * budget > 2 * row["asked"]:
            rates = f"the gate asked on {row['asked'] / row['steps']:.0%} of the steps, under a budget of {budget:.0%}"
            yield "budget_missed", f"{rates}. Many scores equal tau, and those never ask. Give a finer score."
