"""`sag-tui what-if`."""

import asyncio
import sys
from contextlib import closing, redirect_stdout
from typing import Annotated, Any

import typer

from engine.core.settings import VARIANT_OPTIONS
from sag_tui.cli.opening import load_later
from sag_tui.cli.options import DbOption, JsonOption, RunArgument
from sag_tui.cli.output import console, print_json
from sag_tui.cli.run_options import with_settings
from sag_tui.database import DEFAULT_DB, command_line
from sag_tui.text import outcome_word, plural, printable, share


@with_settings(
    *VARIANT_OPTIONS,
    adapter="Another adapter: a PEFT folder, a run's last, RUN:VERSION, starter, or none.",
    model="Another model, local or api:NAME.",
)
def what_if(
    given: dict[str, Any],
    run: RunArgument,
    episode: Annotated[int, typer.Option(metavar="N", help="The episode, from 0.")],
    step: Annotated[int, typer.Option(metavar="N", help="The step, from 0.")],
    thought: Annotated[str | None, typer.Option(metavar="TEXT", help="Another thought; empty for none.")] = None,
    play: Annotated[bool, typer.Option("--play", help="Also play on under the change, as a fork.")] = False,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.core.records import Origin
    from engine.counterfactuals.comparing import compare_under
    from engine.store import Store
    from sag_tui.cli.tables import plain_table

    with closing(Store(db, create=False)) as store, redirect_stdout(sys.stderr):
        origin = Origin(store.run(run).id, episode, step)
        found = asyncio.run(compare_under(store, origin, given, thought, load_later, play=play))
    if as_json:
        print_json(found)
        return
    sides = before, after = found["before"], found["after"]
    rows = [[action, share(prob), share(after["actions"][action])] for action, prob in before["actions"].items()]
    if before["gate_score"] is not None:
        rows.append(
            ["the gate", *(f"{one['gate_score']:.2f} {'open' if one['gate_open'] else 'shut'}" for one in sides)]
        )
    console().print(plain_table(["action"], ["as played", found["change"]], rows))
    if fork := found["fork"]:
        ended = f"{outcome_word(fork['ending'])} in {plural(len(fork['actions']), 'step')}"
        console().print(f"Played on: {ended}. The original: {outcome_word(found['ending'])}.")
        place = command_line(db, "replay", fork["run"], "--episode", episode)
        console().print(printable(f"To see both, press v in: {place}"), style="dim", soft_wrap=True)
