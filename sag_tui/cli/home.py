"""`sag-tui` with no command, and how the inspector takes over the terminal."""

import gc
import os
import sys
from collections.abc import Callable
from io import BufferedWriter, FileIO, TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.core.release import VERSION
from envs.errors import BadInputError
from sag_tui.cli.options import DbOption
from sag_tui.cli.output import console
from sag_tui.database import DEFAULT_DB, default_database

if TYPE_CHECKING:
    from sag_tui.inspector.app import Inspector


def home(
    context: typer.Context,
    db: DbOption = DEFAULT_DB,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print("sag-tui", VERSION)
        raise typer.Exit
    if context.invoked_subcommand is None:
        require_terminal()
        open_inspector(db, None)
    elif db != default_database():
        raise BadInputError(f"--db goes after the command, as in: sag-tui {context.invoked_subcommand} --db {db}")


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        raise BadInputError(
            "The inspector needs a terminal. Without one, run with `sag-tui eval` and read with `sag-tui export`."
        )
    if console().is_dumb_terminal:
        raise BadInputError(
            f"The inspector cannot draw where TERM is {os.environ['TERM']}. Use another terminal, or set TERM to "
            "this one's real type, such as xterm-256color. `sag-tui eval` and `sag-tui report` work here."
        )


class _Screen(FileIO):
    """Drops what a closed terminal refuses. Textual's writer would die of that, and the app wait for it for ever."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def open_inspector(db: Path, opening: Callable[["Inspector"], None] | None) -> None:
    # A key's answer waits for the next frame.
    os.environ.setdefault("TEXTUAL_FPS", "120")
    from sag_tui.inspector.app import Inspector

    # From here a pause shows, so collections should be small, and should skip all that the imports made.
    gc.freeze()
    gc.set_threshold(2000)
    screen = BufferedWriter(_Screen(sys.stderr.fileno(), "w", closefd=False))
    sys.stderr = sys.__stderr__ = TextIOWrapper(screen, sys.stderr.encoding, "backslashreplace")  # type: ignore[misc]
    app = Inspector(db, opening)
    app.run()
    # All is stored and closed by now, and a normal exit would wait for a download or a pass that cannot be stopped.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(app.return_code or 0)
