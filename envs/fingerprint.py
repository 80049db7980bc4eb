"""A user's world, gate or critic as hashes, which are equal in any process if its code and bound values are."""

import dis
import hashlib
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.machinery import ModuleSpec
from itertools import pairwise
from os.path import exists, isabs
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from envs.sources import along, files_of, is_theirs

VALUES = "values"
_SCALARS = (str, bytes, int, float, complex, type(None))
_CODE = (FunctionType, ModuleType, type, partial, staticmethod, classmethod, property)
_USES_THE_SEED = re.compile(rb"\.seed\b|\brandom\.|\btorch\.|\bfrom (numpy\.)?random\b")


@dataclass(frozen=True)
class Fingerprint:
    parts: dict[str, str]
    """A hash for each file, by its name alone, and one for the `VALUES` that are bound to the code."""
    seeded: bool
    """Whether the code may draw from the run's seed."""


def fingerprint(code: object, *, beside: ModuleType | None = None, package: str = "") -> Fingerprint:
    """`beside` is the module that the code was taken from, and `package` is the user's even if it is installed."""
    walk = _Walk(package)
    walk.digest(beside)
    values, by_name = walk.digest(code), defaultdict(list)
    files = files_of(walk.modules, package)
    for path, content in files.items():
        by_name[path.name].append(hashlib.sha256(content).hexdigest())
    parts = {name: _hash(sorted(set(hashes))) for name, hashes in sorted(by_name.items())}
    return Fingerprint(parts | {VALUES: _hash(values, walk.globals())}, any(map(_USES_THE_SEED.search, files.values())))


class _Walk:
    """Hashes a value with all that it holds, and notes the modules and the globals of the user's code on the way."""

    def __init__(self, package: str) -> None:
        self._package = package
        self.modules: list[ModuleSpec] = []
        self._seen: dict[int, tuple[object, str]] = {}
        self._read: set[tuple[str, str]] = set()
        self._assigned: set[str] = set()
        self._logs: set[str] = set()

    def globals(self) -> list[tuple[str, str]]:
        """What the code reads from its modules and classes, less what it assigns itself."""
        return sorted((name, value) for name, value in self._read if name not in self._assigned)

    def digest(self, value: Any, *, in_library: bool = False) -> str:
        if type(value) in _SCALARS:
            return _hash(value)
        if id(value) not in self._seen:
            # The value is kept so that its id is not used again.
            self._seen[id(value)] = value, "itself"
            try:
                content = self._content(value, in_library)
            except Exception:
                # It holds a lock, a file or a connection. The outermost such object counts by its plain settings.
                if in_library:
                    raise
                fields = getattr(value, "__dict__", {}).items()
                plain = [(name, part) for name, part in fields if type(part) in _SCALARS and name[0] != "_"]
                content = self.digest(type(value)), plain
            self._seen[id(value)] = value, _hash(type(value).__qualname__, content)
        return self._seen[id(value)][1]

    def _content(self, value: Any, in_library: bool) -> object:
        digest = partial(self.digest, in_library=in_library)
        if type(value) in (list, tuple):
            return list(map(digest, value))
        if type(value) is dict:
            return sorted((digest(key), digest(part)) for key, part in value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(digest, value))
        if isinstance(value, (*_CODE, MethodType)):
            return self._code(value)
        if value is random.random.__self__:  # type: ignore[attr-defined]
            return "the global generator"
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            # A pickled tensor has its address in it.
            return value.shape, _hash(value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes())
        kind, reduced = self.digest(type(value)), value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced, self.digest(getattr(value, "__wrapped__", None))
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if not self._owns(_namespace(type(value))):
            return kind, self.digest(parts, in_library=True)
        return kind, [self._bound(part) if type(part) is dict else self.digest(part) for part in parts]

    def _code(self, value: Any) -> object:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return None if self._owns(vars(value)) else value.__name__
        if not isinstance(value, type):
            held = ("func", "args", "keywords", "__func__", "__self__", "fget")
            return self.digest([getattr(value, name, None) for name in held])
        if not self._owns(namespace := _namespace(value)):
            return value.__qualname__
        members = {name: one for name, one in vars(value).items() if name[:2] != "__" or isinstance(one, _CODE)}
        self._note(members, in_file=_is_in_file(namespace))
        return value.__qualname__, self.digest(value.__bases__)

    def _function(self, function: FunctionType) -> object:
        code, namespace = function.__code__, function.__globals__
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                cells[name] = cell.cell_contents
        if not self._owns(namespace):
            return code.co_qualname, self._bound(cells)
        codes, in_file = list(_nested(code)), _is_in_file(namespace)
        loaded = self._scan(codes, in_file)
        used = {name: namespace[name] for name in loaded if name in namespace}
        self._note(used, in_file=in_file)
        for scope in (vars(one) for one in used.values() if isinstance(one, ModuleType) and self._owns(vars(one))):
            named = {name: scope[name] for one in codes for name in one.co_names if name in scope}
            self._note(named, in_file=_is_in_file(scope))
        constants = [[part for part in one.co_consts if not isinstance(part, CodeType)] for one in codes]
        # A file is hashed whole. Bytecode stands in for a script or a notebook, whose other lines may change freely.
        body = [code.co_firstlineno] if in_file else [(one.co_code, one.co_names) for one in codes]
        told_apart = constants if not in_file or code.co_name == "<lambda>" else None
        arguments = [body, told_apart, function.__defaults__, function.__kwdefaults__, vars(function)]
        return code.co_qualname, self.digest(arguments), self._bound(cells)

    def _scan(self, codes: list[CodeType], in_file: bool) -> list[str]:
        """Note what the code appends to, assigns and imports, and return the globals that it loads."""
        loaded = []
        for this, following in (pair for code in codes for pair in pairwise(dis.get_instructions(code))):
            if following.argval == "append" and following.opname in ("LOAD_METHOD", "LOAD_ATTR"):
                self._logs.add(str(this.argval))
            if this.opname == "LOAD_GLOBAL":
                loaded.append(this.argval)
            elif this.opname in ("STORE_GLOBAL", "STORE_ATTR") and in_file:
                self._assigned.add(this.argval)
            elif this.opname == "IMPORT_NAME" and not in_file:
                self.modules += filter(is_theirs, along(this.argval))
        return loaded

    def _note(self, variables: Mapping[str, Any], *, in_file: bool) -> None:
        """A file's lists and objects are its own state, and its paths say only where it is."""
        # Code comes first, since it says which lists are logs.
        for name, value in sorted(variables.items(), key=lambda item: not isinstance(item[1], _CODE)):
            is_path = isinstance(value, str) and isabs(value) and exists(value)  # noqa: PTH110, PTH117 - never raises
            if isinstance(value, _CODE) or not in_file or (type(value) in _SCALARS and not is_path):
                self._read.update(self._bound({name: value}))

    def _bound(self, variables: Mapping[str, Any]) -> list[tuple[str, str]]:
        """A list that the code appends to is a log, and says nothing of what the code does."""
        kept = {name: value for name, value in variables.items() if not (name in self._logs and type(value) is list)}
        return [(name, self.digest(kept[name])) for name in sorted(kept)]

    def _owns(self, namespace: Mapping[str, Any]) -> bool:
        """Whether these are the globals of a user's module or script."""
        if not _is_in_file(namespace):
            return namespace.get("__name__") == "__main__" or namespace.get("__spec__") is None
        if theirs := is_theirs(namespace["__spec__"], self._package):
            self.modules.append(namespace["__spec__"])
        return theirs


def _is_in_file(namespace: Mapping[str, Any]) -> bool:
    return namespace.get("__name__") != "__main__" and namespace.get("__spec__") is not None


def _namespace(kind: type) -> Mapping[str, Any]:
    """The globals under which a class was defined, which a module imported later by the same name does not have."""
    methods = (member for member in vars(kind).values() if isinstance(member, FunctionType))
    own = (method.__globals__ for method in methods if method.__globals__.get("__name__") == kind.__module__)
    return next(own, None) or getattr(sys.modules.get(kind.__module__), "__dict__", {})


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _hash(*parts: object) -> str:
    whole = parts[0] if isinstance(parts[0], bytes) else ascii(parts).encode()
    return hashlib.sha256(whole).hexdigest()[:16]
