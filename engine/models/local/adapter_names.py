"""Rename an adapter that was made on another class of the same model, as on the text model without its vision tower."""

import json
from typing import Any

import safetensors.torch
from torch import Tensor
from transformers import PreTrainedModel

from engine.core.records import Adapter

_PEFT = "base_model.model."
# Where the decoder and the head are: beside a tower, beside a tower in transformers 4, and alone.
_LAYOUTS = {"model.language_model": "lm_head", "language_model.model": "language_model.lm_head", "model": "lm_head"}


def named_for(module: PreTrainedModel, adapter: Adapter) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The adapter's config and weights, with the names that its layers have in this module."""
    from peft.utils.other import get_pattern_key

    config, weights = json.loads(adapter.config), safetensors.torch.load(adapter.weights)
    ours = next((path for path, part in module.named_modules() if part is module.get_decoder()), None)
    theirs = next((path for path in _LAYOUTS if any(key.startswith(f"{_PEFT}{path}.layers.") for key in weights)), None)
    if ours not in _LAYOUTS or theirs is None or theirs == ours:
        return config, weights
    moves = {f"{theirs}.": f"{ours}.", f"{_LAYOUTS[theirs]}.": f"{_LAYOUTS[ours]}."}

    def moved(name: str) -> str | None:
        """None outside the text model."""
        start = next((start for start in moves if f"{name}.".startswith(start)), None)
        return start and f"{name}.".replace(start, moves[start], 1).removesuffix(".")

    # The config may name its layers by patterns, which cannot be renamed, so each layer is named in full.
    layers = {key.removeprefix(_PEFT).partition(".lora_")[0] for key in weights if ".lora_" in key}
    stacked = [moved(name) or name for name in config.get("target_parameters") or ()]
    parameters = [name.replace(".base_layer", "") for name, _ in module.named_parameters()]
    holders = {name.rpartition(".")[0] for name in parameters if any(f".{name}".endswith(f".{one}") for one in stacked)}
    whole = {old: new for old in layers if (new := moved(old)) and new.replace(".base_layer", "") not in holders}
    config |= dict.fromkeys(("exclude_modules", "layers_to_transform", "layers_pattern"))
    config |= {"target_modules": sorted(whole.values()), "target_parameters": stacked or None}
    for option in ("rank_pattern", "alpha_pattern"):
        given = config.get(option) or {}
        in_full = {new: given[key] for old, new in whole.items() if (key := get_pattern_key([*given], old)) in given}
        config[option] = in_full | {moved(key) or key: value for key, value in given.items()}
    return config, {_PEFT + new: one for key, one in weights.items() if (new := moved(key.removeprefix(_PEFT)))}
