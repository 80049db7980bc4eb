"""A batch must be the same experiment as one episode at a time."""

import pytest
import safetensors.torch
import torch

from engine.agent.agent import load_agent
from engine.config.options import build_settings
from engine.core.events import Driver, EpisodeEnded, EpisodeStarted
from engine.models.local.attention import Layout
from engine.models.local.fast import FastBackend
from envs.errors import RunError

from helpers import result_of, run_with

pytestmark = pytest.mark.slow

LEARNING = {"task_type": "goto", "max_steps": 8, "critic": "expert:0.8", "tau": 0.02, "learning_rate": 0.01}


class Crowd(Driver):
    now = most = 0

    async def notice(self, event):
        self.now += isinstance(event, EpisodeStarted) - isinstance(event, EpisodeEnded)
        self.most = max(self.most, self.now)


@pytest.mark.parametrize("more", [{}, {"critic_budget": 0.7}], ids=["fixed tau", "critic budget"])
async def test_a_batch_gives_the_same_result_with_online_training(store, tiny, more):
    flags = LEARNING | more | {"model": tiny(), "episodes": 20, "sft_every": 3, "sft_steps": 2}
    alone, _ = await run_with(store, batch=1, **flags)
    together, _ = await run_with(store, crowd := Crowd(), batch=8, **flags)
    assert crowd.most == 3
    assert {episode.ending for episode in alone} == {"success", "step_limit"}
    assert alone[-1].adapter_version >= 2
    assert result_of(together) == result_of(alone)
    first, second = (safetensors.torch.load(store.last_adapter(run).weights) for run in (1, 2))
    torch.testing.assert_close(first, second, atol=1e-4, rtol=0)


async def test_a_batch_refills_shares_passes_and_computes_its_prompt_once(store, tiny, monkeypatch):
    sizes, answer = [], FastBackend.answer
    monkeypatch.setattr(FastBackend, "answer", lambda self, asked: sizes.append(len(asked)) or answer(self, asked))
    flags = {"model": tiny(), "episodes": 6, "task_type": "unlock", "max_steps": 3, "demos": 1, "gate": "always"}
    flags["speculate"] = False
    together, _ = await run_with(store, crowd := Crowd(), batch=4, **flags)
    assert crowd.most == 4
    assert max(sizes) > 1
    alone, _ = await run_with(store, batch=1, **flags)
    assert result_of(together) == result_of(alone)
    computed = [sum(episode.computed_tokens for episode in store.episodes(run)) for run in (1, 2)]
    assert computed[0] == computed[1]


async def test_running_out_of_memory_shrinks_the_batch_and_changes_nothing(store, tiny, monkeypatch):
    flags = {"model": tiny(), "episodes": 10, "max_steps": 3, "gate": "never", "critic": "expert"}
    roomy, _ = await run_with(store, batch=1, **flags)
    read, most_spans = FastBackend._run, 1

    def cramped(self, requests, sequences, *rest):
        if len(sequences) > most_spans and len(sequences[0].context) > 20:
            # A real one comes once the pass has written to the caches.
            self._players[rest[-1]](Layout(sequences), [0])
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return read(self, requests, sequences, *rest)

    monkeypatch.setattr(FastBackend, "_run", cramped)
    shrunk, agent = await run_with(store, batch=8, **flags)
    assert agent.max_episodes() == 1
    assert result_of(shrunk) == result_of(roomy)

    most_spans = 0
    with pytest.raises(RunError, match="ran out of memory"):
        await run_with(store, batch=8, **flags)
    assert not any(episode.complete for episode in store.episodes(3))


def test_the_batch_is_chosen_unless_episodes_depend_on_one_another(tiny):
    def agent(**flags):
        return load_agent(build_settings({"model": tiny(), "device": "cpu"} | flags))

    assert (agent().batch(), agent(batch=3).batch(), agent(method="expert").batch()) == (8, 3, 1)
    dependent = agent(batch=8, recent_demos=1)
    assert dependent.batch() == 1
    assert "--recent-demos" in dependent.batch_warnings[0]
