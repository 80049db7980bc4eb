"""`sag-tui play`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, TextIO, cast

import typer
from rich.columns import Columns
from rich.text import Text

from engine.config.user_files import read_lines, read_text
from engine.core.settings import Settings
from engine.core.validation import changed
from envs.errors import BadInputError, TooFewTasksError
from envs.protocol import Environment, Observation
from envs.tool_calls import call_action
from sag_tui.cli.opening import environment_and_tasks
from sag_tui.cli.options import JsonOption
from sag_tui.cli.output import console, print_json, say
from sag_tui.cli.run_options import with_settings
from sag_tui.text import printable
from sag_tui.typed_actions import as_offered


@with_settings(
    "env", "data", "split", "task_type", "seed", "all_actions", "goals", task="The task. Default: the seed's first."
)
def play(
    settings: Settings,
    actions: Annotated[Path | None, typer.Option(metavar="FILE", help="Play these actions, one a line.")] = None,
    as_json: JsonOption = False,
) -> None:
    by_hand = actions is None and sys.stdin.isatty()
    lines = _lines(actions, by_hand=by_hand)
    show = partial(_show, sys.stdout, as_json=as_json, with_menu=by_hand)
    with ExitStack() as stack:
        try:
            environment, (task, *_) = stack.enter_context(environment_and_tasks(settings))
        except TooFewTasksError:
            just_one = changed(settings, episodes=1)
            environment, (task, *_) = stack.enter_context(environment_and_tasks(just_one))
        observation = environment.reset(task.id)
        show(task.id, None, observation)
        if by_hand:
            say("Type an action or its number, ? for the expert's advice, or Ctrl-D to stop.")

        played = False
        for number, line in enumerate(lines, start=1):
            action = " ".join(line.split())
            if by_hand:
                action = _from_menu(action, observation, environment)
            if not action:
                continue
            try:
                action = as_offered(action, observation, settings.benchmark)
                observation = environment.step(action)
            except BadInputError as error:
                if not by_hand:
                    raise BadInputError(f"Line {number} of the actions: {error}") from None
                say(str(error))
                continue
            show(task.id, action, observation)
            played = True
            if observation.done:
                break
    if not (played or by_hand):
        say(f"No action was played: {actions or 'the piped input'} has none. Give one action a line.")
    elif actions and any(map(str.strip, lines)):
        say(f"The episode ended at line {number}, so the rest of {actions} was not played.")


def _lines(actions: Path | None, *, by_hand: bool) -> Iterator[str]:
    """A file is checked whole before any of it is played. A pipe is played as it comes, so a program can answer."""
    if actions:
        return iter(read_text(actions, "action file").split("\n"))
    if by_hand:
        return _typed_lines()
    cast(TextIOWrapper, sys.stdin).reconfigure(encoding="utf-8-sig", errors="strict", newline=None)
    return read_lines(sys.stdin, "The piped input")


def _typed_lines() -> Iterator[str]:
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        yield line


def _from_menu(typed: str, observation: Observation, environment: Environment) -> str:
    """The action that a person means, or nothing if they only asked for advice."""
    if typed == "?":
        advice = environment.advice()
        say(f"{advice.action}: {advice.reason}" if advice else "The expert has no advice here.")
        return ""
    return {str(number): action for number, action in enumerate(observation.actions, start=1)}.get(typed, typed)


def _show(
    stream: TextIO, task: str, action: str | None, observation: Observation, *, as_json: bool, with_menu: bool
) -> None:
    if as_json:
        fields = {name: getattr(observation, name) for name in ("goal", "actions", "reward", "done", "success")}
        print_json({"task": task, "action": action, "observation": observation.text, **fields})
        return
    out = console(stream)
    if action is None:
        out.print(printable(f"{task}\nTask: {observation.goal}\n"), style="bold")
    if action and not with_menu:
        out.print(printable(f"> {action}"), style="bold")
    out.print(printable(observation.text))
    if observation.done:
        out.print(f"{'Success' if observation.success else 'Failure'}, reward {observation.reward:.2f}.", style="bold")
    elif with_menu:
        for tool in observation.tools:
            out.print(
                printable(call_action(tool["name"], dict.fromkeys(tool["parameters"]["properties"], "…"))), style="dim"
            )
        entries = enumerate(observation.actions, start=1)
        out.print(Columns([Text.assemble((f"{n:2} ", "dim"), printable(text)) for n, text in entries], padding=(0, 2)))
