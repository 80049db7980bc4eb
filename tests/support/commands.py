"""Run the command line as a user would."""

import json
import sys
from pathlib import Path

from typer.testing import CliRunner

from sag_tui.cli import app

COMMAND = str(Path(sys.executable).with_name("sag-tui"))


def sag(line, *more, status=0, typed=None):
    result = CliRunner().invoke(app, [*line.split(), *map(str, more)], input=typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
