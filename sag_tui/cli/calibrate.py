"""`sag-tui calibrate`."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from engine.core.settings import BRANCH_OPTIONS, PRICE_OPTIONS
from engine.counterfactuals.calibrate import CRITIC_OPTIONS
from sag_tui.cli.opening import MAX_COST_HELP, play_aloud
from sag_tui.cli.options import DbOption, JsonOption, RunArgument
from sag_tui.cli.output import console, print_json, say
from sag_tui.cli.run_options import with_settings
from sag_tui.cli.tables import plain_table
from sag_tui.database import DEFAULT_DB
from sag_tui.text import critic_name, forecast_words, plural, printable


@with_settings(
    *(*CRITIC_OPTIONS, *BRANCH_OPTIONS, *PRICE_OPTIONS),
    critic="self, a second model, api:MODEL, FILE.py:NAME or expert:P. Default: the run's.",
    batch="Branches played at once. Default: up to 8.",
    max_cost=MAX_COST_HELP,
)
def calibrate(
    given: dict[str, Any],
    run: RunArgument,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The gate to write.")] = Path("gate.json"),
    samples: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the run's steps to measure.")] = 200,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.counterfactuals.calibrate import Calibration
    from engine.store import Store

    def progress() -> tuple[str, float]:
        return f"Measuring: {work.measured} of {plural(work.planned, 'step')}", work.measured / work.planned

    with closing(Store(db, create=False)) as store:
        work = Calibration(store, store.run(run), output, given, samples)
        if work.plans:
            calls = f"each with a call of the critic ({critic_name(work.settings)})"
            say(f"{plural(work.planned, 'step')} to measure, {calls}. {forecast_words(work.forecast())}")
        fit = work.fit(play_aloud(work.play, progress))
    if as_json:
        print_json(fit)
    else:
        _print(fit, output)
    for warning in fit["warnings"]:
        say(warning)


def _print(fit: dict[str, Any], output: Path) -> None:
    out = console()
    out.print(
        f"At {plural(fit['steps'], 'step')} of {plural(fit['episodes'], 'episode')}, a call won the episode "
        f"{plural(fit['helped'], 'time')} and lost it {plural(fit['hurt'], 'time')}: {fit['gain']:+.3f} a call."
    )
    if fit["unrepeated"]:
        out.print(f"Left out for not repeating: {plural(fit['unrepeated'], 'episode')}.")
    if fit["weights"]:
        weights = [[name, f"{weight:+.3f}"] for name, weight in fit["weights"].items()]
        out.print("", plain_table(["feature"], ["gain for each unit"], weights))
    if fit["gain_per_call"]:
        gates = ("fitted", "paper", "random")
        rows = [[f"{row['share']:.0%}", *(f"{row[gate]:+.3f}" for gate in gates)] for row in fit["gain_per_call"]]
        out.print("\nThe gain of a call, on held-out episodes:", plain_table(["steps that ask"], list(gates), rows))
    if fit["verdict"] == "better":
        out.print(f"That is better than the paper's gate (p = {fit['p_value']:.2g}).")
    use = f"Use it with --gate {shlex.quote(str(output))}, and set another rate with --critic-budget."
    if fit["weights"]:
        out.print(printable(f"\nIt asks on {fit['call_rate']:.0%} of these steps. {use}"))
