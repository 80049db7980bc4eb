"""Paths as users type them."""

import os
from pathlib import Path


def expanded(path: Path | str) -> Path:
    """With `~` spelled out. An unknown `~name` stays as it is, to be reported as a missing path."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib raises on an unknown name
