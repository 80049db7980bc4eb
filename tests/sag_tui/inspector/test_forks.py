from dataclasses import replace

import pytest

from engine.analysis.export import step_records
from engine.core.records import Origin
from envs.babyai.environment import BabyAI

from helpers import ALWAYS_RIGHT, run_with
from inspecting import inspecting, live

pytestmark = pytest.mark.slow


def replaying(app):
    app.browse("last")


async def test_a_stored_step_forks_under_the_adapter_of_its_moment(store, tiny):
    flags = ALWAYS_RIGHT | {"task_type": "unlock", "episodes": 3, "sft_every": 1, "sft_steps": 1, "learning_rate": 0.01}
    (_, source, _), _ = await run_with(store, model=tiny(), **flags)
    before = list(step_records(store, 1, with_prompts=True))
    at = next(step.number for step in source.steps[1:] if step.action != step.actor_action)
    async with inspecting(replaying) as person:
        await person.press("down", "enter", *["right"] * at, "f")
        await person.sees("fork of run 1", "adapter 1")
        await person.press("x", "r", "v")
        await person.sees("Original: ✓ Success", "Fork: ", f"forks from run 1 at step {at}")

    fork = store.episode(2, 1)
    assert store.run(2).origin == Origin(1, 1, at)
    assert fork.steps[:at] == source.steps[:at]
    assert fork.steps[at].prompt == source.steps[at].prompt
    for again, then in zip(fork.steps[at].scores, source.steps[at].scores, strict=True):
        assert abs(again.logprob - then.logprob) < 1e-3
    assert (fork.steps[at].gate.forced, fork.steps[at].action) == (False, source.steps[at].actor_action)
    assert (store.episodes(2)[0].steered, store.updates(2)) == (True, [])
    assert list(step_records(store, 1, with_prompts=True)) == before


async def test_a_live_episode_forks_twice_and_then_goes_on_as_if_it_had_not(store, tiny):
    flags = {"model": tiny(), "gate": "never", "task": "test/unlock/1", "max_steps": 4}
    async with inspecting(live(**flags)) as person:
        await person.press("space", "space", "left", "f", "a", "down", "enter", "home", "f", "space")
        await person.press(*["escape", "down", "enter"] * 2, "r")
    (unforked,), _ = await run_with(store, **flags)
    original, fork = store.episode(1, 0), store.episode(2, 0)
    assert [step.action for step in original.steps] == [step.action for step in unforked.steps]
    assert (fork.steps[1].chosen_by, store.run(3).origin) == ("human", Origin(2, 0, 0))
    assert fork.steps[1].action != original.steps[1].action


async def test_a_world_that_has_changed_cannot_be_forked(store, monkeypatch):
    await run_with(store, method="expert", task="test/unlock/1")
    step = BabyAI.step
    monkeypatch.setattr(BabyAI, "step", lambda *arguments: replace(step(*arguments), text="Fog."))
    async with inspecting(replaying) as person:
        await person.press("enter", "right", "right", "f")
        await person.sees("no longer reproduces step 1")
    assert len(store.runs()) == 1
