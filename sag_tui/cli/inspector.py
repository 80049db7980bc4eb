"""The commands that open the inspector."""

from pathlib import Path

import typer

from engine.configure import build_settings
from engine.settings import Settings
from sag_tui.cli.options import DEFAULT_DB, DbOption, with_settings


def home(context: typer.Context, db: DbOption = DEFAULT_DB) -> None:
    if context.invoked_subcommand is None:
        _open(build_settings({}), db)


@with_settings()
def watch(settings: Settings, db: DbOption = DEFAULT_DB) -> None:
    """Step an episode live in the inspector."""
    _open(settings, db)


def _open(settings: Settings, db: Path) -> None:
    raise NotImplementedError
