"""Find a user's environment class by module, by file or by entry point."""

import inspect
import sys
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from envs.errors import BadInputError
from envs.generators import drawing_from
from envs.paths import expanded
from envs.sources import FILE_MODULE_PREFIX, files_of, forget_edited_modules, is_theirs

ENTRY_POINT_GROUP = "sag_tui.environments"
GYM_PREFIX = "gym:"


def installed_environments() -> dict[str, str]:
    """Each plug-in's name and where its class is. Nothing is imported."""
    return {entry.name.lower(): entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}


def split_location(location: str) -> tuple[str, str]:
    """The module or file, and the class's name, which a file may leave out."""
    if location.endswith(".py"):
        return location, ""
    source, _, name = location.rpartition(":")
    return source, name


def module_of(location: str) -> ModuleType | None:
    """The module or file as it was last imported. It may set up a class or a function that it only imports."""
    source = split_location(location.removeprefix(GYM_PREFIX))[0]
    return sys.modules.get(FILE_MODULE_PREFIX + Path(source).stem if source.endswith(".py") else source)


def package_of(location: str) -> str:
    """The top package of a module, or nothing for a file."""
    source = split_location(location.removeprefix(GYM_PREFIX))[0]
    return "" if source.endswith(".py") else source.partition(".")[0]


def anchored(location: str) -> str:
    """With a file's path made absolute, so that a stored run finds it from any folder."""
    if location.startswith(GYM_PREFIX):
        return GYM_PREFIX + anchored(location.removeprefix(GYM_PREFIX))
    source, name = split_location(location)
    return ":".join(filter(None, [str(expanded(source).absolute()), name])) if source.endswith(".py") else location


def import_source(source: str) -> ModuleType:
    """The module or file that holds a user's environment."""
    if source.endswith(".py") and not Path(source).is_file():
        raise BadInputError(f"Cannot import the environment {source}: there is no such file. Check the path.")
    try:
        # What a file draws as it is run must be the same for each copy of its environment.
        with drawing_from("import"):
            return import_code(source)
    except Exception as error:
        raise BadInputError(f"Cannot import the environment {source}: {type(error).__name__}: {error}") from error


def load_class(location: str) -> type:
    source, name = split_location(location)
    module = import_source(source)
    classes = dict(inspect.getmembers(module, inspect.isclass))
    stepping = [key for key, found in classes.items() if hasattr(found, "step")]
    # A base class or a simulator that the file imports has a step method too.
    worlds = [key for key in stepping if classes[key].__module__ == module.__name__] or stepping
    if name in classes or (not name and len(worlds) == 1):
        return classes[name or worlds[0]]
    problem = f"has no class {name}" if name else f"has {len(worlds)} classes with a step method"
    raise BadInputError(f"{source} {problem}. Name yours, as in --env {source}:{worlds[0] if worlds else 'MyWorld'}")


def import_code(source: str) -> ModuleType:
    """A user's file or module, as it and those that it imports are on the disk now."""
    forget_edited_modules()
    module = _import_file(Path(source)) if source.endswith(".py") else _import_nearby(source)
    if module.__spec__ and is_theirs(module.__spec__):
        files_of([module.__spec__])  # Notes their text as it was when they ran.
    return module


def _import_file(path: Path) -> ModuleType:
    _search(path.parent)
    spec = spec_from_file_location(FILE_MODULE_PREFIX + path.stem, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_nearby(name: str) -> ModuleType:
    _search(Path.cwd())
    return import_module(name)


def _search(folder: Path) -> None:
    """Let the user's code import its neighbours, even those in a package of theirs that is also called `envs`."""
    for paths, entry in [(sys.path, folder), (sys.modules["envs"].__path__, folder / "envs")]:
        if entry.is_dir() and str(entry) not in paths:
            paths.append(str(entry))
