"""The commands. Each parses its arguments, calls the engine and prints; heavy imports wait until they are needed."""

from pkgutil import resolve_name
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from sag_tui.cli.home import home
from sag_tui.cli.options import Command
from sag_tui.cli.output import reporting_errors

_COMMANDS = {
    "watch": ("inspector:watch", "Step an episode live in the inspector, and steer it."),
    "replay": ("inspector:replay", "Browse stored runs step by step, with no model."),
    "eval": ("evaluate:evaluate", "Run a benchmark with no screen, learning online, and print its metrics."),
    "sweep": ("sweep:sweep", "Play a grid of runs, skipping what is finished and resuming what is not."),
    "report": ("report:report", "Compare runs: success, cost, learning and the gate's quality."),
    "why": ("why:why", "Find the one action that would have won each lost episode."),
    "what-if": ("what_if:what_if", "Score a step under another adapter, model, instruction or thought."),
    "diff": ("diff:diff", "List what differs between two runs, and where their episodes part."),
    "calibrate": ("calibrate:calibrate", "Measure what asking the critic is worth, and fit a gate to it."),
    "teach": ("teach:teach", "Train an adapter on an expert's play, or on runs' successes and corrections."),
    "runs": ("runs:runs", "List the stored runs, or rename or delete them."),
    "merge": ("merge:merge", "Join the runs of other databases into this one."),
    "import": ("importing:import_files", "Read logs of OpenAI-format messages or ATIF into a run."),
    "export": ("export:export", "Write out runs' steps, an episode's page, or an adapter."),
    "note": ("note:note", "Attach a note to a step, or change or remove it."),
    "search": ("search:search", "Find text in the goals, steps and notes of every run."),
    "play": ("play:play", "Play a task by hand or from a list of actions, with no model."),
    "doctor": (
        "doctor:doctor",
        "Check the device, models, extras, data and database, and say how to mend them.",
    ),
}
_SUBCOMMANDS = {"runs": {"rename": "runs:rename", "delete": "runs:delete"}}


def _without_types(parameters: list[Any]) -> list[Any]:
    """Typer's help shows `<bool>` beside a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _LazyCommands(_Group):
    """Lists stand-ins, and imports only the command that is named, which halves the time to `--help`."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in _COMMANDS:
            self.commands[args[0]] = _built(args[0])
        return super().resolve_command(ctx, args)


def _built(name: str) -> Any:
    (location, summary), own = _COMMANDS[name], typer.Typer(name=name, cls=_Group, add_completion=False)
    if name in _SUBCOMMANDS:
        own.callback(invoke_without_command=True, help=summary)(_imported(location))
        for subcommand, place in _SUBCOMMANDS[name].items():
            own.command(subcommand, cls=_Command)(_imported(place))
    else:
        own.command(name, cls=_Command, help=summary)(_imported(location))
    return typer.main.get_command(own)


def _imported(location: str) -> Command:
    return reporting_errors(resolve_name(f"{__name__}.{location}"))


app = typer.Typer(
    cls=_LazyCommands,
    help="Run, watch and replay LLM agents that ask a critic only when they are unsure.",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback(invoke_without_command=True)(reporting_errors(home))
for _name, (_, _summary) in _COMMANDS.items():
    app.command(_name, help=_summary)(lambda: None)
