"""The CPU time of `sag-tui eval` on 2,000 one-step episodes over that on 200, start-up aside. Linear is 10."""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sag_tui import Observation, Task

FEW, MANY, REPEATS = 200, 2000, 3


class OneStep:
    """A world that costs nothing, so that only the loop, the store and the progress lines are timed."""

    def tasks(self) -> list[Task]:
        return [Task(str(number), "walk") for number in range(MANY)]

    def reset(self, task_id: str) -> Observation:
        return Observation("leave", "A room.", ("left", "right"))

    def step(self, action: str) -> Observation:
        return Observation("leave", "Outside.", (), reward=1.0, done=True, success=True)


def cpu_seconds(episodes: int) -> float:
    with TemporaryDirectory() as folder:
        line = ["eval", "--env", f"{__file__}:OneStep", "--method", "random", "--episodes", str(episodes)]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "sag_tui", *line, "--db", str(Path(folder, "runs.db"))]
        subprocess.run(command, capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    start_up, few, many = (min(cpu_seconds(episodes) for _ in range(REPEATS)) for episodes in (1, FEW, MANY))
    print(f"CPU seconds, the least of {REPEATS}: 1 episode {start_up:.2f}, {FEW} {few:.2f}, {MANY:,} {many:.2f}")
    print(f"Start-up aside, {MANY:,} cost {(many - start_up) / (few - start_up):.1f} times {FEW}.")


if __name__ == "__main__":
    main()
