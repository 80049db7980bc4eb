import asyncio
import math
import re
import sqlite3
from contextlib import closing
from itertools import groupby

import pytest
from scipy.stats import entropy

import sag_tui
from engine.core.events import Driver, EpisodeEnded
from engine.run.budget import block_of

from helpers import result_of, run_with
from scripted import ScriptedModel, run_scripted

# Each task is a list of doubts, one for each step. A doubt that comes again is the same observation, and so a loop.
WORLD = """
from random import Random
from sag_tui import Advice, Observation, Task
class World:
    def tasks(self): return [Task(str(number), "walk") for number in range(50)]
    def reset(self, task):
        n, draw = int(task), Random(task)
        self.doubts, self.at = {doubts}, 0
        return self.see()
    def step(self, action):
        self.at += 1
        return self.see()
    def see(self):
        doubt = self.doubts[self.at % len(self.doubts)]
        return Observation("walk", f"Doubt {{doubt:.4f}}.", ("a", "b"), done=self.at == len(self.doubts))
    def advice(self): return Advice("a", "On.")
"""
LOOPS = "[draw.random() / 2 for _ in range(5)] + [0.5 + draw.random() / 2] * 20 * (n % 6 == 4)"


async def play(store, tmp_path, doubts, **flags):
    def rate(prompt, action):
        return 0 if action.startswith(" a") else 6 * float(re.findall(r"Doubt (\d\.\d+)", prompt)[-1]) - 6.5

    (tmp_path / "world.py").write_text(WORLD.format(doubts=doubts))
    flags |= {"env": str(tmp_path / "world.py"), "task": [str(number) for number in range(50)], "critic": "expert"}
    return await run_scripted(store, ScriptedModel(None, rate), think=False, sft_every=0, critic_budget=0.1, **flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("doubts", "flags"),
    [
        ("[draw.random() / 2 + n / 100 for _ in range(6)]", {"max_steps": 6}),
        ("[draw.random() / 2 + (n >= 33) / 2 for _ in range(6)]", {"max_steps": 6}),
        ("[0.1, 0.5, 0.9]", {}),
        (LOOPS, {}),
        (LOOPS, {"ask_when_stuck": True}),
    ],
    ids=["rising scores", "a jump", "ties", "loops", "more stuck steps than the budget"],
)
async def test_a_budget_is_kept_within_a_fifth_over_50_episodes(store, tmp_path, doubts, flags):
    steps = [step for episode in await play(store, tmp_path, doubts, **flags) for step in episode.steps]
    assert 0.08 <= sum(len(step.critiques) for step in steps) / len(steps) <= 0.12
    assert all(step.gate.open == (step.gate.score > step.gate.tau) for step in steps if not step.gate.stuck)
    assert "budget_missed" not in str(sag_tui.report(1)["warnings"])


@pytest.mark.slow
async def test_a_budget_goes_to_the_most_ambiguous_steps(store, tmp_path):
    episodes = await play(store, tmp_path, "[draw.random() for _ in range(6)]")
    steps = sorted((step for episode in episodes for step in episode.steps), key=ambiguity, reverse=True)
    asked = [rank / len(steps) for rank, step in enumerate(steps) if step.critiques]
    assert sum(rank < 0.2 for rank in asked) >= 0.9 * len(asked) > 20
    blocks = groupby(range(50), lambda number: block_of(number, store.run(1)))
    assert [len(block) for block, _ in blocks] == [1, 1, 1, 1, 2, 3, 4, 6, 9, 7, 5, 3, 2, 1, 1, 1, 1, 1]


class StopsAfterTen(Driver):
    async def notice(self, event):
        if isinstance(event, EpisodeEnded) and event.episode.number == 10:
            raise InterruptedError


@pytest.mark.slow
@pytest.mark.parametrize("paced", [True, False])
async def test_a_run_resumes_under_the_rule_that_it_began_with(store, tiny, paced):
    flags = {"episodes": 32, "max_steps": 5, "think": False, "length_norm": True, "critic": "expert", "sft_every": 0}
    flags |= {"model": tiny(), "critic_budget": 0.2, "paced_budget": paced}
    whole, _ = await run_with(store, **flags)
    with pytest.raises(InterruptedError):
        await run_with(store, StopsAfterTen(), batch=1, **flags)
    if not paced:
        with closing(sqlite3.connect(store.path)) as db, db:
            db.execute("UPDATE runs SET settings = json_remove(settings, '$.paced_budget')")
    await asyncio.to_thread(sag_tui.evaluate, resume=2, batch=4)
    episodes = [store.episode(2, number) for number in range(32)]
    assert result_of(episodes) == result_of(whole)
    steps = [step for episode in episodes for step in episode.steps]
    assert 0.15 <= sum(len(step.critiques) for step in steps) / len(steps) <= 0.25
    if not paced:
        check_earlier_rule(
            [episodes[start:stop] for start, stop in [(0, 1), (1, 2), (2, 4), (4, 8), (8, 16), (16, 32)]]
        )


def check_earlier_rule(blocks):
    """Worked out from the actions' scores alone: each block's tau must cut the earlier steps at the share owed."""
    earlier, asked, played = [], 0, 0
    for block in blocks:
        steps = [step for episode in block for step in episode.steps]
        (tau,) = {step.gate.tau for step in steps}
        if earlier:
            owed = 0.2 + (0.2 * len(earlier) - asked) / (len(earlier) / played * len(block))
            assert sum(score > tau for score in earlier) == round(min(max(owed, 0.1), 0.3) * len(earlier))
        else:
            assert tau == 2
        assert [bool(step.critiques) for step in steps] == [ambiguity(step) > tau for step in steps]
        earlier += map(ambiguity, steps)
        asked, played = asked + sum(len(step.critiques) for step in steps), played + len(block)


def ambiguity(step):
    probs = sorted((action.prob for action in step.scores), reverse=True)
    return entropy(probs, base=len(probs)) + (probs[0] < probs[1] * math.e)
