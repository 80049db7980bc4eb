"""Options that several commands share. The run options are made from the settings' fields, so the two cannot differ."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import typer

from engine.configure import build_settings
from engine.settings import Settings

Command = Callable[..., None]
DEFAULT_DB = Path("runs.db")
DbOption = Annotated[Path, typer.Option("--db", envvar="SAG_DB", metavar="PATH", help="The database of runs.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, to standard output.")]
_ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="A TOML file of these options; flags win.", rich_help_panel="Run"),
]
_METAVARS = {int: "N", float: "X", Path: "PATH", str: "NAME"}


def with_settings(*only: str) -> Callable[[Command], Command]:
    """Replace a command's `settings` parameter with the run options: all of them, or the named ones."""

    def decorate(command: Command) -> Command:
        names = only or [name for name, field in Settings.model_fields.items() if field.description]
        hints = get_type_hints(Settings)
        annotations = {name: _option(name, hints[name]) for name in names} | ({} if only else {"config": _ConfigOption})

        @wraps(command)
        def with_flags(**arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in names}
            command(settings=build_settings(flags, arguments.pop("config", None)), **arguments)

        own = [
            parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "settings"
        ]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ]
        with_flags.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return with_flags

    return decorate


def _option(name: str, hint: Any) -> Any:
    """A flag that is None unless given, so that a preset or a settings file can show through."""
    field = Settings.model_fields[name]
    extra: Any = field.json_schema_extra
    kind = next((kind for kind in (bool, int, float, Path) if kind in (hint, *get_args(hint))), str)
    flag = "--" + name.replace("_", "-")
    has_default = not field.is_required() and field.default not in (None, ()) and field.default is not False
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if field.default is True else flag,
        help=f"{field.description} Default: {field.default}."
        if has_default and kind is not bool
        else field.description,
        metavar=extra["metavar"] or _METAVARS.get(kind),
        rich_help_panel=extra["group"],
        show_default=False,
    )
    return Annotated[(list[str] if get_origin(hint) is tuple else kind) | None, option]
