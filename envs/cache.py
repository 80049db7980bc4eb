"""Where files that can be rebuilt are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from envs.paths import expanded


def cache_folder() -> Path:
    """`$SAG_CACHE`, else the user's cache folder for sag-tui. It may not exist yet."""
    chosen = os.environ.get("SAG_CACHE")
    return expanded(chosen) if chosen else user_cache_path("sag-tui", appauthor=False)
