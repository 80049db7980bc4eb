"""The section on single steps: does ambiguity find the mistakes, and does the critic mend them?"""

from engine.analysis.decisions import VERDICTS
from engine.analysis.run_data import Metrics
from engine.core.sequential import SIGNIFICANT
from sag_tui.reporting.cells import MISSING, Cells, shown, table
from sag_tui.reporting.document import Point, Section, Table
from sag_tui.reporting.subjects import Subjects

_QUARTILES = ("lowest", "second", "third", "highest")
_AUROC_NOTE = (
    "A mistake is a step on which the actor's top action was not the expert's, though it may be as good. Q1 to Q4 give "
    "their share in each quartile of the gate score, from the lowest. AUROC is how well a high score, a high entropy "
    "or a low margin picks them out: 0.5 is chance."
)
_HARMS = {"rescue": "another action here wins", "loop": "looped", "lost": "episode lost"}
_DETECTION_NOTE = "Missed mistakes had the gate shut; confident ones also scored at most tau."
_CRITIC_NOTE = (
    "The critic agreed with the actor, was outweighed by it, or changed its action. A change helped if it was to the "
    "expert's action, hurt if it was from it, or did neither; without advice it is unjudged. A call that gave no "
    "admissible action is unanswered."
)
_PAYOFF_NOTE = (
    "Against a run of the same actor with --gate never, on the tasks that both played. It saved those that only this "
    "run won, and spoiled those that only the actor alone won. The test is that of the paired table."
)
_FEWEST_OF_A_KIND = 10


def gate(subjects: Subjects) -> Section:
    judged = [(label, run) for label, run in subjects if run["gate_quality"]]
    tables = [
        *table(
            "payoff",
            "Does the critic pay?",
            (_payoff_cells(label, run["critic_payoff"]) for label, run in subjects if run["critic_payoff"]),
            words=2,
            note=_PAYOFF_NOTE,
        ),
        *table(
            "signal",
            "Does ambiguity find mistakes?",
            (_signal_cells(*run) for run in judged if _can_rank(run[1])),
            note=_AUROC_NOTE,
        ),
        *table("caught", "What the gate caught", (_detection_cells(*run) for run in judged), note=_DETECTION_NOTE),
        *table(
            "critic",
            "What the critic did",
            (_critic_cells(label, run["critic_quality"]) for label, run in subjects if run["critic_quality"]),
            note=_CRITIC_NOTE,
        ),
        *table(
            "ambiguity",
            "Ambiguity by outcome",
            map(_ambiguity_cells, subjects.parts("ambiguity", by_run=True)),
            words=2,
            note="Means over the steps.",
        ),
        *(listed for label, run in judged for listed in _confident_mistakes(subjects, label, run)),
    ]
    plots = subjects.plot(
        "Disagreement with the expert", "quartile of the gate score", _disagreement, _QUARTILES, by_run=True
    )
    return Section("The gate", tables, plots)


def _can_rank(run: Metrics) -> bool:
    """One mistake can give an AUROC of 1."""
    quality = run["gate_quality"]
    return bool(quality) and min(quality["mistakes"], quality["steps"] - quality["mistakes"]) >= _FEWEST_OF_A_KIND


def _payoff_cells(label: str, payoff: Metrics) -> Cells:
    if payoff["against"] is None:
        answer = "unknown: play it again with --gate never"
    elif payoff["p_value"] >= SIGNIFICANT:
        answer = "not shown either way"
    else:
        answer = "yes" if payoff["saved"] > payoff["spoiled"] else "no, it costs games"
    return {
        "run": label,
        "pays": answer,
        "against run": shown(payoff["against"], "d"),
        **{name: shown(payoff[name], ",") for name in ("tasks", "saved", "spoiled")},
        "p": shown(payoff["p_value"], ".2g"),
    }


def _ambiguity_cells(part: tuple[str, str, Metrics]) -> Cells:
    label, outcome, steps = part
    return {
        "run": label,
        "episodes": outcome,
        "steps": f"{steps['steps']:,}",
        "gate score": shown(steps["gate_score"], ".2f"),
        "entropy": shown(steps["entropy"], ".2f"),
        "median margin": shown(steps["median_margin"], ".2f"),
        "gate open": shown(steps["open_rate"], ".0%"),
    }


def _signal_cells(label: str, run: Metrics) -> Cells:
    quality = run["gate_quality"]
    return {
        "run": label,
        **{name.upper(): shown(part["disagreement"], ".1%") for name, part in quality["quartiles"].items()},
        **{f"AUROC {name.removeprefix('gate_')}": shown(area, ".2f") for name, area in quality["auroc"].items()},
    }


def _detection_cells(label: str, run: Metrics) -> Cells:
    quality = run["gate_quality"]
    return {
        "run": label,
        "advised steps": f"{quality['steps']:,}",
        "gate open": shown(quality["open_rate"], ".0%"),
        "mistakes": _count_of(quality["mistakes"], quality["steps"]),
        "missed": _count_of(quality["missed"], quality["mistakes"]),
        "confident": f"{quality['confident']:,}",
    }


def _critic_cells(label: str, quality: Metrics) -> Cells:
    cells = {
        name: _count_of(quality[name], quality["calls"]) for name in ("agreed", "outweighed", "changed", *VERDICTS)
    }
    rare = {name: MISSING for name in ("outweighed", "unjudged", "unanswered") if not quality[name]}
    return {"run": label, "calls": f"{quality['calls']:,}"} | cells | rare


def _count_of(count: int, whole: int) -> str:
    return f"{count:,} ({count / whole:.0%})" if whole else "0"


def _confident_mistakes(subjects: Subjects, label: str, run: Metrics) -> list[Table]:
    rows = (
        {
            "actor": step["actor_action"],
            "expert": step["expert_action"],
            "harm": next((words for name, words in _HARMS.items() if step[name]), "none seen"),
            "gate score": f"{step['gate_score']:.3f}",
            "replay": subjects.replay(run["run"], step["episode"], step["step"]),
        }
        for step in run["gate_quality"]["most_confident"]
    )
    return table("mistakes", f"The costliest confident mistakes of {label}", rows, words=3, commands=("replay",))


def _disagreement(run: Metrics) -> list[Point]:
    quartiles = run["gate_quality"]["quartiles"].values() if _can_rank(run) else ()
    return [Point(index, part["disagreement"]) for index, part in enumerate(quartiles) if part["steps"]]
