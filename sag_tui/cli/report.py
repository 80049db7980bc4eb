"""`sag-tui report`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from envs.errors import BadInputError, unknown_name
from sag_tui.cli.completion import among, run_references
from sag_tui.cli.destination import OutputOption, check_output, destination, implied_format, is_json_file
from sag_tui.cli.options import JSON_HELP, DbOption, RunArguments
from sag_tui.cli.output import say
from sag_tui.database import DEFAULT_DB
from sag_tui.reporting import FORMATS, print_report


def report(
    runs: RunArguments,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="RUN",
            help="Pair each run with this one, and give efficiency against it.",
            autocompletion=run_references,
        ),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="RUN",
            help="Split the tasks into easy and hard by this run's episodes.",
            autocompletion=run_references,
        ),
    ] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help=f"{', '.join(FORMATS)}. Default: by --output's suffix.",
            autocompletion=among(*FORMATS),
        ),
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this table, such as results or paired.")
    ] = None,
    output: OutputOption = None,
    # It runs none of the user's code, so standard output stays where --output /dev/stdout can find it.
    as_json: Annotated[bool, typer.Option("--json", help=JSON_HELP)] = False,
    db: DbOption = DEFAULT_DB,
) -> None:
    from engine.store import Store

    check_output(output, FORMATS)
    form = _chosen_format(form and form.lower(), output, as_json)
    is_json_file(output, form, ["json"])
    with closing(Store(db, create=False)) as store, destination(output) as stream:
        print_report(store, runs, baseline=baseline, reference=reference, form=form, table=table, stream=stream)
    if output:
        say(f"Wrote {output}.")


def _chosen_format(form: str | None, output: Path | None, as_json: bool) -> str:
    if form is not None and form not in FORMATS:
        raise unknown_name("format", form, FORMATS)
    if as_json and form not in (None, "json"):
        raise BadInputError(f"Give --json or --format {form}, not both.")
    if as_json or form or not output:
        return "json" if as_json else form or "terminal"
    return implied_format(output, FORMATS)
