import re
import subprocess
import sys
from pathlib import Path

import pytest

import sag_tui

from commands import objects, sag


async def test_it_gives_the_commands_records_even_inside_a_running_loop():
    summary = sag_tui.evaluate(method="expert", episodes=3, task_type=["goto"])
    assert summary["successes"] == 3
    assert sag_tui.runs() == [summary] == objects(sag("runs --json"))[0]["runs"]
    assert list(sag_tui.steps(summary["run"])) == objects(sag("export last"))


def test_stepping_choosing_and_leaving_early(tiny):
    for decision in sag_tui.step_through(model=tiny(), task="test/unlock/1", think=False, gate="never", device="cpu"):
        assert decision.record["reward"] is None
        if decision.record["step"] == 2:
            break
        other = next(a["text"] for a in decision.record["actions"] if a["text"] != decision.record["action"])
        decision.choose(other)
    steps = list(sag_tui.steps())
    assert [step["chosen_by"] for step in steps] == ["human"] * 2
    assert (steps[-1]["action"], sag_tui.runs()[0]["status"]) == (other, "interrupted")


def test_errors_reach_the_caller():
    with pytest.raises(sag_tui.BadInputError, match="Did you mean 'episodes'"):
        sag_tui.evaluate(episode=1)
    with pytest.raises(sag_tui.BadInputError, match="test/goto"):
        list(sag_tui.step_through(task="nonsense"))
    with pytest.raises(sag_tui.BadInputError, match="at least one finite"):
        sag_tui.gate([])


def test_the_gate_alone():
    assert sag_tui.gate([-2.0, -2.0]) == {"entropy": 1, "margin": 0, "score": 2, "open": True}
    assert not sag_tui.gate([-0.1, -9.0, float("-inf")])["open"]


@pytest.mark.slow
def test_the_docs_scripts_run_beside_the_users_own_envs_and_engine_without_torch(tmp_path):
    (tmp_path / "envs").mkdir()
    for theirs in ("envs/__init__.py", "engine.py"):
        (tmp_path / theirs).write_text("OWNER = 'me'")
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", manual, flags=re.S)
    check = "import sys, envs, engine\nassert envs.OWNER == engine.OWNER == 'me' and 'torch' not in sys.modules"
    (tmp_path / "script.py").write_text("\n".join([*blocks, check]))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    assert len(sag_tui.runs()) == 3
