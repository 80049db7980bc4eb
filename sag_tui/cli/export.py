"""`sag-tui export`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from envs.paths import expanded
from sag_tui.cli.completion import among
from sag_tui.cli.destination import OutputOption, check_output, destination, implied_format, writing_errors
from sag_tui.cli.options import DbOption, RunArgument
from sag_tui.cli.output import say
from sag_tui.database import DEFAULT_DB

# Each format, and the suffixes that imply it.
_FORMATS = {"jsonl": (".jsonl", ".ndjson", ""), "csv": (".csv",), "sft": ()}


def export(
    run: RunArgument,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="jsonl or csv: a line a step. sft: the successes' training pairs. Default: jsonl, or csv to a .csv.",
            autocompletion=among(*_FORMATS),
        ),
    ] = None,
    prompts: Annotated[bool, typer.Option("--prompts", help="Add each step's prompt and all token ids.")] = False,
    output: OutputOption = None,
    adapter_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the run's latest adapter as a PEFT folder.")
    ] = None,
    db: DbOption = DEFAULT_DB,
) -> None:
    from engine.analysis.export import exporter, write_adapter
    from engine.store import Store

    check_output(output, _FORMATS)
    given, form = form, form or (implied_format(output, _FORMATS, usual="jsonl") if output else "jsonl")
    with closing(Store(db, create=False)) as store:
        run_id = store.run(run).id
        write = exporter(store, run_id, form.lower(), with_prompts=prompts)
        if adapter_dir:
            with writing_errors(adapter_dir):
                say(f"Wrote adapter {write_adapter(store, run_id, expanded(adapter_dir))} to {adapter_dir}.")
        if output or not adapter_dir:
            with destination(output) as stream:
                write(stream)
    if output:
        say(f"Wrote {output}.")
        if not given and output.suffix.lower() not in _FORMATS[form]:
            say(f"{output.name} is JSON Lines, an object a line. Add --format to choose, or end the name in .jsonl.")
