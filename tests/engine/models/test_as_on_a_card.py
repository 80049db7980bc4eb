"""What differs on a GPU, imitated on a CPU. The meta device stands in for the card: it holds shapes and no values."""

import asyncio
import shutil
import weakref
from contextlib import contextmanager
from importlib import metadata
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForCausalLM
from transformers.integrations import hub_kernels

import sag_tui
from engine.agent.agent import load_agent
from engine.config.options import build_settings
from engine.core.prompt import Fragment, Prompt
from engine.core.segments import Pack, Segment
from engine.core.settings import PAPER_MODEL
from engine.models.local import attention, fast, loading
from engine.models.local.fast import FastBackend
from engine.models.local.logits import read
from engine.models.local.network import Network
from engine.models.requests import Branch, CacheSlot, Request, Sampling
from engine.training import trainer
from envs.errors import RunError

from commands import objects, sag
from helpers import ALWAYS_RIGHT, run_with

aten = torch.ops.aten
# CUDA lets these take a host tensor, as the source of a copy or as an index.
MAY_MIX = (aten.copy_, aten._to_copy, aten.to, aten.index, aten.index_put, aten.index_put_)


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), named=None):
        tensors = [leaf for leaf in tree_leaves((arguments, named)) if isinstance(leaf, torch.Tensor)]
        if operator.overloadpacket not in MAY_MIX and len({tensor.device for tensor in tensors if tensor.dim()}) > 1:
            raise RuntimeError(f"{operator} got tensors on two devices")
        if operator.overloadpacket in (aten._local_scalar_dense, aten.item) and tensors[0].is_meta:
            return 0.0
        return operator(*arguments, **named or {})


@contextmanager
def on_a_card():
    tolist = torch.Tensor.tolist
    with pytest.MonkeyPatch.context() as patch, OneDevice():
        patch.setattr(
            torch.Tensor, "tolist", lambda one: tolist(torch.zeros_like(one, device="cpu") if one.is_meta else one)
        )
        yield


def score_generate_and_train(folder, monkeypatch):
    module = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16, use_kernels=False).to("meta")
    module.set_attn_implementation(attention.TREE_ATTENTION)
    network, slot = Network(module), CacheSlot()
    backend, start = FastBackend(network), tuple(range(5, 300))

    def ask(tokens, slot, *branches):
        return Request(Prompt((Fragment("", start[:9]), Fragment("", tokens[9:]))), slot, "actor", branches)

    with on_a_card():
        scoring = Branch((), [(20, 23), (24, 25, 26)])
        backend.answer([ask(start, slot, scoring), ask(start[:40], CacheSlot(), Branch())])
        backend.answer([ask((*start, 24, 25, 26), slot, Branch(), Branch((3,), sampling=Sampling(1, 1.0, 0.9)))])
        backend.answer([ask(start[:end], CacheSlot(), Branch(), Branch((3,))) for end in (30, 35, 40)])
    teacher = trainer.Trainer(SimpleNamespace(network=network, backend=backend), build_settings({}), None, 0)
    pack = Pack.of([Segment(start[:60], (58, 59), 1), Segment((*start[:40], 1, 2, 3), (41, 42), 1)])
    for budget in (0, 1e12):
        monkeypatch.setattr(trainer, "_activation_budget", lambda device, budget=budget: budget)
        with on_a_card():
            teacher.accumulate(pack, [pack])
            gradients = [weight.grad for weight in network.adapter_parameters().values()]
            teacher.step(1e-3)
            backend.answer([ask(start, slot, scoring)])
    return gradients


@pytest.mark.slow
@pytest.mark.parametrize("family", ["mistral-sliding", "qwen2", "gemma3", "gpt2"])
def test_no_tensor_is_made_on_the_wrong_device(tiny, family, monkeypatch):
    assert {gradient.device.type for gradient in score_generate_and_train(tiny(family), monkeypatch)} == {"meta"}


@pytest.mark.parametrize("maker", ["arange", "tensor"])
def test_a_planted_host_tensor_is_caught(tiny, monkeypatch, maker):
    real = getattr(torch, maker)
    monkeypatch.setattr(torch, maker, lambda *given, device=None, **named: real(*given, **named))
    with pytest.raises(RuntimeError, match="two devices"):
        score_generate_and_train(tiny("qwen2"), monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama", "gpt2", "bloom"])
async def test_a_checkpointed_layer_never_meets_cudnn(store, tiny, family, monkeypatch):
    torch.backends.cuda.enable_cudnn_sdp(True)
    monkeypatch.setattr(trainer, "_activation_budget", lambda device: 0)
    (episode,), agent = await run_with(store, model=tiny(family), **ALWAYS_RIGHT)
    model, allowed = agent.actor, []
    teacher = trainer.Trainer(model, agent.settings, None, 0)

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), named=None):
            allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
            return operator(*arguments, **named or {})

    with Watch():
        teacher.accumulate(pack := Pack.of([Segment(episode.steps[0].prompt.tokens, (30, 31), 1)]), [pack])
    assert set(allowed) == {False}


def test_no_kernel_is_fetched_from_the_hub(tiny, monkeypatch):
    monkeypatch.setattr(hub_kernels, "get_device_type", lambda *given, **named: "cuda")
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *given, **named: pytest.fail("kernelized"))
    assert not loading.LocalModel(tiny(), "cpu", "float32").network.module.use_kernels


@pytest.fixture
def card(monkeypatch, tiny):
    """A 24 GB card whose driver counts 15 GB as used from when a model loads until torch gives it back."""
    card = SimpleNamespace(capability=(9, 0), reserved=0, alive=weakref.WeakSet(), loaded=[])
    monkeypatch.setattr(loading, "resolve_device", lambda wanted: "cuda")
    monkeypatch.setattr("shutil.which", lambda program: f"/usr/bin/{program}")
    check = loading.check_model
    monkeypatch.setattr(loading, "check_model", lambda name: check(tiny()))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: card.capability)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (24e9 - card.reserved, 24e9))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: setattr(card, "reserved", 15e9 * len(card.alive)))
    load = loading.LocalModel.__init__

    def load_a_stand_in(model, name, *placement):
        load(model, tiny(), "cpu", "float32")
        card.alive.add(model.network.module)
        card.loaded.append(name)
        card.reserved += 15e9

    monkeypatch.setattr(loading.LocalModel, "__init__", load_a_stand_in)
    return card


@pytest.mark.slow
def test_a_second_run_in_one_process_gets_the_same_default_model(card):
    for _ in range(2):
        sag_tui.evaluate(episodes=1, max_steps=1, demos=0, think=False, gate="never")
    assert card.loaded == [PAPER_MODEL] * 2


@pytest.mark.slow
def test_a_default_model_that_is_still_loaded_is_used_again(card):
    loaded = {}
    assert [load_agent(build_settings({}), loaded=loaded).settings.model for _ in range(2)] == [PAPER_MODEL] * 2
    assert card.loaded == [PAPER_MODEL]


@pytest.mark.slow
@pytest.mark.parametrize(("capability", "dtype"), [((7, 0), "float16"), ((7, 5), "float16"), ((8, 0), "bfloat16")])
def test_bfloat16_is_for_cards_that_have_it(card, capability, dtype):
    card.capability = capability
    assert loading.resolve_choices(build_settings({})).dtype == dtype


def test_a_checkout_that_is_not_installed_runs(store, monkeypatch):
    installed = metadata.Distribution.from_name
    monkeypatch.setattr(metadata.Distribution, "from_name", lambda name: installed(name.replace("sag", "absent")))
    asyncio.run(run_with(store, method="expert"))
    assert sag("--version").stdout.split() == ["sag-tui", store.run(1).provenance["packages"]["sag-tui"]]


def skew(monkeypatch, change):
    monkeypatch.setattr(fast, "read", lambda logits, *given: read(change(logits), *given))


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "factor"), [("float32", 1.01), ("bfloat16", 1.5)])
def test_the_check_at_load_time_catches_wrong_scores_and_says_so(tiny, monkeypatch, dtype, factor):
    assert loading.LocalModel(tiny(), "cpu", dtype).slow_because is None
    skew(monkeypatch, lambda logits: logits * factor)
    assert "are off by" in loading.LocalModel(tiny(), "cpu", dtype).slow_because
    skew(monkeypatch, lambda logits: logits[99])
    assert "IndexError" in loading.LocalModel(tiny(), "cpu", dtype).slow_because


@pytest.mark.parametrize("family", ["llama", "gpt2", "bloom"])
def test_logits_are_not_rounded_to_16_bits(tiny, family):
    model, tokens = loading.LocalModel(tiny(family), "cpu", "bfloat16"), tuple(range(10, 30))
    request = Request(Prompt((Fragment("", tokens),)), CacheSlot(), None, [Branch((), [(at,) for at in range(300)])])
    logprobs = torch.tensor(model.backend.answer([request])[0].predictions[0].logprobs).flatten()
    # 300 logits of this size share some 200 values in bfloat16.
    assert len(logprobs.unique()) == 300


def test_a_model_whose_scores_overflow_is_refused(tiny, tmp_path):
    module = AutoModelForCausalLM.from_pretrained(tiny())
    module.model.norm.weight.data *= 1e6
    module.save_pretrained(folder := shutil.copytree(tiny(), tmp_path / "model"))
    with pytest.raises(RunError, match="--dtype float32"):
        loading.LocalModel(str(folder), "cpu", "float16")


def checks(line, *more, status=0):
    return {check["name"]: check["ok"] for check in objects(sag(line, *more, status=status))[0]["checks"]}


@pytest.mark.slow
@pytest.mark.parametrize("how", ["--dtype float32", "--dtype bfloat16", "--dtype float16", "--quantize 8bit"])
def test_the_self_test_passes_with_no_model(how):
    found = checks(f"doctor --self-test --json --device cpu {how}")
    assert [found[name] for name in ("scoring", "generation", "training")] == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "bloom"])
def test_the_self_test_takes_other_architectures(tiny, family):
    assert all(checks("doctor --self-test --json --device cpu --model", tiny(family)).values())


@pytest.mark.slow
def test_the_self_test_fails_on_a_fault_that_short_texts_hide(monkeypatch):
    monkeypatch.setattr("engine.models.local.cpu.decoder.has_kernels", lambda: False)
    hidden = attention.PackedSequence.hidden
    monkeypatch.setattr(
        attention.PackedSequence,
        "hidden",
        lambda one, start, end, window: None if end > 99 else hidden(one, start, end, window),
    )
    found = checks("doctor --self-test --json --device cpu", status=1)
    assert [found[name] for name in ("scoring", "generation", "training")] == [False] * 3
