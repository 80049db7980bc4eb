"""Adapters that PEFT made: each scores as PEFT does and leaves the other role alone, or is refused."""

import json
import shutil

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from engine.core.prompt import Fragment, Prompt
from engine.models.local.loading import LocalModel
from engine.models.requests import Branch, CacheSlot, Request
from engine.store.adapters import find_adapter, read_folder
from envs.errors import BadInputError

from commands import sag
from helpers import full_pass_logprob, reference_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CONTEXT, ACTION = tuple(range(10, 30)), (40, 41, 42)
EVAL = "eval --method scored --no-think --demos 0 --episodes 1 --max-steps 1 --device cpu --adapter"


def trained(base, folder, **options):
    torch.manual_seed(1)
    model = get_peft_model(base, LoraConfig(**{"r": 4, "target_modules": ["q_proj", "down_proj"]} | options))
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return folder


def score(model, role):
    request = Request(Prompt((Fragment("", CONTEXT),)), CacheSlot(), role, [Branch((), [ACTION])])
    return sum(model.backend.answer([request])[0].predictions[0].logprobs[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"use_rslora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"down_proj": 3}},
        {"use_dora": True},
        {"lora_bias": True},
        {"init_lora_weights": "orthogonal", "layers_to_transform": [1]},
        {"init_lora_weights": "mica"},
        {"target_modules": [], "target_parameters": ["q_proj.weight"]},
        {"target_modules": ["embed_tokens", "lm_head"]},
    ],
)
def test_it_scores_as_peft_does_and_the_other_role_is_untouched(tiny, tmp_path, options):
    folder = trained(reference_model(tiny()), tmp_path / "a", **options)
    plain, adapted = (full_pass_logprob(reference_model(tiny(), one), CONTEXT, ACTION) for one in (None, folder))
    assert abs(plain - adapted) > 0.01
    model = LocalModel(tiny(), "cpu", "float32")
    model.network.load_adapter(read_folder(folder))
    assert (score(model, "actor"), score(model, "critic")) == pytest.approx((adapted, plain), abs=1e-4)
    model.network.load_adapter(read_folder(folder), "critic")
    model.network.load_adapter(None)
    assert (score(model, "actor"), score(model, "critic")) == pytest.approx((plain, adapted), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"init_lora_weights": "pissa_niter_2"},
        {"init_lora_weights": "olora"},
        {"alora_invocation_tokens": [20, 21], "task_type": "CAUSAL_LM"},
        {"lora_alpha": 0},
        {"modules_to_save": ["lm_head"]},
        {"trainable_token_indices": [3]},
        {"layer_replication": [(0, 2), (1, 2)]},
    ],
)
def test_a_kind_that_cannot_be_applied_is_refused_by_name(tiny, tmp_path, options):
    with pytest.raises(BadInputError, match=next(iter(options))):
        read_folder(trained(reference_model(tiny()), tmp_path / "a", **options))


def test_added_tokens_are_refused_before_a_run_is_made(tiny, tmp_path, store):
    base = reference_model(tiny())
    base.resize_token_embeddings(base.config.vocab_size + 2, mean_resizing=False)
    said = sag(EVAL, trained(base, tmp_path / "a"), status=2).stderr
    assert ("tokens were added" in said, "merge_and_unload" in said, store.runs()) == (True, True, [])


@pytest.mark.parametrize(
    ("part", "factor", "said"), [("base_layer", 1.1, "replaces all of lm_head"), ("lora_B", torch.nan, "not finite")]
)
def test_weights_that_would_spoil_the_model_are_refused_and_leave_it_alone(tiny, tmp_path, part, factor, said):
    file = trained(reference_model(tiny()), tmp_path / "a", target_modules=["lm_head"]) / "adapter_model.safetensors"
    save_file({name: one * (factor if part in name else 1) for name, one in load_file(file).items()}, file)
    model = LocalModel(tiny(), "cpu", "float32")
    before = score(model, "critic")
    with pytest.raises(BadInputError, match=said):
        model.network.load_adapter(read_folder(file.parent))
    assert score(model, "actor") == score(model, "critic") == pytest.approx(before, abs=1e-5)


def test_a_model_with_an_adapter_in_its_folder_is_refused(tiny, tmp_path):
    both = trained(reference_model(tiny()), shutil.copytree(tiny(), tmp_path / "both"))
    with pytest.raises(BadInputError, match="--adapter"):
        LocalModel(str(both), "cpu", "float32")


@pytest.mark.parametrize(
    ("files", "given", "said"),
    [
        (["adapter_config.json", "adapter_model.bin"], "", "adapter_model.bin"),
        (["config.json"], "", "--model"),
        (["checkpoint-5/adapter_config.json"], "", "such as .*checkpoint-5"),
        (["lora.gguf"], "lora.gguf", "one file"),
    ],
)
def test_what_is_no_peft_folder_is_named_for_what_it_is(tmp_path, store, files, given, said):
    for file in files:
        (tmp_path / "a" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "a" / file).write_text(json.dumps({"peft_type": "LORA"}))
    with pytest.raises(BadInputError, match=said):
        find_adapter(str(tmp_path / "a" / given), "babyai", None)
    with pytest.raises(BadInputError, match=said):
        store.named_adapter(str(tmp_path / "a" / given), "babyai")
