"""LoRA layers as PEFT builds them: their matrices, and a forward pass that switches between adapters at no cost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class LowRank:
    """One adapter's update of one linear layer."""

    down: Tensor
    up: Tensor
    scale: float
    dropout: nn.Module


def adapted_layers(module: nn.Module, adapter: str) -> list[Any]:
    from peft.tuners.lora import LoraLayer

    return [layer for layer in module.modules() if isinstance(layer, LoraLayer) and adapter in layer.r]


def low_rank(layer: Any, adapter: str) -> LowRank | None:
    """The adapter's update of the layer. None if it has none, or one that is more than two matrices."""
    if adapter not in getattr(layer, "lora_A", ()) or adapter in layer.lora_variant or layer.lora_bias[adapter]:
        return None
    down, up = layer.lora_A[adapter], layer.lora_B[adapter]
    # PEFT wraps the stacked weights of a mixture of experts as one parameter, with each expert's matrices joined.
    if not isinstance(down, nn.Linear) or hasattr(layer, "parameter_name"):
        return None
    return LowRank(down.weight, up.weight, layer.scaling[adapter], layer.lora_dropout[adapter])


def switched_forward(layer: Any, selected: Callable[[], str | None]) -> Callable[..., Any]:
    """A forward pass for a PEFT layer that applies the `selected` adapter, or none."""
    updates = {adapter: low_rank(layer, adapter) for adapter in layer.r}
    if hasattr(layer, "parameter_name"):
        # PEFT adds this kind to the weight itself, which a packed product would not read again.
        vars(layer.get_base_layer()).pop("forward", None)

    def forward(rows: Tensor, *arguments: Any, **named: Any) -> Any:
        if (adapter := selected()) not in updates:
            return layer.base_layer(rows, *arguments, **named)
        if (update := updates[adapter]) and torch.is_inference_mode_enabled():
            reduced = nn.functional.linear(rows.to(update.down.dtype), update.down)
            return layer.base_layer(rows).add_(nn.functional.linear(reduced, update.up), alpha=update.scale)
        if layer.active_adapters != [adapter]:
            layer.set_adapter(adapter)
        return type(layer).forward(layer, rows, *arguments, **named)

    return forward
