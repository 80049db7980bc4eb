"""A user's function as the gate or the critic: finding it, hashing its source, and calling it."""

import hashlib
import inspect
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from engine.core.daemon import DaemonThread
from envs.custom import import_code, module_of, package_of, split_location
from envs.errors import BadInputError, RunError
from envs.fingerprint import fingerprint

_UNSAVED = "<python>"
_Function = Callable[..., Any]
# What the Python API was last given for each role, which a name alone may not find again.
_given: dict[str, tuple[str, _Function]] = {}


class FunctionFaultError(RunError):
    """A user's function raised, or returned something of the wrong type."""


def name_function(function: _Function, role: str) -> str:
    """The name under which a run stores a callable. One at the top of an importable file can be found from anywhere."""
    module, name = inspect.getmodule(function), getattr(function, "__name__", type(function).__name__)
    file = getattr(module, "__file__", None) or ""
    findable = module and module.__name__ != "__main__" and file.endswith(".py") and vars(module).get(name) is function
    source = _UNSAVED if not findable else module.__name__ if module and module.__package__ else Path(file).absolute()
    location = f"{source}:{name}"
    _given[role] = location, function
    return location


class UserFunction:
    """Its calls go to a thread of their own, one at a time, so a slow one blocks neither the screen nor a signal."""

    def __init__(self, location: str, role: str, imported: dict[str, ModuleType]) -> None:
        """`imported` lets the gate and the critic of one file share its state."""
        self.location, self._role = location, role
        known, function = _given.get(role, (None, None))
        self._function = function if function and known == location else self._import(imported)
        self._thread = DaemonThread(role)
        inner = inspect.unwrap(getattr(self._function, "func", self._function))
        self._code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
        self.digest = self._digest()
        module = None if function and known == location else module_of(location)
        self.parts = fingerprint(self._function, beside=module, package=package_of(location)).parts
        try:
            inspect.signature(self._function).bind("step", "history")
        except (TypeError, ValueError):
            raise BadInputError(
                f"The {role} {location} must be a function of two arguments: (step, history)."
            ) from None

    async def call(self, step: dict[str, Any], history: list[dict[str, Any]]) -> Any:
        try:
            answer = await self._thread.call(self._blamed, step, history)
            return await answer if inspect.isawaitable(answer) else answer
        except Exception as error:
            cause = error.__cause__ if isinstance(error, _ExitError) and error.__cause__ else error
            place = _place(cause, self._code.co_filename if self._code else "") or self._definition()
            raise self._fault(place, step, f"raised {type(cause).__name__}: {cause}") from cause

    def wrong_answer(self, step: dict[str, Any], answer: object, wanted: str) -> RunError:
        return self._fault(self._definition(), step, f"returned {repr(answer)[:80]}. It must return {wanted}.")

    def _blamed(self, *arguments: Any) -> Any:
        try:
            return self._function(*arguments)
        except (SystemExit, StopIteration) as stop:  # Neither can pass through a future.
            raise _ExitError from stop

    def _fault(self, place: str, step: dict[str, Any], what: str) -> RunError:
        return FunctionFaultError(
            f"{place}: at step {step['step']} of episode {step['episode']}, the {self._role} {what}"
        )

    def _definition(self) -> str:
        return f"{self._code.co_filename}, line {self._code.co_firstlineno}" if self._code else self.location

    def _digest(self) -> str | None:
        """SHA-256 of the file that defines it, or of the function alone where that file is a script or a notebook."""
        try:
            if self._code and not self.location.startswith(_UNSAVED):
                return hashlib.sha256(Path(self._code.co_filename).read_bytes()).hexdigest()
            return hashlib.sha256(inspect.getsource(self._code or self._function).encode()).hexdigest()
        except (OSError, TypeError):
            return self._code and hashlib.sha256(self._code.co_code).hexdigest()

    def _import(self, imported: dict[str, ModuleType]) -> _Function:
        role, (source, name) = self._role, split_location(self.location)
        if source == _UNSAVED:
            raise BadInputError(
                f"The {role} {name} was given in Python, and is in no file that can be imported. "
                f"Pass it again as {role}={name}, or move it to a file and start a new run."
            )
        if source.endswith(".py") and not Path(source).is_file():
            raise BadInputError(f"Cannot import the {role} from {source}: there is no such file. Check the path.")
        try:
            if source not in imported:
                imported[source] = import_code(source)
        except (Exception, SystemExit) as error:
            place = _place(error, source) or source
            raise BadInputError(f"Cannot import the {role}. {place}: {type(error).__name__}: {error}") from error
        module = imported[source]
        if callable(function := getattr(module, name, None)):
            return function  # type: ignore[no-any-return]
        own = [key for key, one in inspect.getmembers(module, inspect.isfunction) if one.__module__ == module.__name__]
        raise BadInputError(
            f"{source} has {f'no function {name}' if name else 'to be followed by a name'}. Give one as "
            f"--{role} {source}:NAME{f', where NAME is one of {own}' if own else ''}."
        )


class _ExitError(Exception):
    pass


def _place(error: BaseException, source: str) -> str | None:
    """The last line of the user's own file or module that the error passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}"
    lines = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if source in (frame.f_code.co_filename, frame.f_globals.get("__name__"))
    ]
    return lines[-1] if lines else None
