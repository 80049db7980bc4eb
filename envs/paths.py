"""Paths as users type them and as they may be shown to others, and writing a file whole."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO


def expanded(path: Path | str) -> Path:
    """With `~` spelled out. An unknown `~name` stays as it is, to be reported as a missing path."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib raises on an unknown name


def without_home(value: Any) -> Any:
    """Text, or plain data, with `~` in place of the home folder's path. Apply it before any escaping or cutting."""
    home = _home_pattern(expanded("~"))

    def hidden(part: Any) -> Any:
        if isinstance(part, str):
            return home.sub("~", part)
        if isinstance(part, dict):
            return {hidden(name): hidden(inner) for name, inner in part.items()}
        return list(map(hidden, part)) if isinstance(part, list | tuple) else part

    return hidden(value) if home.pattern else value


def with_home(text: str) -> str:
    """The path that `without_home` shortened, as it is here. Any other text stays as it is."""
    return str(expanded("~")) + text[1:] if text.startswith("~/") else text


@cache
def _home_pattern(home: Path) -> re.Pattern[str]:
    # The working folder is known by its real path, and a cluster's home is often a link.
    spellings = {path for path in (home, home.resolve()) if path.is_absolute() and path.name}
    return re.compile(
        "|".join(
            # A home as short as /root also ends other paths, such as /srv/root.
            r"(?<![\w.~])" * (len(path.parts) == 2) + re.escape(str(path)) + r"(?![\w-]|\.\w)"
            for path in sorted(spellings, key=lambda path: -len(str(path)))
        )
    )


@contextmanager
def whole_file(path: Path) -> Iterator[TextIO]:
    """A file that takes the path's place only once it is complete. A pipe or a device is written directly."""
    if path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    path = Path(os.path.realpath(path))
    with TemporaryDirectory(prefix=".sag-tui-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        if os.path.lexists(path):
            # A file that may not be written is then refused here, and any other keeps its permissions.
            draft.touch()
            shutil.copymode(path, draft)
        with draft.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        draft.replace(path)
