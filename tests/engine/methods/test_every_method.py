"""What holds for every method that runs a model."""

from contextlib import closing
from dataclasses import replace

import pytest

from engine.agent.agent import check_agent
from engine.analysis.export import step_records
from engine.analysis.metrics import summarise
from engine.config.environment import choose_tasks, open_environment
from engine.config.options import build_settings
from engine.core.events import Acted, Driver
from engine.core.method_table import METHODS
from engine.run.runner import Runner
from envs.errors import BadInputError, RunHaltedError

from helpers import result_of, run_with

SMALL = {"episodes": 2, "max_steps": 2, "task_type": "unlock"}
OWN = {"lac": {"samples": 2, "rollout_steps": 2}, "cer": {"samples": 3}, "reflexion": {"attempts": 2}}


class Halting(Driver):
    def __init__(self, steps):
        self.left = steps

    async def notice(self, event):
        self.left -= isinstance(event, Acted)
        if self.left == 0:
            raise RunHaltedError


def deliberations(episodes):
    notes = [note for episode in episodes for step in episode.steps for note in step.deliberation]
    return [(note.kind, note.text, note.action) for note in notes], [v for note in notes for v in note.values.values()]


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name, one in METHODS.items() if one.uses_model and not one.has_critic])
async def test_it_gives_the_same_result_batched_and_resumed(store, tiny, method):
    flags = SMALL | OWN.get(method, {}) | {"method": method, "model": tiny()}
    if "experience" in METHODS[method].options:
        await run_with(store, method="expert", split="train", task_type="goto", episodes=2)
        flags |= {"experience": 1, "embedder": tiny()}
    alone, agent = await run_with(store, batch=1, **flags)
    assert agent.critic is None
    assert summarise(store, store.run("last"))["critic"] is None
    exported = [step["deliberation"] for step in step_records(store, alone[0].run)]
    assert [note["text"] for notes in exported for note in notes] == [text for _, text, _ in deliberations(alone)[0]]

    with pytest.raises(RunHaltedError):
        await run_with(store, Halting(3), batch=2, **flags)
    run = store.run("last")
    assert all(episode.steps for episode in store.episodes(run.id))
    with closing(open_environment(run.settings)) as world:
        resumed = replace(agent, settings=run.settings)
        await Runner(resumed, world, choose_tasks(run.settings, world), store, run).play_all(Driver())
    together = [store.episode(run.id, number) for number in (0, 1)]
    assert result_of(together) == result_of(alone)
    (notes, values), (notes_alone, values_alone) = deliberations(together), deliberations(alone)
    assert (notes, values) == (notes_alone, pytest.approx(values_alone, abs=1e-3))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"method": "lac", "model": "api:big", "scores": "labels"}, "which needs exact scores"),
        ({"method": "react", "model": "api:big", "sft_every": 2}, "Online SFT needs local weights"),
        ({"method": "react", "model": "api:"}, "needs the server's name"),
        ({"method": "react", "rounds": 3}, "--rounds is for debate"),
        ({"method": "lac", "think": False}, "needs thoughts"),
        ({"method": "retrospex"}, "name it with --experience"),
    ],
)
def test_settings_that_do_not_fit_the_method_are_refused(flags, message):
    with pytest.raises(BadInputError, match=message):
        check_agent(build_settings(flags))
