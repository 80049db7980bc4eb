"""The lean decoder, on the CPU's kernels and in torch's operators, against the model as transformers runs it."""

import shutil
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model

from engine.config.options import build_settings
from engine.core.prompt import Fragment, Prompt
from engine.core.segments import Pack, Segment
from engine.models.local.cpu.decoder import KernelDecoder
from engine.models.local.cpu.launching import has_kernels
from engine.models.local.cpu.products import Panels
from engine.models.local.decoder import Decoder
from engine.models.local.loading import LocalModel, resolve_choices
from engine.models.requests import Branch, CacheSlot, Request
from engine.store.adapters import read_folder
from envs.errors import BadInputError

from helpers import full_pass_logprob, reference_model, result_of, run_with

pytestmark = pytest.mark.skipif(not has_kernels(), reason="the kernels need Linux and AVX2")
FAMILIES = ["llama", "qwen2-mixed", "mistral-sliding", "qwen3", "smollm3", "gemma3"]
ACTIONS = [(20, 21, 22), (20, 21, 23, 24), (20, 25), (26, 27, 28), (29,)]
# Longer than a part of a pass, and than the first recording's room for keys.
LONG = tuple(torch.randint(7, 150, (1100,), generator=torch.Generator().manual_seed(0)).tolist())


@pytest.fixture(scope="module")
def tuned(tiny, tmp_path_factory):
    """Gives a family's folder and an adapter's. No norm or bias is as it was initialised, and all is bfloat16."""

    @cache
    def build(family):
        folder = shutil.copytree(tiny(family), tmp_path_factory.mktemp(family) / "model")
        module = reference_model(folder)
        torch.manual_seed(1)
        for weight in module.parameters():
            weight.data = (weight + 0.2 * torch.randn_like(weight) * (weight.dim() == 1)).bfloat16().float()
        module.save_pretrained(folder)
        config = LoraConfig(r=4, target_modules=["q_proj", "v_proj", "o_proj", "up_proj", "down_proj"])
        adapted = get_peft_model(module, config)
        for name, weight in adapted.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(weight, std=0.05)
        adapted.save_pretrained(folder.parent / "adapter")
        return str(folder), folder.parent / "adapter"

    return build


@pytest.fixture(params=[KernelDecoder, Decoder])
def load(request, monkeypatch):
    monkeypatch.setattr("engine.models.local.cpu.decoder.has_kernels", lambda: request.param is KernelDecoder)

    def load(folder, adapter):
        model = LocalModel(folder, "cpu", "float32")
        assert (type(model.network.decoder), model.slow_because) == (request.param, None)
        model.network.load_adapter(read_folder(adapter))
        return model

    return load


def scoring(context, slot=None, actions=ACTIONS):
    return Request(Prompt((Fragment("", context),)), slot or CacheSlot(), "actor", [Branch((), actions)])


def scores(model, *requests):
    return [list(map(sum, reply.predictions[0].logprobs)) for reply in model.backend.answer(requests)]


@given(st.integers(1, 200), st.integers(1, 130), st.integers(1, 130), st.sampled_from(["32", "16", "8"]))
def test_a_product_of_any_shape_is_right_and_so_is_its_gradient(rows, inputs, outputs, bits):
    torch.manual_seed(rows)
    weight, bias, given = torch.randn(outputs, inputs), torch.randn(outputs), torch.randn(rows, inputs)
    weight = weight.bfloat16().float() if bits == "16" else weight
    product, flowing = Panels(weight, bias, eight_bit=bits == "8")(given.requires_grad_()), torch.randn(rows, outputs)
    allowed = 0.6 if bits == "8" else 1e-4
    assert (product - (given @ weight.T + bias)).abs().max() < allowed
    assert (torch.autograd.grad(product, given, flowing)[0] - flowing @ weight).abs().max() < allowed


def test_weights_that_fit_16_bits_are_kept_in_them():
    weight = torch.randn(64, 64)
    assert [Panels(one)._packed[0].element_size() for one in (weight, weight.bfloat16().float())] == [4, 2]


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_rounding_to_integers_hides_no_overflow(bad):
    rows = torch.ones(2, 64)
    rows[0, 5] = bad
    finite = Panels(torch.randn(32, 64), eight_bit=True)(rows).isfinite()
    assert not finite[0].any() and finite[1].all()


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_are_the_models_own(tuned, load, family):
    model, reference, slot = load(*tuned(family)), reference_model(*tuned(family)), CacheSlot()
    contexts = [LONG[:50], LONG[:3], LONG, (*LONG, *ACTIONS[1], 9)]
    found = scores(model, scoring(contexts[0]), scoring(contexts[1]), scoring(LONG, slot))
    found += scores(model, scoring(contexts[3], slot))
    for context, ours in zip(contexts, found, strict=True):
        assert ours == pytest.approx([full_pass_logprob(reference, context, one) for one in ACTIONS], abs=1e-4)


@pytest.mark.parametrize("checkpointed", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_are_the_models_own(tuned, load, family, checkpointed):
    model, reference = load(*tuned(family)), reference_model(*tuned(family))
    texts = [LONG[:90], (*LONG[:70], *LONG[200:230]), (*LONG[:70], *LONG[200:210], 8, 9, 10), LONG[300:340]]
    pack = Pack.of([Segment(text, (len(text) - 2, len(text) - 1), 1) for text in texts], nested=True)
    assert pack.shared == [0, 70, 80, 0]

    def gradient(module, logits):
        weights = [weight for name, weight in sorted(module.named_parameters()) if "lora_" in name]
        for weight in weights:
            weight.requires_grad_()
        loss = torch.nn.functional.cross_entropy(logits(), torch.tensor([one for text in texts for one in text[-2:]]))
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)])

    ours = gradient(model.network.module, lambda: model.backend.predict(pack, checkpointed=checkpointed)[0])
    theirs = gradient(reference, lambda: torch.cat([reference(torch.tensor([one])).logits[0, -3:-1] for one in texts]))
    assert (ours - theirs).norm() < 1e-4 * theirs.norm()


@pytest.mark.parametrize("quantize", [None, "8bit"])
@pytest.mark.parametrize("family", ["llama", "gemma3"])
def test_a_score_is_the_same_to_the_bit_whatever_shares_its_pass(tuned, family, quantize):
    folder, adapter = tuned(family)
    model, context, slot, threads = (
        LocalModel(folder, "cpu", "float32", quantize),
        LONG[:500],
        CacheSlot(),
        torch.get_num_threads(),
    )
    model.network.load_adapter(read_folder(adapter))
    (alone,) = scores(model, scoring(context))
    assert scores(model, scoring(LONG[9:50]), scoring(context), scoring(LONG[7:]))[1] == alone
    for end in (123, 490, 491, 492):
        scores(model, scoring(context[:end], slot, [context[end : end + 3], (5, 6)]))
    assert scores(model, scoring(context, slot, ACTIONS[::-1])) == [alone[::-1]]
    assert [scores(model, scoring(context, None, [action]))[0][0] for action in ACTIONS] == alone
    torch.set_num_threads(3)
    try:
        assert scores(model, scoring(context)) == [alone]
    finally:
        torch.set_num_threads(threads)


async def test_8_bits_play_alike_at_any_batch_and_are_stored_with_the_run(store, tiny):
    flags = {"model": tiny(), "quantize": "8bit", "episodes": 3, "max_steps": 3, "always_think": True, "sft_every": 0}
    alone, _ = await run_with(store, batch=1, speculate=False, **flags)
    together, _ = await run_with(store, batch=3, **flags)
    exact, _ = await run_with(store, **flags | {"quantize": None})
    assert result_of(alone) == result_of(together)
    assert alone[0].steps[0].scores == together[0].steps[0].scores != exact[0].steps[0].scores
    assert [store.run(number).settings.quantize for number in (1, 3)] == ["8bit", None]


def test_8_bits_keep_a_real_model_near_its_scores(smol):
    exact, rounded = (LocalModel(smol, "cpu", "float32", quantize) for quantize in (None, "8bit"))
    context = exact.chat.encode("You are in a kitchen. You see a shelf and a drawer. You want a mug, so you", "").tokens
    actions = [exact.chat.encode(text).tokens for text in (" go to the shelf", " open the drawer")]
    found = [scores(model, scoring(context, None, actions))[0] for model in (exact, rounded)]
    assert found[0] != found[1] == pytest.approx(found[0], abs=0.3)


def test_8_bits_refuse_what_they_cannot_run(tiny, tmp_path):
    with pytest.raises(BadInputError, match="Leave out --dtype"):
        resolve_choices(build_settings({"quantize": "8bit", "dtype": "bfloat16", "device": "cpu"}))
    with pytest.raises(BadInputError, match="this is gpt2"):
        LocalModel(tiny("gpt2"), "cpu", "float32", "8bit")
    config = LoraConfig(r=2, target_modules=["q_proj"], use_dora=True)
    get_peft_model(reference_model(tiny()), config).save_pretrained(tmp_path)
    with pytest.raises(BadInputError, match="only plain LoRA"):
        LocalModel(tiny(), "cpu", "float32", "8bit").network.load_adapter(read_folder(tmp_path))
