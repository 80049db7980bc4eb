"""Time `sag-tui search` and `sag-tui diff`, from the shell, on 2,000 episodes of 100,000 steps in all."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.support.figures import at_most, show
from benchmarks.support.large_run import database_flags, large_database

REPEATS = 3


def timed(db: Path, *words: str) -> tuple[float, str]:
    """The median seconds on the clock, and what the command printed."""
    line, seconds = [sys.executable, "-m", "sag_tui", *words, "--db", str(db)], []
    for _ in range(REPEATS):
        started = time.perf_counter()
        printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), printed


def main() -> None:
    with large_database(database_flags(__doc__).parse_args().db) as large:
        for text in ("no such words", "You arrive"):
            show(f"search {text!r}", timed(large, "search", text)[0], "s", at_most(1))
            seconds, printed = timed(large, "search", text, "--json")
            show(f"  with --json, all {len(json.loads(printed)['hits']):,} hits", seconds, "s", at_most(1))
        # Against itself, since then every action of every episode has to be compared.
        seconds, printed = timed(large, "diff", "last", "last", "--json")
        show(f"diff, of {len(json.loads(printed)['tasks']):,} common tasks", seconds, "s", at_most(3))


if __name__ == "__main__":
    main()
