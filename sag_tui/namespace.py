"""Live beside a research repo's own `envs/` or `engine.py`, which come before ours on the import path."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("envs", "engine")


def claim_names() -> None:
    """For the command: the names mean our packages, and theirs are never run."""
    for name in _PACKAGES:
        spec = PathFinder.find_spec(name, [str(_ROOT)])
        if name not in sys.modules and spec and spec.loader:
            sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])


def share_names() -> None:
    """For someone else's program: the names stay theirs, and our modules can be found under them as well."""
    for name in _PACKAGES:
        module, ours = import_module(name), str(_ROOT / name)
        if ours not in (paths := list(getattr(module, "__path__", ()))):
            module.__path__ = [ours, *paths]
