import json
import re
from pathlib import Path

import pytest

from commands import sag

ROOT = Path(__file__).parents[2]
DOCUMENTED = dict(re.findall(r"^\| `([\w-]+\.toml)` \| (\d+) \|", (ROOT / "docs/sweeps.md").read_text(), re.MULTILINE))


@pytest.mark.parametrize("file", sorted((ROOT / "benchmarks/paper").glob("*.toml")), ids=lambda file: file.name)
def test_each_sweep_dry_runs_to_as_many_different_runs_as_the_docs_say(file):
    runs = json.loads(sag("sweep --dry-run --json", file).stdout)["runs"]
    experiments = {json.dumps([run["settings"] | {"name": None}, run["waits_for"]]) for run in runs}
    assert len(experiments) == len(runs) == int(DOCUMENTED[file.name])


@pytest.mark.parametrize("file", sorted((ROOT / "benchmarks").glob("*.toml")), ids=lambda file: file.name)
def test_each_sweep_behind_the_results_is_named_there_and_dry_runs(file):
    assert f"sag-tui sweep benchmarks/{file.name}" in (ROOT / "docs/results.md").read_text()
    assert len(json.loads(sag("sweep --dry-run --json", file).stdout)["runs"]) > 1
