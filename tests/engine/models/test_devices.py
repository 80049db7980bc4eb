import pytest
import torch

from engine.models.local.devices import resolve_device
from engine.models.local.linear import PackedProduct, pack_linear_layers
from envs.errors import BadInputError

from helpers import ALWAYS_RIGHT, run_with


@pytest.mark.slow
@pytest.mark.parametrize("has_bfloat16", [False, True])
async def test_a_quantised_model_acts_and_trains(store, tiny, bitsandbytes, monkeypatch, has_bfloat16):
    monkeypatch.setattr(bitsandbytes.nn.modules, "has_avx512bf16", lambda: has_bfloat16)
    flags = ALWAYS_RIGHT | {"episodes": 2, "sft_every": 1, "sft_steps": 3, "sft_pairs": 99, "learning_rate": 0.01}
    (first, second), agent = await run_with(store, model=tiny(), quantize="4bit", lora_dropout=0, **flags)
    assert any(isinstance(layer, bitsandbytes.nn.Linear4bit) for layer in agent.actor.network.module.modules())
    assert (agent.actor.slow_because, second.adapter_version) == (None, 1)
    taken = [
        value for step in first.steps for one in step.scores if one.text == step.action for value in one.token_logprobs
    ]
    losses = store.updates(first.run)[0].losses
    assert losses[-1] < losses[0] == pytest.approx(-sum(taken) / len(taken), abs=0.02)


@pytest.mark.parametrize("device", ["cuda:99", "cpu,cuda:99", "tpu", "cpu,"])
def test_a_device_that_is_not_here_is_refused(device):
    with pytest.raises(BadInputError, match="Choose from"):
        resolve_device(device)


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="weights are packed on x86 only")
@pytest.mark.parametrize("rows", [1, 8, 500])
def test_packed_weights_give_the_same_products(rows):
    layers = torch.nn.Sequential(torch.nn.Linear(256, 300)).requires_grad_(False)
    inputs = torch.randn(1, rows, 256, requires_grad=True)

    def product_and_gradient():
        product = layers(inputs)
        return product, *torch.autograd.grad(product.sin().sum(), inputs)

    expected = product_and_gradient()
    pack_linear_layers(layers)
    assert isinstance(layers[0].forward, PackedProduct)
    torch.testing.assert_close(product_and_gradient(), expected)
    with torch.inference_mode():
        torch.testing.assert_close(layers(inputs), expected[0])
