"""Agreement with states and episodes recorded from the original BabyAI-Text."""

import json
import re

import numpy as np
import pytest

from envs.babyai.scenario import Scenario, Thing
from envs.babyai.sentences import describe
from envs.babyai.view import read_cell


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def scenario_of(episode):
    cells = {(x, y): read_cell(codes) for x, column in enumerate(episode["grid"]) for y, codes in enumerate(column)}
    things = {at: Thing(cell.colour, cell.kind) for at, cell in cells.items() if cell.kind not in ("empty", "wall")}
    targets = [Thing(*words) for words in re.findall(r"(\w+) (key|ball|box|door)", episode["mission"])]
    if episode["task"] == "goto_after_pickup":
        targets.reverse()
    rooms = episode["width"] // 7
    return Scenario(episode["task"], tuple(targets), rooms, things, tuple(episode["agent_pos"]), episode["agent_dir"])


def text_of(sentences):
    return ", ".join(sentences) or "You see nothing nearby"


@pytest.mark.parametrize("as_given", [list, lambda view: np.array(view, dtype=np.uint8)], ids=["lists", "array"])
def test_all_descriptions_match(shared, as_given):
    states = records(shared / "babyai/babyai_descriptions.jsonl")
    assert len(states) == 300
    for state in states:
        assert describe(as_given(state["view"])) == state["descriptions"]


def test_all_episodes_match(shared, env):
    episodes = records(shared / "babyai/babyai_episodes.jsonl")
    assert len(episodes) == 300
    for episode in episodes:
        seen = env.start(scenario_of(episode))
        assert (seen.goal, seen.text) == (episode["mission"], text_of(episode["first_descriptions"])), episode["id"]
        for action in episode["actions"]:
            assert (seen.done, seen.reward) == (False, 0), episode["id"]
            seen = env.step(action)
        assert (seen.done, seen.success, seen.reward) == (True, episode["success"], episode["reward"]), episode["id"]
        assert seen.text == text_of(episode["last_descriptions"]), episode["id"]
