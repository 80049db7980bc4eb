"""`sag-tui teach`."""

import asyncio
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from engine.teaching.options import CRITIC_OPTIONS, LEARNING_RATE, PROMPT_OPTIONS, TASK_OPTIONS
from envs.errors import BadInputError
from sag_tui.cli.completion import among, run_references
from sag_tui.cli.opening import load_aloud
from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import print_json, say, slow_work_bar
from sag_tui.cli.run_options import with_settings
from sag_tui.database import DEFAULT_DB
from sag_tui.text import abbreviated, plural

_TRAINING_OPTIONS = ("sft_pairs", "max_grad_norm", "lora_rank", "lora_alpha", "lora_dropout")


@with_settings(
    *(*TASK_OPTIONS, "seed", *PROMPT_OPTIONS, "instruction"),
    *("adapter", "device", "dtype", "quantize", *_TRAINING_OPTIONS),
    *CRITIC_OPTIONS,
    split="train, or starter_train, which needs no data. Default: train.",
    critic="Who answers the gate while the actor plays: self, the critic being taught, or expert:P, which is free.",
    sft_target="action or thought+action. Default: an expert's thoughts too, a run's actions only.",
    learning_rate=f"AdamW's peak learning rate. Default: {LEARNING_RATE}.",
)
def teach(
    given: dict[str, Any],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The PEFT folder to write.")] = Path("adapter"),
    source: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="RUN...",
            help="Learn these runs' successes, not the expert's play. It goes on from the newest one's adapter.",
            autocompletion=run_references,
        ),
    ] = None,
    more_sources: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    corrections: Annotated[
        bool,
        typer.Option(
            "--corrections", help="Also learn their rescues, steered wins and won forks, and unlearn their loops."
        ),
    ] = False,
    role: Annotated[
        str | None,
        typer.Option(metavar="WHO", help="actor or critic. Default: actor.", autocompletion=among("actor", "critic")),
    ] = None,
    on_policy: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Let the actor play, and the expert label what it reaches, in N rounds."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Passes over the episodes. Default: 1.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the --output that was interrupted.")] = False,
    held_out: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Episodes kept for the check. Default: a tenth, up to 20.")
    ] = None,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.teaching.teach import teach_adapter
    from engine.teaching.unfinished import progress_file

    if more_sources and not source:
        raise BadInputError(f"teach takes no {more_sources[0]!r} by itself. Put --from before a run.")
    sources = [*(source or ()), *(more_sources or ())]
    own = {
        "role": role and role.strip().lower(),
        "on_policy": on_policy,
        "source": sources[0] if len(sources) == 1 else sources or None,
        "corrections": corrections or None,
        "epochs": epochs,
        "held_out": held_out,
    }
    options = given | {name: value for name, value in own.items() if value is not None}
    try:
        with redirect_stdout(sys.stderr):
            lesson = asyncio.run(
                teach_adapter(options, output, db, resume=resume, load=load_aloud, slow_work=slow_work_bar)
            )
    except KeyboardInterrupt:
        if progress_file(output).exists():
            say(f"Stopped. To go on: sag-tui teach --resume --output {shlex.quote(str(output))}")
        raise
    for skipped in lesson["skipped"]:
        say(f"Skipped {skipped}")
    if as_json:
        print_json(lesson)
    else:
        print(_summary(lesson, output))


def _summary(lesson: dict[str, Any], output: Path) -> str:
    avoided = f", with {plural(lesson['avoided'], 'step')} pushed down" if lesson["avoided"] else ""
    lines = [
        f"Trained on {plural(lesson['pairs'], 'step')} of {plural(lesson['episodes'], 'episode')}{avoided}: "
        f"{plural(len(lesson['losses']), 'optimiser step')}, {abbreviated(lesson['training_tokens'])} tokens."
    ]
    if used := [f"{kind} {count:,}" for kind, count in lesson["used"].items()]:
        start = f"adapter {lesson['started_from']}" if lesson["started_from"] else "no adapter"
        lines.append(f"Started from {start}. Used: {', '.join(used)}.")
    lines += [f"Left out: {reason} ({count:,})." for reason, count in lesson["left_out"].items()]
    if (before := lesson["before"]) and (after := lesson["after"]):
        lines.append(
            f"On {plural(after['steps'], 'held-out step')}, agreement with the teacher went from "
            f"{before['agreement']:.0%} to {after['agreement']:.0%}, "
            f"and the loss from {before['loss']:.2f} to {after['loss']:.2f}."
        )
    flag = "--critic-adapter" if lesson["role"] == "critic" else "--adapter"
    return "\n".join([*lines, f"Use it with {flag} {shlex.quote(str(output))}"])
