"""The model as transformers and peft load it. The engine changes its own copy, so no peer may use that."""

import json
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from torch import Tensor
from transformers import AutoModelForCausalLM, PreTrainedModel

from benchmarks.support.recorded import DEFAULTS
from engine.core.records import Adapter


def load_plain(options: Namespace) -> PreTrainedModel:
    plain: PreTrainedModel = AutoModelForCausalLM.from_pretrained(
        options.model, dtype=options.dtype, device_map=options.device, use_kernels=False
    )
    return plain


def add_random_adapter(plain: PreTrainedModel) -> Adapter:
    """Attach an adapter of the default size that changes the scores, and return it for the engine to load.

    It has no dropout, so that two sides that train it can be compared.
    """
    torch.manual_seed(0)
    projections = ["q_proj", "k_proj", "v_proj", "o_proj"]
    config = LoraConfig(
        r=DEFAULTS.lora_rank, lora_alpha=DEFAULTS.lora_alpha, target_modules=projections, task_type="CAUSAL_LM"
    )
    tuned: Any = get_peft_model(plain, config).eval()
    for name, parameter in tuned.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.01)
    weights = safetensors.torch.save(get_peft_model_state_dict(tuned, save_embedding_layers=False))
    return Adapter(json.dumps(config.to_dict(), default=sorted), weights)


def summed_logprob(logits: Tensor, tokens: Sequence[int]) -> float:
    """The first row of `logits` predicts the first token, and so on."""
    return logits[: len(tokens)].float().log_softmax(-1)[range(len(tokens)), list(tokens)].sum().item()


@torch.inference_mode()
def full_pass(plain: PreTrainedModel, context: tuple[int, ...], action: tuple[int, ...]) -> float:
    logits = plain(input_ids=torch.tensor([context + action], device=plain.device), use_cache=False).logits
    return summed_logprob(logits[0, len(context) - 1 :], action)
