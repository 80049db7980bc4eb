"""Download the wheels that an offline box with torch and numpy lacks to run `scripts.gpu_check`."""

import subprocess
import sys
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser
from pathlib import Path

CONSTRAINTS = Path(__file__).parents[1] / "constraints.txt"
_WITH_DEPENDENCIES = ["transformers", "pydantic", "sqlite-utils", "typer", "rich", "platformdirs", "psutil"]
_TEST_TOOLS = ["hypothesis", "pytest", "pytest-asyncio"]
# pip would fetch torch for these.
_ALONE = ["accelerate", "peft"]
# The box's own numpy suits its torch, and nothing is installed or fetched from the Hub there.
_LEFT_OUT = ["numpy", "hf_xet", "pip"]
_GLIBC_VERSIONS = ["2_28", "2_27", "2_17", "2_12", "2_5"]


def main() -> None:
    flags = ArgumentParser(description=__doc__, formatter_class=ArgumentDefaultsHelpFormatter)
    flags.add_argument("--python", default="3.12", help="the box's version of Python")
    flags.add_argument("--machine", default="x86_64", help="the box's processor, as `uname -m` names it")
    flags.add_argument("--output", type=Path, default=Path("wheels"), help="the folder to fill")
    options = flags.parse_args()
    if any(options.output.glob("*.whl")):
        flags.error(f"{options.output} has wheels already, and two versions of one would clash. Empty it first.")
    tags = [*(f"manylinux_{glibc}" for glibc in _GLIBC_VERSIONS), "manylinux2014"]
    download = [
        *(sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--only-binary=:all:"),
        *(f"--constraint={CONSTRAINTS}", f"--dest={options.output}", f"--python-version={options.python}"),
        *(f"--platform={tag}_{options.machine}" for tag in tags),
    ]
    for packages in ([*_WITH_DEPENDENCIES, *_TEST_TOOLS], ["--no-deps", *_ALONE]):
        if subprocess.run([*download, *packages]).returncode:
            flags.exit(1, "pip could not download the wheels. Check --python and --machine.\n")
    for name in _LEFT_OUT:
        for wheel in options.output.glob(f"{name}-*.whl"):
            wheel.unlink()
    sizes = [wheel.stat().st_size for wheel in options.output.glob("*.whl")]
    print(f"{len(sizes)} wheels, {sum(sizes) / 1e6:.0f} MB, are in {options.output}.")


if __name__ == "__main__":
    main()
