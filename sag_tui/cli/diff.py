"""`sag-tui diff`."""

from contextlib import closing
from typing import Annotated, Any

import typer

from sag_tui.cli.completion import run_references
from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import console, print_json
from sag_tui.cli.tables import plain_table
from sag_tui.database import DEFAULT_DB, command_line
from sag_tui.text import differing_values, outcome_word, printable, tasks_in_common

_LISTED = 20


def diff(
    a: Annotated[
        str, typer.Argument(metavar="A", help="A run's id, its name, or last.", autocompletion=run_references)
    ],
    b: Annotated[str, typer.Argument(metavar="B", help="The run to compare it with.", autocompletion=run_references)],
    every: Annotated[bool, typer.Option("--all", help=f"List every task that differs, not just {_LISTED}.")] = False,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.analysis.differences import differences
    from engine.store import Store

    with closing(Store(db, create=False)) as store:
        found = differences(store, store.run(a), store.run(b))
    if as_json:
        print_json(found)
        return
    out, names = console(), [f"run {found[side]}" for side in "ab"]
    values = differing_values(found)
    out.print(
        plain_table(["differs", *names], [], values) if values else "The settings, versions and data are the same."
    )
    out.print(f"\n{tasks_in_common(found['tasks'])}")
    parting = [task for task in found["tasks"] if task["flipped"] or task["first_difference"] is not None]
    for task in parting if every else parting[:_LISTED]:
        print(printable(_lines(task, names)))
    if len(parting) > _LISTED and not every:
        out.print(f"…and {len(parting) - _LISTED:,} more, which --all lists.")
    if parting:
        place = command_line(db, "replay", found["a"], found["b"])
        out.print(printable(f"\nTo see them side by side: {place}"), style="dim", soft_wrap=True)


def _lines(task: dict[str, Any], names: list[str]) -> str:
    step = task["first_difference"]
    lines = [f"\n{task['task']}: {'the same actions' if step is None else f'they part at step {step}'}"]
    for name, side in zip(names, (task["a"], task["b"]), strict=True):
        action = "" if step is None else side["action"] or "(had ended)"
        lines.append(f"  {name}  {outcome_word(side['ending']):<10} {action}".rstrip())
    return "\n".join(lines)
