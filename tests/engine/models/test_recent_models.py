"""Qwen3.5, Ministral 3, gpt-oss and mixtures of experts, against the class that TRL and vLLM load for each."""

import json
import shutil

import pytest
import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from engine.analysis.export import sft_pairs
from engine.config.options import build_settings
from engine.core.prompt import Fragment, Prompt
from engine.models.local.loading import LocalModel
from engine.models.requests import Branch, CacheSlot, Request
from engine.store.adapters import read_folder, write_folder
from envs.errors import BadInputError

from helpers import ALWAYS_RIGHT, full_pass_logprob, run_with, worst_error

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RECENT = ["qwen3.5", "qwen3.5-moe", "qwen3-moe", "ministral3", "gpt-oss"]
PROMPT, ACTION = Prompt((Fragment("", tuple(range(20, 50))),)), (60, 61, 62)
EXPERTS = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]


def as_named(folder):
    return getattr(transformers, AutoConfig.from_pretrained(folder).architectures[0]).from_pretrained(folder).eval()


def reference(model):
    return pytest.approx(full_pass_logprob(model, PROMPT.tokens, ACTION), abs=1e-4)


def score(model, role="actor"):
    (reply,) = model.backend.answer([Request(PROMPT, CacheSlot(), role, [Branch((), [ACTION])])])
    return sum(reply.predictions[0].logprobs[0])


def trained(base, folder, **options):
    torch.manual_seed(1)
    model = get_peft_model(base, LoraConfig(r=2, init_lora_weights=False, **options)).eval()
    model.save_pretrained(folder)
    return model


def rewritten(source, folder, change, **config):
    """A copy of a checkpoint with other weights and more in its config."""
    shutil.copytree(source, folder)
    weights = change(load_file(folder / "model.safetensors"))
    save_file({name: one.clone() for name, one in weights.items()}, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
    return str(folder)


@pytest.mark.slow
@pytest.mark.parametrize("family", RECENT)
async def test_a_run_scores_exactly_and_its_adapter_works_where_the_model_is_served(store, tiny, tmp_path, family):
    flags = {"task": "test/goto/1", "max_steps": 6, "sft_every": 1, "sft_steps": 1, "sft_pairs": 1}
    (episode,), agent = await run_with(store, model=tiny(family), learning_rate=0.05, **flags, **ALWAYS_RIGHT)
    base = as_named(tiny(family))
    assert worst_error(base, episode.steps[-1:]) < 1e-4
    assert score(agent.actor) != reference(base)
    write_folder(store.last_adapter(1), tmp_path / "adapter")
    assert score(agent.actor) == reference(PeftModel.from_pretrained(base, tmp_path / "adapter"))


@pytest.mark.parametrize("family", ["qwen3.5", "ministral3"])
def test_generation_beside_a_vision_tower_is_exact(tiny, family):
    model, base, slot, tokens = LocalModel(tiny(family), "cpu", "float32"), as_named(tiny(family)), CacheSlot(), ()
    for _ in range(3):
        (chosen,) = model.backend.answer([Request(PROMPT, slot, None, [Branch(tokens)])])[0].predictions
        expected = full_pass_logprob(base, PROMPT.tokens + tokens, [chosen.token])
        assert chosen.logprob == pytest.approx(expected, abs=1e-4)
        tokens += (chosen.token,)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {"target_modules": "all-linear"}) for family in RECENT),
        ("ministral3", {"target_modules": ["q_proj", "v_proj"]}),
        *((family, {"target_modules": ["q_proj"], "target_parameters": EXPERTS}) for family in RECENT[1:3]),
        ("gpt-oss", {"target_modules": "all-linear", "target_parameters": [f"1.{name}" for name in EXPERTS]}),
    ],
)
def test_an_adapter_from_trl_scores_as_it_does_there_in_either_role(tiny, tmp_path, family, options):
    plain, adapted = reference(as_named(tiny(family))), reference(trained(as_named(tiny(family)), tmp_path, **options))
    model = LocalModel(tiny(family), "cpu", "float32")
    model.network.load_adapter(read_folder(tmp_path))
    assert (score(model), score(model, "critic")) == (adapted, plain)
    model.network.load_adapter(read_folder(tmp_path), "critic")
    model.network.start_adapter(build_settings({}))
    assert (score(model), score(model, "critic")) == (plain, adapted)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("qwen3.5", {"target_modules": ["q_proj", "lm_head"], "use_dora": True}),
        ("qwen3.5", {"target_modules": r"model\.layers\.1\..*_proj", "alpha_pattern": {r"^model\.layers.*up_proj": 3}}),
        ("qwen3.5-moe", {"target_modules": ["q_proj"], "target_parameters": [f"model.layers.0.{EXPERTS[0]}"]}),
        ("qwen3.5-moe", {"target_modules": "all-linear"}),
    ],
)
def test_an_adapter_of_the_text_model_alone_fits_and_is_saved_for_the_whole(tiny, tmp_path, family, options):
    expected = reference(trained(AutoModelForCausalLM.from_pretrained(tiny(family)), tmp_path / "text", **options))
    model, adapter = LocalModel(tiny(family), "cpu", "float32"), read_folder(tmp_path / "text")
    model.network.load_adapter(adapter)
    assert score(model) == expected
    model.network.load_adapter(adapter, "trial")
    assert score(model, "trial") == expected
    write_folder(model.network.save_adapter(build_settings({})), tmp_path / "whole")
    assert score(model) == reference(PeftModel.from_pretrained(as_named(tiny(family)), tmp_path / "whole"))


def test_an_adapter_of_the_whole_model_fits_the_text_model_alone(tiny, tmp_path):
    expected = reference(trained(as_named(tiny("qwen3.5")), tmp_path / "adapter", target_modules="all-linear"))
    AutoModelForCausalLM.from_pretrained(tiny("qwen3.5")).save_pretrained(tmp_path / "text")
    AutoTokenizer.from_pretrained(tiny("qwen3.5")).save_pretrained(tmp_path / "text")
    model = LocalModel(str(tmp_path / "text"), "cpu", "float32")
    model.network.load_adapter(read_folder(tmp_path / "adapter"))
    assert score(model) == expected


def test_an_adapter_from_transformers_4_fits(tiny, tmp_path):
    expected = reference(trained(as_named(tiny("ministral3")), tmp_path, target_modules=r".*language_model.*q_proj"))
    weights = load_file(file := tmp_path / "adapter_model.safetensors")
    save_file({key.replace("model.language_model", "language_model.model"): one for key, one in weights.items()}, file)
    model = LocalModel(tiny("ministral3"), "cpu", "float32")
    model.network.load_adapter(read_folder(tmp_path))
    assert score(model) == expected


@pytest.mark.slow
@pytest.mark.parametrize("method", ["scored", "lac", "debate"])
async def test_the_token_that_ends_an_answer_is_scored_and_never_read(store, tiny, method):
    flags = {"method": method, "max_steps": 2, "demos": 1} | ({} if method == "scored" else {"samples": 2})
    (episode,), agent = await run_with(store, model=tiny("gpt-oss"), max_context=16384, **flags)
    (ends_answer,), step = agent.actor.chat.encode("</s>").tokens, episode.steps[-1]
    assert all(action.token_ids[-1] == ends_answer for action in step.scores)
    prompts = [step.prompt, *(note.prompt for note in step.deliberation if note.prompt)]
    assert not any(ends_answer in prompt.tokens for prompt in prompts)


@pytest.mark.slow
async def test_the_token_that_ends_an_answer_is_exported(store, tiny):
    await run_with(store, model=tiny("gpt-oss"), think=False, task="test/goto/1", **ALWAYS_RIGHT)
    pairs = list(sft_pairs(store, 1))
    assert {(pair["completion"].endswith("</s>"), "</s>" in pair["prompt"]) for pair in pairs} == {(True, False)}


def in_fp8(weights):
    """As Ministral 3 ships, with one scale for each weight and one for its input."""
    for name in [name for name in weights if "language_model" in name and name.endswith("_proj.weight")]:
        weights[name] = (weights[name] * 64).to(torch.float8_e4m3fn)
        weights[f"{name}_scale_inv"] = torch.tensor(1 / 64)
        weights[name.replace(".weight", ".activation_scale")] = torch.tensor(1.0)
    return weights


def in_mxfp4(weights):
    """As gpt-oss ships, with 32 values in a block of 16 bytes."""
    draw = torch.Generator().manual_seed(0)
    for name in [name for name in weights if name.endswith(tuple(EXPERTS))]:
        experts, inputs, outputs = weights.pop(name).shape
        blocks = (experts, outputs, inputs // 32)
        weights[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8, generator=draw)
        weights[f"{name}_scales"] = torch.full(blocks, 123, dtype=torch.uint8)
    return weights


FP8 = {"quant_method": "fp8", "activation_scheme": "static", "weight_block_size": None}


@pytest.mark.parametrize(
    ("family", "pack", "saved"), [("ministral3", in_fp8, FP8), ("gpt-oss", in_mxfp4, {"quant_method": "mxfp4"})]
)
def test_a_packed_checkpoint_is_unpacked_even_where_kernels_could_be_fetched(
    tiny, tmp_path, monkeypatch, family, pack, saved
):
    folder = rewritten(tiny(family), tmp_path / "packed", pack, quantization_config=saved)
    expected = reference(as_named(folder).float())
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel_hub", lambda *given, **named: pytest.fail())
    # These checks are all that make transformers unpack them on a machine with no card.
    for quantiser in ("finegrained_fp8.FineGrainedFP8HfQuantizer", "mxfp4.Mxfp4HfQuantizer"):
        monkeypatch.setattr(f"transformers.quantizers.quantizer_{quantiser}.validate_environment", lambda *_, **__: 0)
    model = LocalModel(folder, "cpu", "float32")
    assert {weight.dtype for weight in model.network.module.parameters()} == {torch.float32}
    assert score(model) == expected


@pytest.mark.parametrize(
    ("family", "saved", "quantize", "said"),
    [
        ("qwen3-moe", None, "4bit", r"experts, which are \d+% of its weights"),
        ("qwen3.5-moe", None, "4bit", "experts"),
        ("gpt-oss", {"quant_method": "mxfp4"}, "4bit", "experts"),
        ("ministral3", FP8, "4bit", "fp8 already"),
        ("llama", {"quant_method": "eetq"}, None, "kernels from the Hub"),
    ],
)
def test_what_cannot_be_quantised_is_refused_before_its_weights_are_read(tiny, tmp_path, family, saved, quantize, said):
    folder = rewritten(tiny(family), tmp_path / "model", lambda weights: {}, quantization_config=saved)
    with pytest.raises(BadInputError, match=said):
        LocalModel(folder, "cpu", "float32", quantize)


@pytest.mark.usefixtures("bitsandbytes")
@pytest.mark.parametrize("family", ["qwen3.5", "ministral3"])
def test_a_dense_model_with_a_tower_can_be_quantised(tiny, family):
    model = LocalModel(tiny(family), "cpu", "float32", "4bit")
    assert model.network.module.get_decoder().layers[1].self_attn.q_proj.weight.dtype == torch.uint8
    assert score(model) == pytest.approx(reference(as_named(tiny(family))).expected, rel=0.2)
