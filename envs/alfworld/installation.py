"""Finds the optional packages without importing them, which is slow and creates a cache folder."""

from importlib.util import find_spec
from pathlib import Path

from envs.errors import BadInputError


def require_engine() -> None:
    for package in ("alfworld", "textworld", "fast_downward"):
        package_folder(package)


def package_folder(package: str) -> Path:
    spec = find_spec(package)
    # A data folder that happens to be named `alfworld` has a spec too, but no origin.
    if spec is None or spec.origin is None:
        raise BadInputError(
            f"ALFWorld needs the package {package}, which is not installed. "
            'Run `pip install ".[alfworld]"` in the checkout, or `make setup`.'
        )
    return Path(spec.origin).parent
