"""The commands. Each parses its arguments, calls the engine and prints; heavy imports wait until they are needed."""

import typer

from sag_tui.cli import doctor, evaluate, inspector, play, report, stored, sweep, teach, upkeep
from sag_tui.cli.options import Command
from sag_tui.cli.output import reporting_errors

app = typer.Typer(
    help="Run, watch and replay LLM agents that ask a critic only when they are unsure.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback(invoke_without_command=True)(reporting_errors(inspector.home))
_COMMANDS: dict[str, Command] = {
    "watch": inspector.watch,
    "replay": inspector.replay,
    "eval": evaluate.evaluate,
    "export": stored.export,
    "report": report.report,
    "teach": teach.teach,
    "sweep": sweep.sweep,
    "play": play.play,
    "doctor": doctor.doctor,
}
for name, command in _COMMANDS.items():
    app.command(name)(reporting_errors(command))

_runs = typer.Typer()
_runs.callback(invoke_without_command=True)(reporting_errors(stored.runs))
_runs.command("rename")(reporting_errors(upkeep.rename))
_runs.command("delete")(reporting_errors(upkeep.delete))
app.add_typer(_runs, name="runs")
