"""Time `sag-tui report`, from the shell, on a run of 100,000 steps."""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.support.large_run import database_flags, large_database
from sag_tui.reporting import FORMATS

REPEATS = 3


def time_report(db: Path, form: str) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    line = ["report", "last", "--baseline", "last", "--reference", "last", "--format", form, "--db", str(db)]
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, "-m", "sag_tui", *line], stdout=subprocess.DEVNULL, check=True)
    after, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - started
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    with large_database(database_flags(__doc__).parse_args().db) as large:
        print(f"Medians of {REPEATS}")
        for form in FORMATS:
            wall, cpu = map(statistics.median, zip(*(time_report(large, form) for _ in range(REPEATS)), strict=True))
            print(f"{form:10} {wall:5.2f} s, {cpu:5.2f} s of CPU")


if __name__ == "__main__":
    main()
