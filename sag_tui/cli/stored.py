"""`sag-tui runs` and `sag-tui export`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from envs.paths import expanded
from sag_tui.cli.destination import OutputOption, check_output, destination, writing_errors
from sag_tui.cli.options import DEFAULT_DB, DbOption, JsonOption
from sag_tui.cli.output import console, print_json, say


def runs(context: typer.Context, db: DbOption = DEFAULT_DB, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand:
        return
    from engine.metrics import summarise
    from engine.store import Store
    from sag_tui.cli.tables import runs_table

    summaries = []
    if expanded(db).exists():
        with closing(Store(db)) as store:
            summaries = [summarise(store, run) for run in store.runs()]
    if as_json:
        print_json({"runs": summaries})
    elif summaries:
        console().print(runs_table(summaries))
    else:
        say(f"There are no runs in {db}. Make one with `sag-tui eval` or `sag-tui watch`.")


def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id, its name, or last.")],
    form: Annotated[
        str,
        typer.Option(
            "--format", metavar="NAME", help="jsonl or csv: a line a step. sft: the successes' training pairs."
        ),
    ] = "jsonl",
    prompts: Annotated[bool, typer.Option("--prompts", help="Add each step's prompt and all token ids.")] = False,
    output: OutputOption = None,
    adapter_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the run's latest adapter as a PEFT folder.")
    ] = None,
    db: DbOption = DEFAULT_DB,
) -> None:
    from engine.export import exporter, write_adapter
    from engine.store import Store

    with closing(Store(db, create=False)) as store:
        run_id = store.run(run).id
        check_output(output, store.path)
        write = exporter(store, run_id, form.lower(), with_prompts=prompts)
        if adapter_dir:
            with writing_errors():
                say(f"Wrote adapter {write_adapter(store, run_id, expanded(adapter_dir))} to {adapter_dir}.")
        if output or not adapter_dir:
            with destination(output) as stream:
                write(stream)
