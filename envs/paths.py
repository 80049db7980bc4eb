"""Paths as users type them, and as they may be shown to others."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any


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
