"""`sag-tui runs` and `sag-tui export`."""

import json
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from envs.errors import BadInputError, unknown_name
from envs.paths import expanded
from sag_tui.cli.options import DEFAULT_DB, DbOption, JsonOption
from sag_tui.cli.output import console, print_json, say


def runs(db: DbOption = DEFAULT_DB, as_json: JsonOption = False) -> None:
    """List the stored runs."""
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
    form: Annotated[str, typer.Option("--format", metavar="NAME", help="jsonl: one object a step.")] = "jsonl",
    prompts: Annotated[bool, typer.Option("--prompts", help="Add each step's prompt and all token ids.")] = False,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")] = None,
    adapter_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the run's latest adapter as a PEFT folder.")
    ] = None,
    db: DbOption = DEFAULT_DB,
) -> None:
    """Write out a run's steps, or its adapter."""
    from engine.export import step_records, write_adapter
    from engine.store import Store

    if form.lower() != "jsonl":
        raise unknown_name("format", form, ["jsonl"])
    with closing(Store(db, create=False)) as store:
        run_id = store.run(run).id
        if output and expanded(output).resolve() == store.path.resolve():
            raise BadInputError(f"--output {output} is the database itself. Choose another file.")
        try:
            if adapter_dir:
                say(f"Wrote adapter {write_adapter(store, run_id, expanded(adapter_dir))} to {adapter_dir}.")
            if output or not adapter_dir:
                with expanded(output).open("w", encoding="utf-8") if output else nullcontext(sys.stdout) as stream:
                    for record in step_records(store, run_id, with_prompts=prompts):
                        print(json.dumps(record), file=stream)
                    stream.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise BadInputError(f"Cannot write {error.filename or 'the export'}: {error.strerror}.") from None
