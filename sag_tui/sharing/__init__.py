"""One episode as a page that needs nothing else, in HTML or Markdown."""

import os
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TextIO

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from engine.core.records import Run
from engine.store import Store
from envs.errors import BadInputError
from envs.paths import without_home
from sag_tui.markdown import escaped
from sag_tui.sharing.story import story_of
from sag_tui.text import plural, printable

_TEMPLATES = [Path(__file__).parent, Path(__file__).parents[1] / "reporting/formats"]
# At the start of a line these would begin a list or underline a heading.
_BLOCK_MARK = re.compile(r"^(\d*)([-+=.)])(?=\s|$|[-=])")


def page_writer(store: Store, run: Run, episode: int | None, form: str) -> Callable[[TextIO], None]:
    """What writes the page. A run of one episode needs no number."""
    if episode is None:
        episodes = store.episodes(run.id)
        if len(episodes) != 1:
            has = plural(len(episodes), "episode")
            raise BadInputError(f"A page shows one episode, and run {run.id} has {has}. Add --episode N.")
        episode = episodes[0].number
    store.check_place(run.id, episode)
    is_html = form == "html"
    templates = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=is_html,
        finalize=_for_html if is_html else _for_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("episode.html" if is_html else "episode.md").render(
        story=story_of(store, run, episode)
    )
    return lambda stream: print(page, file=stream)


def save_page(store: Store, run: Run, episode: int, folder: Path) -> Path:
    """Write the HTML page under a name that no file has yet, and return its path."""
    write, stem = page_writer(store, run, episode, "html"), f"run-{run.id}-episode-{episode}"
    paths = (folder / f"{stem}{f'-{copy}' if copy > 1 else ''}.html" for copy in count(1))
    path = next(path for path in paths if not os.path.lexists(path))
    stream = path.open("x", encoding="utf-8")
    try:
        with stream:
            write(stream)
    except OSError:
        path.unlink()
        raise
    return path


def _for_html(value: object) -> object:
    return without_home(printable(value)) if type(value) is str else value


def _for_markdown(value: object) -> str:
    """Text that stays text in a paragraph, a heading or a table's cell."""
    lines = [line.strip() for line in without_home(printable(str(value))).splitlines()]
    return "<br>".join(_BLOCK_MARK.sub(r"\1\\\2", escaped(line)) for line in lines if line)
