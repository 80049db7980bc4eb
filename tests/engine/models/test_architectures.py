"""Architectures that need care: those of the plain path, and those with parts that text never reaches."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from engine.config.options import build_settings
from engine.core.prompt import Fragment, Prompt
from engine.models.local.loading import LocalModel
from engine.models.local.plain import PlainBackend
from engine.models.requests import Branch, CacheSlot, Request
from engine.store.adapters import read_folder

from helpers import ALWAYS_RIGHT, full_pass_logprob, reference_model, run_with
from tiny_models import CHATML, GROUPED, build_tokenizer

TEXT = GROUPED | {"vocab_size": 512, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def saved(folder, architecture, **shape):
    torch.manual_seed(0)
    build_tokenizer(CHATML).save_pretrained(folder)
    AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **shape)).save_pretrained(folder)
    return str(folder)


def ask(backend, tokens, branch, slot=None, role=None):
    (reply,) = backend.answer([Request(Prompt((Fragment("", tokens),)), slot or CacheSlot(), role, [branch])])
    return reply.predictions[0], reply.computed_tokens


@pytest.mark.parametrize("architecture", ["phi3", "llama"])
def test_generation_stays_exact_where_longrope_switches(tmp_path, architecture):
    switch = {"original_max_position_embeddings": 20}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [8.0] * 4} | switch
    folder = saved(tmp_path, architecture, rope_parameters=rope, **TEXT, **switch)
    model, reference, slot = LocalModel(folder, "cpu", "float32"), reference_model(folder), CacheSlot()
    tokens, costs = tuple(range(30, 49)), []
    for _ in range(4):
        chosen, computed = ask(model.backend, tokens, Branch(), slot)
        expected = reference(torch.tensor([tokens]), use_cache=False).logits[0, -1].log_softmax(-1).max().item()
        assert chosen.logprob == pytest.approx(expected, abs=1e-4)
        tokens, costs = (*tokens, chosen.token), [*costs, computed]
    assert costs == [19, 1, 21, 1]


def test_the_plain_path_projects_only_the_rows_that_it_reads(tiny):
    network, rows, context = LocalModel(tiny("bloom"), "cpu", "float32").network, [], tuple(range(10, 90))
    network.module.lm_head.register_forward_hook(lambda layer, given, logits: rows.append(logits.shape[1]))
    scored, _ = ask(PlainBackend(network), context, Branch((), [(5, 6, 7)]))
    ask(PlainBackend(network), context, Branch())
    assert rows == [3, 1]
    expected = full_pass_logprob(reference_model(tiny("bloom")), context, (5, 6, 7))
    assert sum(scored.logprobs[0]) == pytest.approx(expected, abs=1e-4)


def gemma4(folder):
    text = TEXT | {"head_dim": 8, "global_head_dim": 8, "vocab_size_per_layer_input": 512}
    tower = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 8}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    return saved(folder, "gemma4", text_config=text | {"hidden_size_per_layer_input": 4}, vision_config=tower | heads)


@pytest.mark.slow
async def test_a_multimodal_model_trains_its_text_layers_alone(store, tmp_path):
    flags = {"think": False, "sft_every": 1, "sft_steps": 2, "sft_pairs": 1, "learning_rate": 0.01}
    _, agent = await run_with(store, model=gemma4(tmp_path / "model"), **flags, **ALWAYS_RIGHT)
    (update,) = store.updates(1)
    names = agent.actor.network.adapter_parameters()
    assert names and all(".language_model." in name for name in names)
    assert all(weight.any() for name, weight in names.items() if "lora_B" in name) and not update.diverged


@pytest.mark.slow
def test_a_multimodal_model_needs_no_weights_for_its_tower(tmp_path):
    folder, file = gemma4(tmp_path), tmp_path / "model.safetensors"
    save_file({name: one.clone() for name, one in load_file(file).items() if "vision" not in name}, file)
    LocalModel(folder, "cpu", "float32").network.start_adapter(build_settings({}))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_on_a_mixture_of_experts_scores_as_peft_does(tmp_path):
    folder, context = saved(tmp_path / "model", "mixtral", num_local_experts=3, **TEXT), tuple(range(10, 30))
    config = LoraConfig(r=2, target_modules=["q_proj", "w1", "w2", "w3"], init_lora_weights=False)
    get_peft_model(reference_model(folder), config).save_pretrained(tmp_path / "adapter")
    model = LocalModel(folder, "cpu", "float32")
    model.network.load_adapter(read_folder(tmp_path / "adapter"))
    for role, adapter in [("actor", tmp_path / "adapter"), ("critic", None)]:
        scored, _ = ask(model.backend, context, Branch((), [(5, 6)]), role=role)
        expected = full_pass_logprob(reference_model(folder, adapter), context, (5, 6))
        assert sum(scored.logprobs[0]) == pytest.approx(expected, abs=1e-4)
