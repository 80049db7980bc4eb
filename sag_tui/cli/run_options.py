"""The run options. They are made from the settings' fields, so the two cannot differ."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from engine.config.options import build_settings, given_options
from engine.core.gate import RULES
from engine.core.method_table import METHODS
from engine.core.settings import GROUPS, Settings, flags_of, plain_type
from envs.registry import BENCHMARKS
from sag_tui.cli.completion import among, run_references
from sag_tui.cli.options import Command

_ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="A TOML file of these options; flags win.", rich_help_panel="Run"),
]
_COMPLETIONS: dict[str, Callable[..., list[str]]] = {
    "env": among(*BENCHMARKS),
    "split": among(*sorted({split for known in BENCHMARKS.values() for split in known.splits})),
    "task_type": among(*(task_type for known in BENCHMARKS.values() for task_type in known.task_types)),
    "method": among(*METHODS),
    "gate": among(*RULES),
    "experience": run_references,
    "against": run_references,
}
_METAVARS: dict[type, str] = {int: "N", float: "X", Path: "PATH", str: "NAME"}


def with_settings(*only: str, **own_help: str) -> Callable[[Command], Command]:
    """Give a command the run options: all of them, or the named ones.

    They arrive as its `settings` parameter or, if it has defaults of its own, as the dictionary `given`.
    """

    def decorate(command: Command) -> Command:
        every = [name for name, field in Settings.model_fields.items() if field.description]
        names = list(dict.fromkeys([*only, *own_help])) or every
        annotations = {name: _option(name, own_help.get(name)) for name in names}
        annotations |= {} if only else {"config": _ConfigOption}
        parameters = inspect.signature(command).parameters

        @wraps(command)
        def with_flags(**arguments: Any) -> None:
            given = given_options({name: arguments.pop(name) for name in names}, arguments.pop("config", None))
            if "given" in parameters:
                command(given=given, **arguments)
            else:
                command(settings=build_settings(given, db=arguments.get("db")), **arguments)

        own = [parameter for name, parameter in parameters.items() if name not in ("settings", "given")]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ]
        with_flags.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return with_flags

    return decorate


def _option(name: str, own_help: str | None) -> Any:
    """A flag that is None unless given, so that a preset or a settings file can show through."""
    field = Settings.model_fields[name]
    extra: Any = field.json_schema_extra
    kind = plain_type(name)
    has_default = not field.is_required() and field.default not in (None, ()) and field.default is not False
    default = f" Default: {field.default}." if has_default and kind is not bool else ""
    option = typer.Option(
        "/".join(flags_of(name)),
        help=own_help or f"{field.description}{default}",
        metavar=extra["metavar"] or _METAVARS.get(kind),
        rich_help_panel=next(title for title, group in GROUPS.items() if name in group.model_fields),
        show_default=False,
        autocompletion=_COMPLETIONS.get(name),
    )
    return Annotated[(list[str] if get_origin(field.annotation) is tuple else kind) | None, option]
