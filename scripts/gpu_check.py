"""Run the self-test, the GPU tests, the GPU benchmark and an `eval`, and write all that they print to a file.

It needs torch, numpy and the wheels of `scripts.gather_wheels`. It installs and downloads nothing.
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]
_WORLD = "benchmarks.support.corridor:Corridor"


def steps(options: Namespace, scratch: Path) -> dict[str, list[str]]:
    """Python's arguments for each step. The benchmark leaves its model for the steps after it."""
    model, device = str(scratch / "model"), ["--device", options.device]
    length = "--split 4 --episodes 8 --thought-tokens 16 --rationale-tokens 16 --max-steps 4"
    return {
        "self-test": ["-m", "sag_tui", "doctor", "--self-test", *device],
        # The benchmark, which is next, covers the test of the 7B shape.
        "tests": ["-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/engine/models/test_gpu.py", "-k", "not 7b"],
        "benchmark": ["-m", "benchmarks.gpu", "--size", options.size, "--keep", model, *device],
        "self-test of that model": ["-m", "sag_tui", "doctor", "--self-test", "--model", model, *device],
        "eval": ["-m", "sag_tui", "eval", "--env", _WORLD, "--model", model, "--batch", "8", *length.split(), *device],
    }


def run(name: str, arguments: list[str], variables: dict[str, str], log: TextIO) -> bool:
    def say(text: str) -> None:
        for stream in (sys.stdout, log):
            print(text, end="", file=stream, flush=True)

    say(f"\n== {name}\n")
    started, command = time.monotonic(), [sys.executable, "-u", *arguments]
    with subprocess.Popen(
        command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as process:
        for line in process.stdout or ():
            say(line)
    say(f"== {name} {'FAILED' if process.returncode else 'passed'} in {time.monotonic() - started:.0f} s\n")
    return not process.returncode


def main() -> None:
    flags = ArgumentParser(description=__doc__, formatter_class=ArgumentDefaultsHelpFormatter)
    flags.add_argument("--wheels", type=Path, default=Path("wheels"), help="their folder; not needed after pip install")
    flags.add_argument("--output", type=Path, default=Path("gpu-figures.txt"), help="the file to write")
    flags.add_argument("--device", default="cuda", help="cpu rehearses it all")
    flags.add_argument("--size", choices=["7b", "tiny"], default="7b", help="of the benchmark's model")
    options = flags.parse_args()
    with TemporaryDirectory() as scratch, options.output.open("w", encoding="utf-8") as log:
        for wheel in options.wheels.glob("*.whl"):
            with ZipFile(wheel) as archive:
                archive.extractall(Path(scratch, "site"))
        variables = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(Path(scratch, "site"))]),
            "PYTHONUTF8": "1",
            "COLUMNS": "120",
            "HF_HUB_OFFLINE": "1",
            "SAG_DB": str(Path(scratch, "runs.db")),
            "SAG_TEST_DEVICE": options.device,
        }
        failed = [name for name, step in steps(options, Path(scratch)).items() if not run(name, step, variables, log)]
    print(f"\nThe figures are in {options.output}.")
    sys.exit(f"These failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
