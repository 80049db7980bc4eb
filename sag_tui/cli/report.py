"""`sag-tui report`, and the options that `sweep` shares with it."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envs.errors import BadInputError, unknown_name
from sag_tui.cli.completion import among, run_references
from sag_tui.cli.destination import check_output, destination, implied_format, is_json_file
from sag_tui.cli.options import JSON_HELP, DbOption
from sag_tui.cli.output import say
from sag_tui.database import DEFAULT_DB
from sag_tui.reporting import FORMATS, PICTURES, report_on, write_report

if TYPE_CHECKING:
    from sag_tui.reporting.document import Document

BaselineOption = Annotated[
    str | None,
    typer.Option(
        metavar="RUN",
        help="A run or a group to pair each other with, and to give efficiency against.",
        autocompletion=run_references,
    ),
]
TableOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this table, such as results, paper or paired.")
]
OutputsOption = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Write the report here. Repeat it for a table and a figure.")
]
Outputs = list[tuple[Path | None, str]]


def report(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN",
            help="Each a run's id, its name, last, or a pattern such as 'paper/*'.",
            autocompletion=run_references,
        ),
    ],
    baseline: BaselineOption = None,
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
    table: TableOption = None,
    output: OutputsOption = None,
    # It runs none of the user's code, so standard output stays where --output /dev/stdout can find it.
    as_json: Annotated[bool, typer.Option("--json", help=JSON_HELP)] = False,
    db: DbOption = DEFAULT_DB,
) -> None:
    from engine.store import Store

    outputs = checked_outputs(output or [None], form and form.lower(), table, as_json=as_json)
    with closing(Store(db, create=False)) as store:
        write_outputs(report_on(store, runs, baseline=baseline, reference=reference), outputs, table)


def checked_outputs(
    files: Sequence[Path | None], form: str | None, table: str | None, *, as_json: bool = False
) -> Outputs:
    """Each file with its format. None is standard output."""
    outputs = []
    for file in files:
        check_output(file, FORMATS)
        outputs.append((file, chosen := _chosen_format(form, file, as_json)))
        is_json_file(file, chosen, ["json"])
        if file and (suffix := file.suffix.lower()) in (".pdf", ".png") and suffix != f".{chosen}":
            raise BadInputError(f"{file.name} would hold {chosen}. Choose another name or --format.")
        if chosen in ("pdf", "png") and not file and sys.stdout.isatty():
            raise BadInputError(f"A terminal cannot show a {chosen} file. Add --output figure.{chosen}.")
    if table is not None and outputs and all(chosen in PICTURES for _, chosen in outputs):
        raise BadInputError("A picture holds plots, not tables. Leave out --table, or choose another format.")
    return outputs


def write_outputs(document: "Document", outputs: Outputs, table: str | None) -> None:
    """No file is replaced unless all can be made."""
    with ExitStack() as stack:
        for file, form in outputs:
            write_report(document, form, stack.enter_context(destination(file)), table)
    for file in (file for file, _ in outputs if file):
        say(f"Wrote {file}.")


def _chosen_format(form: str | None, output: Path | None, as_json: bool) -> str:
    if form is not None and form not in FORMATS:
        raise unknown_name("format", form, FORMATS)
    if as_json and form not in (None, "json"):
        raise BadInputError(f"Give --json or --format {form}, not both.")
    if as_json or form or not output:
        return "json" if as_json else form or "terminal"
    return implied_format(output, FORMATS)
