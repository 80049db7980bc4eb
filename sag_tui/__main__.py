"""The `sag-tui` command."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def main() -> None:
    _import_our_own("envs", "engine")
    from sag_tui.cli import app

    app(prog_name="sag-tui")


def _import_our_own(*packages: str) -> None:
    """Research repos have an `envs/` or an `engine.py` too, and `python -m` or PYTHONPATH would put theirs first."""
    for name in packages:
        spec = PathFinder.find_spec(name, [str(Path(__file__).parents[1])])
        if name not in sys.modules and spec and spec.loader:
            sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])


if __name__ == "__main__":
    main()
