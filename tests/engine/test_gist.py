"""What the critic is told of the demonstrations, which it does not see."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
import safetensors.torch

import sag_tui
from engine.config.options import build_settings
from engine.core.adapter_metadata import METADATA_KEY, describe, recorded_settings
from engine.core.events import AskCritic, Driver, Scored
from engine.core.records import Adapter

from helpers import run_with

HOUSE = {"env": "alfworld", "split": "starter", "task_type": "pick_heat_then_place_in_recep", "episodes": 1}
ASKING = HOUSE | {"gate": "always", "max_steps": 1, "think": False, "rationale_tokens": 2, "sft_every": 0, "demos": 1}
STEPS = "take it; go to the microwave; heat the object; go to the receptacle that the task names"


class Hinting(Driver):
    async def steer_action(self, step):
        return await super().steer_action(step) if len(step.critiques) > 1 else AskCritic("try the fridge")


class StopsInTheSecondStep(Driver):
    async def notice(self, event):
        if isinstance(event, Scored) and event.step.number:
            raise InterruptedError


@pytest.mark.slow
async def test_the_critic_alone_is_told_the_steps_until_a_person_hints(store, tiny, alfworld_installed):
    (episode,), _ = await run_with(store, Hinting(), model=tiny(), **ASKING)
    (step,) = episode.steps
    assert [STEPS in critique.prompt.fragments[-2].text for critique in step.critiques] == [True, False]
    assert STEPS not in step.prompt.text


@pytest.mark.slow
async def test_with_no_demonstrations_there_is_no_gist(store, tiny, alfworld_installed):
    (episode,), _ = await run_with(store, model=tiny(), **ASKING | {"demos": 0})
    assert "these steps" not in episode.steps[0].critique.prompt.text


@pytest.mark.slow
async def test_a_run_from_before_the_gist_resumes_without_it(store, tiny, alfworld_installed):
    with pytest.raises(InterruptedError):
        await run_with(store, StopsInTheSecondStep(), model=tiny(), **ASKING | {"max_steps": 2})
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE runs SET settings = json_remove(settings, '$.critic_gist')")
    await asyncio.to_thread(sag_tui.evaluate, resume=1)
    assert [STEPS in step.critique.prompt.text for step in store.episode(1, 0).steps] == [True, False]


def test_a_critics_adapter_keeps_the_prompt_that_it_was_taught_on():
    today, bare = (json.loads(describe(build_settings({"demos": n}), "critic")[METADATA_KEY]) for n in (2, 0))
    earlier = {name: value for name, value in today.items() if name != "critic_gist"}
    weights = [safetensors.torch.save({}, {METADATA_KEY: json.dumps(one)}) for one in (today, bare, earlier)]
    assert [recorded_settings(Adapter("{}", one))["critic_gist"] for one in weights] == [True, False, False]
