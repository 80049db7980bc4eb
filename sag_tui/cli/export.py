"""`sag-tui export`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from envs.errors import BadInputError, unknown_name
from envs.paths import expanded
from sag_tui.cli.completion import among
from sag_tui.cli.destination import (
    OutputOption,
    check_output,
    destination,
    implied_format,
    is_json_file,
    writing_errors,
)
from sag_tui.cli.options import DbOption, RunArguments
from sag_tui.cli.output import say
from sag_tui.database import DEFAULT_DB

# Each format, and the suffixes that imply it.
_PAGES = {"html": (".html", ".htm"), "markdown": (".md", ".markdown")}
_FORMATS = {"jsonl": (".jsonl", ".ndjson", ""), "csv": (".csv",), **_PAGES, "atif": (), "sft": (), "dpo": ()}
_AS_JSON = ("jsonl", "atif", "sft", "dpo")
# The default `max_length` of TRL's SFTConfig.
_TRL_KEEPS = 1024


def export(
    references: RunArguments,
    episode: Annotated[int | None, typer.Option(metavar="N", help="Only this episode, from 0.")] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="jsonl or csv: a line a step. html or markdown: one episode's page. atif: a trajectory an episode. "
            "sft: the successes' training pairs. dpo: the corrections' preference pairs. "
            "Default: by the suffix of --output, or else jsonl.",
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
    from engine.analysis.export import exporter, longest_sft_pair, write_adapter
    from engine.store import Store

    check_output(output, _FORMATS)
    given, form = form, (form or (implied_format(output, _FORMATS, usual="jsonl") if output else "jsonl")).lower()
    if form not in _FORMATS:
        raise unknown_name("format", form, _FORMATS)
    as_json = is_json_file(output, form, _AS_JSON)
    if form in _PAGES and prompts:
        raise BadInputError("A page holds no prompts. Leave out --prompts, or use --format jsonl.")
    with closing(Store(db, create=False)) as store, ExitStack() as held:
        runs = list({run.id: run for run in map(store.run, references)}.values())
        held.enter_context(store.reading(*(run.id for run in runs)))
        if len(runs) > 1 and (adapter_dir or form in _PAGES):
            raise BadInputError(f"{'--adapter-dir' if adapter_dir else 'A page'} is for one run. Name only one.")
        if form in _PAGES:
            from sag_tui.sharing import page_writer

            write = page_writer(store, runs[0], episode, form)
        else:
            write = exporter(store, runs, form, episode, with_prompts=prompts, one_document=as_json)
        if adapter_dir:
            with writing_errors(adapter_dir):
                say(f"Wrote adapter {write_adapter(store, runs[0].id, expanded(adapter_dir))} to {adapter_dir}.")
        if output or not adapter_dir:
            with destination(output) as stream:
                write(stream)
            if form == "sft" and (longest := longest_sft_pair(store, runs, episode)) > _TRL_KEEPS:
                say(
                    f"The longest pair has {longest:,} tokens, and by default TRL keeps the first {_TRL_KEEPS:,}, "
                    "which leaves out its completion. Train with SFTConfig(max_length=None)."
                )
    if output:
        say(f"Wrote {output}.")
        if not (given or as_json) and output.suffix.lower() not in _FORMATS[form]:
            say(f"{output.name} is JSON Lines, an object a line. Add --format to choose, or end the name in .jsonl.")
