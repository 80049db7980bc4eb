"""Time `sag-tui merge`, from the shell, on files whose episodes are copies of the demo's ALFWorld recording."""

import resource
import sqlite3
import subprocess
import sys
import time
from argparse import ArgumentParser
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

from engine.store import Store
from sag_tui.demo import demo_store


def fill(path: Path, episodes: int) -> int:
    """Returns the steps of an episode."""
    with demo_store() as demo, closing(Store(path)) as store:
        recorded = demo.run("house")
        source = demo.episode(recorded.id, 0)
        run = store.add_run(recorded.settings, recorded.provenance, [source.task] * episodes)
        store.add_whole_episodes([replace(source, run=run.id, number=number) for number in range(episodes)])
        store.set_status(run.id, "finished")
    return len(source.steps)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10)
    parser.add_argument("--episodes", type=int, default=2000, help="in each")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        first, *others = files = [Path(folder, f"{number}.db") for number in range(options.files)]
        steps = fill(first, options.episodes)
        for file in others:
            with closing(sqlite3.connect(copyfile(first, file))) as db, db:
                db.execute("UPDATE runs SET provenance = json_set(provenance, '$.uid', ?)", [file.name])
        started, target = time.perf_counter(), Path(folder, "all.db")
        subprocess.run([sys.executable, "-m", "sag_tui", "merge", *files, "--db", target], check=True)
        seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"{options.files} files of {options.episodes:,} episodes, each of {steps} steps")
        print(
            f"{seconds:.1f} s, {usage.ru_maxrss / 1e3:.0f} MB of memory, {target.stat().st_size / 1e6:,.0f} MB written"
        )


if __name__ == "__main__":
    main()
