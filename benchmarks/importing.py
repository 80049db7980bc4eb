"""Time `sag-tui import` on a log that is repeated to 10,000 conversations, as JSON Lines and as one array."""

import subprocess
import sys
import time
from argparse import ArgumentParser
from itertools import cycle, islice
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from tempfile import TemporaryDirectory


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="JSON Lines, a conversation a line")
    parser.add_argument("--conversations", type=int, default=10_000)
    options = parser.parse_args()
    lines = options.log.read_text(encoding="utf-8").splitlines()
    for name, (start, between, end) in {"lines.jsonl": ("", "\n", ""), "array.json": ("[", ",", "]")}.items():
        with TemporaryDirectory() as folder:
            with (file := Path(folder, name)).open("w", encoding="utf-8") as stream:
                for number, line in enumerate(islice(cycle(lines), options.conversations)):
                    stream.write((between if number else start) + line)
                stream.write(end)
            command, started = (
                [sys.executable, "-m", "sag_tui", "import", file, "--db", f"{file}.db"],
                time.perf_counter(),
            )
            subprocess.run(list(map(str, command)), check=True, stderr=subprocess.DEVNULL)
            seconds, megabytes = time.perf_counter() - started, getrusage(RUSAGE_CHILDREN).ru_maxrss / 1e3
            print(f"{name}: {file.stat().st_size / 1e6:.0f} MB in {seconds:.1f} s, and {megabytes:.0f} MB of memory")


if __name__ == "__main__":
    main()
