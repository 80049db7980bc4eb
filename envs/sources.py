"""The files that a user's code is made of: its modules, those that they import, and the text files that they read."""

import ast
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

FILE_MODULE_PREFIX = "sag_tui_world_"
_NOT_LOCAL = [
    *(Path(__file__).resolve().parents[1] / package for package in ("sag_tui", "engine", "envs")),
    Path(sysconfig.get_path("stdlib")).resolve(),
]
_INSTALLED = {"site-packages", "dist-packages"}
_MOST_PATH_PARTS = 4
_ENTRY_POINT = re.compile(r"([\w.]+):\w+")
# A module's text is kept on its spec, so that an edit cannot pass for the code that this process runs.
_LOADED_TEXT = "_sag_tui_source"
_times_forgotten = 0


def is_theirs(spec: ModuleSpec | None, package: str = "") -> bool:
    """Whether a module is neither ours nor an installed library's, or is in the installed `package`."""
    if not (spec and spec.origin and spec.has_location):
        return False
    return spec.name.partition(".")[0] == package or _is_local(spec.origin)


def files_of(modules: Iterable[ModuleSpec], package: str = "") -> dict[Path, bytes]:
    """The content of these modules, and of all of the user's that they import or read, however indirectly."""
    files, waiting = dict[Path, bytes](), list(modules)
    while waiting:
        spec = waiting.pop()
        if (path := Path(str(spec.origin))) in files:
            continue
        # A module in an archive cannot be read, and one that is compiled or broken cannot be parsed.
        with suppress(OSError, SyntaxError, ValueError):
            if not hasattr(spec, _LOADED_TEXT):
                setattr(spec, _LOADED_TEXT, path.read_bytes())
            files[path] = getattr(spec, _LOADED_TEXT)
            imported, read = _mentioned(files[path], parent := spec.parent or "")
            waiting += [found for name in [parent, *imported] for found in along(name) if is_theirs(found, package)]
            for name in read:
                if file := next(filter(os.path.isfile, [path.parent / name, Path(name)]), None):
                    files[file.absolute()] = file.read_bytes()
    return files


def along(name: str) -> Iterator[ModuleSpec]:
    """Each package on the way to a dotted name, and the module itself, as far as they exist. Nothing is imported."""
    whole, folders = "", list[str]()
    for part in name.split("."):
        is_top, whole = not whole, f"{whole}.{part}".lstrip(".")
        if module := sys.modules.get(whole):
            spec, folders = getattr(module, "__spec__", None), list(getattr(module, "__dict__", {}).get("__path__", []))
        elif spec := (find_spec(part) if is_top else PathFinder.find_spec(part, folders)) if part else None:
            spec.name, folders = whole, list(spec.submodule_search_locations or [])
        if spec is None:
            return
        yield spec


def forget_edited_modules() -> int:
    """Once one of the user's modules is edited, have them all imported anew. Returns how often that has happened."""
    global _times_forgotten
    specs = {name: getattr(module, "__dict__", {}).get("__spec__") for name, module in list(sys.modules.items())}
    loaded = {
        name: spec
        for name, spec in specs.items()
        if spec and hasattr(spec, _LOADED_TEXT) and name != "__main__" and not name.startswith(FILE_MODULE_PREFIX)
    }
    if any(map(_is_edited, loaded.values())):
        for name in loaded:
            parent, _, child = name.rpartition(".")
            getattr(sys.modules.get(parent), "__dict__", {}).pop(child, None)
            del sys.modules[name]
        _times_forgotten += 1
    return _times_forgotten


def _is_edited(spec: ModuleSpec) -> bool:
    path = Path(str(spec.origin))
    return path.is_file() and path.read_bytes() != getattr(spec, _LOADED_TEXT)


@cache
def _is_local(file: str) -> bool:
    path = Path(file).resolve()
    return _INSTALLED.isdisjoint(Path(file).parts) and not any(map(path.is_relative_to, _NOT_LOCAL))


@cache
def _mentioned(source: bytes, package: str) -> tuple[set[str], set[str]]:
    """The modules that a source may import, and the text files that it opens by name and never writes."""
    nodes = list(ast.walk(ast.parse(source)))
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    imported, read, written = set[str](), set[str](), set[str]()
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                imported |= {f"{module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Constant) and (entry_point := _ENTRY_POINT.fullmatch(str(node.value))):
            imported.add(entry_point[1])
        elif isinstance(node, ast.Call):
            called = getattr(node.func, "attr", getattr(node.func, "id", ""))
            if called in ("import_module", "__import__"):
                imported.update(_strings(node, assigned))
            elif called in ("open", "read_text", "write_text"):
                texts = _strings(node, assigned)
                only_reads = called != "write_text" and not any(re.fullmatch("r?[wax+b][bt+]*", one) for one in texts)
                (read if only_reads else written).update(_file_names(texts))
    return imported, read - written


def _strings(node: ast.AST, assigned: dict[str, ast.expr]) -> list[str]:
    """Those in an expression and in the variables that it names, from left to right."""
    if isinstance(node, ast.Constant):
        return [node.value] if isinstance(node.value, str) else []
    if isinstance(node, ast.Name) and node.id in assigned:
        return _strings(assigned[node.id], {name: value for name, value in assigned.items() if name != node.id})
    return [text for child in ast.iter_child_nodes(node) for text in _strings(child, assigned)]


def _file_names(parts: list[str]) -> Iterator[str]:
    """The paths that neighbouring strings could be joined into."""
    for end, name in enumerate(parts, 1):
        if Path(name).suffix:
            yield from ("/".join(parts[start:end]) for start in range(max(0, end - _MOST_PATH_PARTS), end))
