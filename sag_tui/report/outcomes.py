"""The sections on whole episodes: what was won, at what cost, and where."""

from collections.abc import Callable
from pathlib import Path

from engine.analysis.run_data import Metrics
from engine.core.settings import Settings
from sag_tui.report.cells import MISSING, Cells, part_cells, per_episode, shown, success_cells, table
from sag_tui.report.document import Plot, Point, Section, Table
from sag_tui.report.subjects import Subjects
from sag_tui.text import abbreviated, dollars, duration, plural, world_name

_COSTS = {"tokens": "tokens", "critic_calls": "critic calls"}
_OVER_SEEDS: dict[str, tuple[str, str | Callable[[float], str]]] = {
    "success_rate": ("success", ".1%"),
    "horizon": ("horizon", ".1f"),
    "tokens": ("tokens", abbreviated),
    "computed_tokens": ("computed", abbreviated),
    "critic_calls": ("critic", ".2f"),
    "seconds": ("time", duration),
}


def results(subjects: Subjects) -> Section:
    note = (
        "Intervals are Wilson's. Horizon is the mean steps of the episodes won; steps, tokens, computed tokens, "
        "critic calls and model time are means over all episodes."
    )
    if baseline := subjects.findings["baseline"]:
        note += f" Efficiency is success per token over that of {subjects.label(baseline)}, on their common tasks."
        if not any(run["efficiency"] is not None for _, run in subjects):
            note += " It is undefined here: the baseline won nothing or used no tokens."
    scored = any(run["env"] == "webshop" for _, run in subjects)
    attempts = max(len(run["pass_at"]) for _, run in subjects)
    if attempts > 1:
        note += " With several attempts, success is the last pass@k and horizon counts the winning attempt."
    if any(run["inadmissible"] == "wasted" for _, run in subjects):
        note += " Invalid is the share of steps whose command was not admissible."
    rows = ({"run": label} | _result_cells(run, scored, attempts) for label, run in subjects)
    return Section("Results", [*table("Success and cost", rows, note=note), *_seeds(subjects)], _cost_plots(subjects))


def _result_cells(run: Metrics, scored: bool, attempts: int) -> Cells:
    passes = run["pass_at"] if len(run["pass_at"]) > 1 else {}
    return success_cells(run) | {
        **{f"pass@{k}": shown(passes.get(str(k)), ".1%") for k in range(1, attempts + 1)},
        "invalid": shown(run["invalid_rate"] if run["inadmissible"] == "wasted" else None, ".1%"),
        "score": shown(run["score"] if scored and run["episodes"] else None, ".1f"),
        "horizon": shown(run["horizon"], ".1f"),
        "steps": shown(run["mean_steps"], ".1f"),
        "tokens": shown(per_episode(run, "tokens"), abbreviated),
        "computed": shown(per_episode(run, "computed_tokens"), abbreviated),
        "critic": shown(per_episode(run, "critic_calls"), ".2f"),
        "time": shown(per_episode(run, "seconds"), duration),
        "efficiency": shown(run["efficiency"], ".2f"),
    }


def _seeds(subjects: Subjects) -> list[Table]:
    rows = (
        {"runs": ", ".join(map(subjects.label, group["runs"]))}
        | {heading: _spread(group[name], form) for name, (heading, form) in _OVER_SEEDS.items()}
        for group in subjects.findings["seeds"]
    )
    note = "Mean ± sample standard deviation of runs whose settings differ only in seed, order, name or batch."
    return table("Over seeds", rows, note=note)


def _spread(figure: Metrics, form: str | Callable[[float], str]) -> str:
    return " ± ".join(shown(figure[name], form) for name in ("mean", "sd") if figure[name] is not None) or MISSING


def _success_at(x: float | None, totals: Metrics) -> list[Point]:
    return (
        [Point(x, totals["success_rate"], totals["success_interval"])] if x is not None and totals["episodes"] else []
    )


def _cost_plots(subjects: Subjects) -> list[Plot]:
    """Critic calls get a plot too, since a simulated critic's cost does not show in tokens."""

    def against(name: str) -> list[Plot]:
        cost = _COSTS[name]
        return subjects.plot(
            f"Success against {cost}", f"{cost} an episode", lambda run: _success_at(per_episode(run, name), run)
        )

    spent = [name for name in _COSTS if any(run[name] for _, run in subjects)]
    return [plot for name in spent for plot in against(name)]


def by_task(subjects: Subjects) -> Section:
    types = sorted(subjects.parts("by_task_type"), key=lambda part: part[1])
    tables = table("By type", ({"type": name, "run": run} | part_cells(part) for run, name, part in types), words=2)
    if reference := subjects.findings["reference"]:
        name, steps = subjects.label(reference["run"]), reference["easy_steps"]
        note = f"Easy tasks are those that {name} won within {plural(steps, 'step')}; the rest that it played are hard."
        parts = sorted(subjects.parts("by_difficulty"), key=lambda part: part[1])
        rows = ({"tasks": name, "run": run} | part_cells(part) for run, name, part in parts)
        tables += table("Easy and hard", rows, words=2, note=note if steps else f"{name} won nothing, so all are hard.")
    return Section("Tasks", tables)


def learning(subjects: Subjects) -> Section:
    def points(run: Metrics) -> list[Point]:
        return [point for index, part in enumerate(run["thirds"].values()) for point in _success_at(index, part)]

    rows = (
        {"run": run, "third": name} | part_cells(part) | {"gate score": shown(part["gate_score"], ".2f")}
        for run, name, part in subjects.parts("thirds")
        if part["episodes"]
    )
    note = "Each third has other tasks, so a run that never trains varies too."
    return Section(
        "Learning",
        table("Over the run", rows, words=2, note=note),
        subjects.plot("Success over the run", "third of the episodes", points, ("early", "middle", "late")),
    )


def setups(subjects: Subjects) -> Section:
    runs = [(label, run, subjects.store.run(run["run"]).settings) for label, run in subjects]
    agents = table("Agents", (_agent_cells(*run) for run in runs), words=5)
    return Section("Runs", [*agents, *table("Tasks and training", (_setup_cells(*run) for run in runs), words=2)])


def _agent_cells(label: str, run: Metrics, settings: Settings) -> Cells:
    budget = f", budget {settings.critic_budget:.0%}" if settings.critic_budget else ""
    return {
        "run": label,
        "agent": f"{run['method']} {Path(run['model'] or '').name}",
        "adapter": Path(run["adapter"]).name if run["adapter"] else MISSING,
        "gate": settings.gate + budget if run["ambiguity"] else MISSING,
        "critic": run["critic"] if run["critic_calls"] and run["critic"] else MISSING,
    }


def _setup_cells(label: str, run: Metrics, settings: Settings) -> Cells:
    return {
        "run": label,
        "tasks": f"{world_name(run['env'])} {run['split']}",
        "id": str(run["run"]),
        "seed": str(settings.seed),
        "step cap": str(settings.max_steps),
        "updates": str(run["updates"] or MISSING),
        "training tokens": shown(run["training_tokens"] or None, abbreviated),
        "hosted cost": shown(run["cost"], dollars),
    }
