"""What a figure counts, and what a run says of a gate that does not choose."""

import asyncio
import re
from dataclasses import replace

import pytest

import sag_tui
from engine.core.events import EpisodeEnded
from sag_tui.cli.progress import ProgressDriver

from commands import objects, sag
from made_up import add_run, lost, step, won
from scripted import GUESS

CUT = "interrupted", [step()]
BREAKS = """
from sag_tui import Observation, Task
class World:
    def tasks(self): return [Task(str(number), "walk") for number in range(2)]
    def reset(self, task):
        self.task, self.steps = task, 0
        return Observation("walk", "A room.", ("go",))
    def step(self, action):
        self.steps += 1
        assert (self.task, self.steps) != ("1", 2)
        return Observation("walk", "On.", ("go",), reward=self.steps / 2, success=self.steps == 2)
"""


@pytest.mark.parametrize(
    ("episodes", "never_began", "figures"),
    [
        ([won(), lost(), CUT, won(), won()], None, (1, 2)),
        ([won(), (None, [step()]), won()], None, (1, 1)),
        ([lost(), lost(), won(), won()], 1, (0, 1)),
        ([won(), ("error", [step()]), won(), CUT, won()], None, (2, 3)),
        ([("interrupted", [step(steered=True)]), won(), lost()], None, (1, 2)),
    ],
    ids=["stopped", "in play", "still resetting", "after an error", "left by a person"],
)
def test_figures_stop_at_the_first_unfinished_episode(store, episodes, never_began, figures):
    run = store.run(add_run(store, episodes, status="interrupted"))
    if never_began:
        store.forget_episodes(run, [never_began])
    for summary in (*sag_tui.runs(), *sag_tui.report(1)["runs"]):
        assert (summary["successes"], summary["episodes"]) == figures
    assert "{}/{}".format(*figures) in sag("runs").stdout
    counted = [episode["success"] for episode in sag_tui.episodes(1) if episode["counted"]]
    assert (sum(counted), len(counted)) == figures


def test_the_progress_line_counts_episodes_in_their_order_however_they_end(store, capsys):
    played = add_run(store, [lost(), won(), lost(), won()])
    resumed = store.run(add_run(store, [CUT, won(), CUT, CUT], status="interrupted"))
    driver, shown = ProgressDriver(store, resumed), []
    for number in (3, 0, 2):
        asyncio.run(driver.notice(EpisodeEnded(store.episode(played, number))))
        shown.append(re.findall(r"(\d)/4 · (\d+)% success", capsys.readouterr().err))
    assert shown == [[], [("1", "0"), ("2", "50")], [("3", "33"), ("4", "50")]]


def test_an_error_forfeits_the_reward_that_came_before_it(tmp_path):
    (tmp_path / "world.py").write_text(BREAKS)
    (run,) = objects(sag(f"eval --json --method random --task 0,1 --env {tmp_path}/world.py"))
    assert (run["errors"], run["score"], run["by_task_type"]["walk"]["score"]) == (1, 50, 50)
    assert [episode["reward"] for episode in sag_tui.episodes()] == [1, 0]


SURE, ASKED, FORCED = step(entropy=0.004), step(entropy=0.9, critic="up"), step(entropy=0.0, margin=float("inf"))
for made_up in (SURE, FORCED):
    made_up["gate"] = made_up["proposed_gate"] = replace(made_up["gate"], cooling=False)


@pytest.mark.parametrize(
    ("steps", "flags", "said"),
    [
        ([SURE] * 7, {}, r"never opened.*0\.004\. Try --no-think or a lower --tau or a larger --delta or --critic-b"),
        ([SURE] * 7, {"always_think": True}, "never opened.*leave out --always-think"),
        ([SURE] * 7, {"gate": "margin", "think": False}, r"never opened.*Try a larger --delta\.$"),
        ([SURE] * 7, {"gate": "entropy", "critic_budget": 0.5}, r"never opened.*Try --no-think\.$"),
        ([ASKED] * 7 + [FORCED], {"always_think": True}, "opened at all 21 choices.*Try a higher --tau"),
        ([SURE] * 6 + [ASKED], {}, None),
        ([SURE] + [FORCED] * 9, {}, None),
        ([SURE] * 7, {"gate": "never"}, None),
        ([ASKED] * 7, {"gate": "always"}, None),
    ],
)
def test_a_gate_that_never_opens_or_always_does_is_reported_with_its_remedy(store, steps, flags, said):
    add_run(store, [won(*steps)] * 3, **flags)
    warnings = [one["message"] for one in sag_tui.report(1)["warnings"] if one["kind"].startswith("gate_")]
    assert [bool(re.search(said, warning)) for warning in warnings] == [True] * bool(said)


@pytest.mark.slow
def test_eval_says_so_after_its_first_episodes(tiny):
    line = f"eval --env {GUESS} --no-think --device cpu --sft-every 0 --critic expert --tau 2 --max-steps 10 --model"
    said = sag(line, tiny()).stderr
    assert said.count("So far the gate never opened") == 1
    assert said.index("So far") < said.index("9/9") < said.index("Run 1: the gate never opened")
