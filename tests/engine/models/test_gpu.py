"""These need a CUDA device, and no benchmark's package. SAG_TEST_DEVICE=cpu rehearses them without one."""

import os
import subprocess
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM

from benchmarks.support.random_model import TINY, write_model
from engine.training import trainer

from helpers import full_pass_logprob, reference_model, result_of, run_with, worst_error

DEVICE = os.environ.get("SAG_TEST_DEVICE", "cuda")
absent = DEVICE.startswith("cuda") and not torch.cuda.is_available()
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(absent, reason="needs a CUDA device")]

# Wide enough for the blocks of 4-bit weights, and deep enough to split between two cards.
SHAPE = TINY | {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 8, "initializer_range": 0.05}
CORRIDOR = {"env": "benchmarks.support.corridor:Corridor", "split": "3", "dtype": "float32", "gate": "always"}
TRAINING = CORRIDOR | {"critic": "expert", "episodes": 2, "sft_every": 1, "sft_steps": 5, "learning_rate": 1e-3}


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "actor", SHAPE)


def assert_learned(store):
    losses = store.updates(store.run("last").id)[0].losses
    assert losses[-1] < losses[0]


def test_the_7b_shape_scores_as_a_plain_pass_does_and_trains_within_24_gb(request):
    if DEVICE == "cpu" or torch.cuda.mem_get_info()[0] < 24e9:
        pytest.skip("needs 24 GB of free memory on the card")
    # A process of its own, so that the peak is its own. It fails if the scores differ.
    command = [sys.executable, "-m", "benchmarks.gpu", "--repeats", "1"]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (peak,) = [line for line in done.stdout.splitlines() if line.startswith("peak memory, allocated")]
    assert peak.endswith(": met"), peak


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 0.1), ("bfloat16", 0.5)])
async def test_scoring_and_checkpointed_training(store, tmp_path, monkeypatch, architecture, dtype, tolerance):
    monkeypatch.setattr(trainer, "_activation_budget", lambda device: 0)
    model = write_model(
        tmp_path / "model", SHAPE | {"model_type": architecture, "head_dim": 64, "num_hidden_layers": 2}
    )
    (first, second), agent = await run_with(store, model=model, **TRAINING | {"device": DEVICE, "dtype": dtype})
    assert (agent.actor.slow_because, second.adapter_version) == (None, 1)
    assert worst_error(reference_model(model), first.steps) < tolerance
    assert_learned(store)


async def test_drafts_and_batches_change_nothing(store, model):
    flags = CORRIDOR | {"model": model, "device": DEVICE, "episodes": 3, "max_steps": 2, "thought_tokens": 12}
    plain, _ = await run_with(store, speculate=False, batch=1, **flags)
    quick, _ = await run_with(store, batch=3, **flags)
    assert result_of(quick) == result_of(plain)


async def test_a_4bit_model_scores_as_transformers_does_and_trains(store, model):
    bitsandbytes = pytest.importorskip("bitsandbytes")
    (first, second), agent = await run_with(store, model=model, device=DEVICE, quantize="4bit", **TRAINING)
    ours = agent.actor.network.module
    assert any(isinstance(parameter, bitsandbytes.nn.Params4bit) for parameter in ours.parameters())

    plain = AutoModelForCausalLM.from_pretrained(
        model,
        dtype=torch.float32,
        device_map=DEVICE,
        use_kernels=False,
        quantization_config=ours.config.quantization_config,
    )
    assert worst_error(lambda input_ids, **named: plain(input_ids.to(plain.device), **named), first.steps) < 0.05
    assert second.adapter_version == 1
    assert_learned(store)


async def test_a_second_model_criticises_from_the_cpu(store, model, tmp_path):
    critic = write_model(tmp_path / "critic", TINY)
    flags = CORRIDOR | {"max_steps": 2, "device": DEVICE, "critic": critic, "critic_device": "cpu"}
    (episode,), agent = await run_with(store, model=model, **flags)
    assert [role.network.module.device.type for role in (agent.actor, agent.critic)] == [
        DEVICE.partition(":")[0],
        "cpu",
    ]
    assert worst_error(reference_model(model), episode.steps) < 1e-3

    plain = reference_model(critic)
    for step in episode.steps:
        scores = {
            action: full_pass_logprob(plain, step.critique.prompt.tokens, agent.critic.chat.action(action).tokens)
            for action in step.observation.actions
        }
        assert scores[step.critique.action] == pytest.approx(max(scores.values()), abs=1e-3)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
async def test_a_model_that_spans_two_cards_scores_and_trains(store, model):
    (first, second), agent = await run_with(store, model=model, device="cuda:0,cuda:1", **TRAINING)
    assert {str(parameter.device) for parameter in agent.actor.network.module.parameters()} == {"cuda:0", "cuda:1"}
    assert worst_error(reference_model(model), first.steps) < 1e-3
    assert second.adapter_version == 1
    assert_learned(store)
