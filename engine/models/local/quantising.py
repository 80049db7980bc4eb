"""In what form a model's weights are held: as `--quantize` asks, or unpacked from a checkpoint's own format."""

from importlib.util import find_spec
from typing import Any

import torch
from torch import nn
from transformers import BitsAndBytesConfig, PreTrainedConfig

from engine.models.local.architecture import FAMILIES, is_known
from engine.models.local.checkpoint import CheckpointError
from engine.models.local.cpu.launching import has_kernels
from envs.errors import BadInputError

# transformers computes in these formats only with kernels that it fetches from the Hub, and cannot train through them.
_UNPACKED = ("fp8", "mxfp8", "mxfp4", "metal")
_CANNOT_BE_UNPACKED = ("eetq", "fbgemm_fp8", "nvfp4")


def check_quantisation(quantize: str | None, device: str, dtype: str) -> None:
    if quantize == "4bit" and find_spec("bitsandbytes") is None:
        raise BadInputError('--quantize 4bit needs bitsandbytes. Run `pip install ".[quantize]"` in the checkout.')
    if quantize == "8bit" and device != "cpu":
        raise BadInputError(f"--quantize 8bit is for a CPU, and not for {device}. Leave it out, or add --device cpu.")
    if quantize == "8bit" and dtype != "float32":
        raise BadInputError("--quantize 8bit sums in float32. Leave out --dtype.")
    if quantize == "8bit" and not has_kernels():
        raise BadInputError("--quantize 8bit needs Linux and an x86 processor with AVX2. Leave it out.")


def quantisation(loader: Any, config: PreTrainedConfig, quantize: str | None, dtype: str) -> dict[str, Any]:
    """Arguments for `loader.from_pretrained`."""
    saved = getattr(config, "quantization_config", None) or getattr(config.get_text_config(), "quantization_config", {})
    form = (saved or {}).get("quant_method")
    if form in _CANNOT_BE_UNPACKED:
        raise CheckpointError(f"its {form} weights need kernels from the Hub. Give the model that it was made from")
    if quantize == "8bit" and not is_known(config):
        raise CheckpointError(f"--quantize 8bit is for {FAMILIES}, and this is {config.model_type}. Leave it out")
    if quantize and (share := _share_of_experts(loader, config)):
        raise CheckpointError(
            f"--quantize cannot shrink a mixture's experts, which are {share:.0%} of its weights. "
            "Leave it out, and spread the model over cards with --device cuda:0,cuda:1"
        )
    if form in _UNPACKED:
        if quantize:
            raise CheckpointError(f"its weights are {form} already. Leave --quantize out, or give them in 16 bits")
        saved["dequantize"] = True
        return {"config": config}
    if quantize != "4bit":
        return {}
    nf4 = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True, "bnb_4bit_compute_dtype": dtype}
    return {"quantization_config": BitsAndBytesConfig(load_in_4bit=True, **nf4)}


def keep_quantised_layout(module: nn.Module) -> None:
    """On a CPU with AVX512-BF16, bitsandbytes would repack 4-bit weights for a bfloat16 kernel that has no gradient."""
    for layer in module.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False  # type: ignore[assignment]


def _share_of_experts(loader: Any, config: PreTrainedConfig) -> float:
    """transformers stacks a layer's experts in one tensor, and gives bitsandbytes only linear layers."""
    with torch.device("meta"):
        module = loader.from_config(config)
    layers = [layer for layer in module.get_decoder().modules() if not isinstance(layer, nn.Conv1d)]
    weights = [weight for layer in layers for weight in layer.parameters(recurse=False)]
    return float(sum(one.numel() for one in weights if one.squeeze().dim() == 3) / module.num_parameters())
