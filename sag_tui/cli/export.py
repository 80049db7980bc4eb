"""`sag-tui export`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from envs.errors import BadInputError, unknown_name
from envs.paths import expanded
from sag_tui.cli.completion import among
from sag_tui.cli.destination import OutputOption, check_output, destination, implied_format, writing_errors
from sag_tui.cli.options import DbOption, RunArguments
from sag_tui.cli.output import say
from sag_tui.database import DEFAULT_DB

# Each format, and the suffixes that imply it.
_PAGES = {"html": (".html", ".htm"), "markdown": (".md", ".markdown")}
_FORMATS = {"jsonl": (".jsonl", ".ndjson", ""), "csv": (".csv",), **_PAGES, "atif": (), "sft": ()}


def export(
    references: RunArguments,
    episode: Annotated[int | None, typer.Option(metavar="N", help="Only this episode, from 0.")] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="jsonl or csv: a line a step. html or markdown: one episode's page. atif: a trajectory an episode. "
            "sft: the successes' training pairs. Default: by the suffix of --output, or else jsonl.",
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
    given, form = form, (form or (implied_format(output, _FORMATS, usual="jsonl") if output else "jsonl")).lower()
    form = "markdown" if form == "md" else form
    if form not in _FORMATS:
        raise unknown_name("format", form, _FORMATS)
    if form in _PAGES and prompts:
        raise BadInputError("A page holds no prompts. Leave out --prompts, or use --format jsonl.")
    with closing(Store(db, create=False)) as store:
        runs = list({run.id: run for run in map(store.run, references)}.values())
        if len(runs) > 1 and (adapter_dir or form in _PAGES):
            raise BadInputError(f"{'--adapter-dir' if adapter_dir else 'A page'} is for one run. Name only one.")
        if form in _PAGES:
            from sag_tui.sharing import page_writer

            write = page_writer(store, runs[0], episode, form)
        else:
            as_json = output is not None and output.suffix.lower() == ".json"
            write = exporter(store, runs, form, episode, with_prompts=prompts, one_document=as_json)
        if adapter_dir:
            with writing_errors(adapter_dir):
                say(f"Wrote adapter {write_adapter(store, runs[0].id, expanded(adapter_dir))} to {adapter_dir}.")
        if output or not adapter_dir:
            with destination(output) as stream:
                write(stream)
    if output:
        say(f"Wrote {output}.")
        if not given and output.suffix.lower() not in _FORMATS[form]:
            say(f"{output.name} is JSON Lines, an object a line. Add --format to choose, or end the name in .jsonl.")
