import json
import os
import subprocess
import sys
from zipfile import ZipFile

import pytest

PROGRAM = """
import sag_tui
from engine.store.adapters import find_adapter
from sag_tui.demo import RECORDINGS
print(sag_tui.__file__, RECORDINGS.stat().st_size > 0, len(find_adapter("starter", "babyai", None)[1].weights) > 0)
"""


@pytest.mark.slow
def test_a_built_wheel_runs_outside_the_checkout(request, tmp_path):
    def run(*arguments, folder=tmp_path):
        variables = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run([sys.executable, *arguments], cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("-m", "hatchling", "build", "--target", "wheel", "--directory", str(tmp_path), folder=request.config.rootpath)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert run("-c", PROGRAM).split() == [str(tmp_path / "site/sag_tui/__init__.py"), "True", "True"]
    assert (tmp_path / "site/sag_tui/inspector/app.tcss").is_file()
    for world in (["--task", "test/goto/1"], ["--env", "webshop", "--split", "starter", "--episodes", "1"]):
        assert json.loads(run("-m", "sag_tui", "eval", "--json", "--method", "expert", *world))["successes"] == 1
    assert "<style>" in run("-m", "sag_tui", "report", "last", "--format", "html")
