"""Where a run's expert, gate, critic or budget did much less, or more, than its settings suggest."""

from collections.abc import Iterator

from engine.core.records import Run
from engine.core.settings import Settings
from engine.core.specs import Rule
from engine.store import Store
from engine.store.summaries import settled

FIRST_EPISODES = 3
"""No gate is judged on fewer."""
_FEWEST_STEPS, _FEWEST_CALLS = 20, 5
_BUDGET_TOLERANCE = 0.2
_LONGEST_EXAMPLE = 60
_UNADVISED = """
SELECT count(*) AS steps, count(*) - count(expert_action) AS unadvised FROM steps WHERE run = ? AND episode < ?
"""
_UNANSWERED = """
SELECT count(*) AS calls, count(*) - count(action) AS unanswered, max(iif(action IS NULL, answer, NULL)) AS example
FROM critiques WHERE run = ? AND episode < ? AND error IS NULL
"""
# A step with one action has no margin. On that, as on one that is cooling, a shut gate says nothing.
_GATED = """
SELECT count(*) AS steps, coalesce(sum(gate_open), 0) AS asked, count(*) FILTER (WHERE free) AS choices,
    count(*) FILTER (WHERE free AND NOT gate_open) AS shut, max(gate_score) AS highest,
    count(DISTINCT episode) AS episodes
FROM (SELECT *, margin NOTNULL AND NOT gate_cooling AS free FROM steps)
WHERE run = ? AND episode < ? AND gate_score NOTNULL AND NOT steered
"""


def shortfalls(store: Store, run: Run) -> Iterator[tuple[str, str]]:
    """Each is a kind of warning, and a sentence without its capital."""
    ended = settled(store.episodes(run.id))
    stop = ended[-1].number + 1 if ended else 0
    if run.settings.method == "expert" and (row := store.query(_UNADVISED, [run.id, stop])[0])["unadvised"]:
        yield (
            "no_advice",
            f"the expert had no advice at {row['unadvised']} of {row['steps']} steps, and chose at random.",
        )
    if (row := store.query(_UNANSWERED, [run.id, stop])[0])["unanswered"] > row["calls"] / 2:
        example = f" One answer was {row['example'][:_LONGEST_EXAMPLE]!r}." if row["example"] else ""
        counts = f"{row['unanswered']} of {row['calls']} calls"
        yield "critic_unanswered", f"the critic named no admissible action in {counts}, so the actor's ran.{example}"
    if idle := idle_gate(store, run, stop):
        yield idle
    elif budget := run.settings.critic_budget:
        (row,) = store.query(_GATED, [run.id, stop])
        due = row["steps"] * budget
        if abs(row["asked"] - due) > max(due * _BUDGET_TOLERANCE, _FEWEST_CALLS):
            rates = f"the gate asked on {row['asked'] / row['steps']:.0%} of the steps, under a budget of {budget:.0%}"
            yield "budget_missed", f"{rates}. It takes some 50 episodes to settle, and enough steps that can ask."


def idle_gate(store: Store, run: Run, episodes: int) -> tuple[str, str] | None:
    """A warning if, in the run's first episodes, a gate that is meant to choose never opened or always did."""
    settings = run.settings
    match settings.gate_spec:
        case None | Rule("never" | "always" | "random"):
            return None
    (row,) = store.query(_GATED, [run.id, episodes])
    enough = max(_FEWEST_STEPS, _FEWEST_CALLS / (settings.critic_budget or 1))
    if row["episodes"] < FIRST_EPISODES or row["choices"] < enough:
        return None
    seen = f"{row['choices']} choices of {row['episodes']} episodes"
    if not row["asked"]:
        fact = f"the gate never opened in the {seen}, so the critic was not asked"
        return "gate_never_opens", f"{fact}. The highest score was {row['highest']:.2g}. {_remedy(settings, shut=True)}"
    if not row["shut"] and not settings.critic_budget:
        return (
            "gate_always_opens",
            f"the gate opened at all {seen}, so it saved no call. {_remedy(settings, shut=False)}",
        )
    return None


def _remedy(settings: Settings, *, shut: bool) -> str:
    """Only options that this run's gate uses."""
    if settings.has_own_gate:
        return f"If it gives a score, set {'a lower' if shut else 'a higher'} --tau or a --critic-budget."
    if shut and settings.think and settings.always_think:
        return "A thought before every action names the action: leave out --always-think, or give --no-always-think."
    tuned = not settings.critic_budget
    options = {
        "--no-think": shut and settings.think,
        f"{'a lower' if shut else 'a higher'} --tau": tuned and settings.gate != "margin",
        f"{'a larger' if shut else 'a smaller'} --delta": settings.gate != "entropy",
        "--critic-budget": tuned and settings.gate != "margin",
    }
    return f"Try {' or '.join(option for option, helps in options.items() if helps) or 'another --gate'}."
