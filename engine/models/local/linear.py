"""Quicker forward passes for linear layers when no gradient is wanted. Training goes through the ordinary ones."""

from collections.abc import Callable
from typing import Any

import psutil
import torch
from torch import Tensor, nn

# On this few rows, BLAS spends up to 40% of its time laying out the same weights again. That is where generation and
# most scoring steps fall.
_MOST_PACKED_ROWS = 128
_SMALLEST_PACKED = 2**16


class PackedLinear(nn.Linear):
    """Keeps a second copy of its frozen weights, in oneDNN's blocked layout."""

    _packed: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_inference_mode_enabled() or input.numel() > _MOST_PACKED_ROWS * self.in_features:
            return super().forward(input)
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight, 16)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(input, self._packed, self.bias, "none", [], "")
        return output


def pack_linear_layers(module: nn.Module) -> None:
    """Where it pays: on a CPU with oneDNN and MKL, in float32, and with memory to spare."""
    layers = [
        layer
        for layer in module.modules()
        if type(layer) is nn.Linear and layer.weight.numel() >= _SMALLEST_PACKED and layer.weight.is_cpu
        if layer.weight.dtype == torch.float32
    ]
    if layers and 4 * sum(layer.weight.nbytes for layer in layers) < psutil.virtual_memory().available and _can_pack():
        for layer in layers:
            layer.__class__ = PackedLinear


def _can_pack() -> bool:
    """The two operators are torch's own but not public, so try them first."""
    layer, rows = PackedLinear(8, 8), torch.ones(1, 2, 8)
    try:
        with torch.inference_mode():
            agrees = torch.allclose(layer(rows), nn.Linear.forward(layer, rows), atol=1e-5)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return agrees and bool(torch.backends.mkl.is_available())


def switched_lora(layer: Any, is_on: Callable[[], bool]) -> Callable[..., Any]:
    """A forward pass for a PEFT layer whose switch costs nothing, and whose adapter costs two small products."""
    ordinary, base = layer.forward, layer.base_layer
    is_plain = "default" in layer.lora_A and not layer.lora_variant and not any(layer.lora_bias.values())
    if is_plain and isinstance(layer.lora_A["default"], nn.Linear):
        down, up, scale = layer.lora_A["default"].weight, layer.lora_B["default"].weight, layer.scaling["default"]
    else:
        return lambda *arguments, **named: (ordinary if is_on() else base)(*arguments, **named)

    def forward(rows: Tensor) -> Any:
        if not is_on():
            return base(rows)
        if not torch.is_inference_mode_enabled():
            return ordinary(rows)
        output = base(rows)
        narrow = nn.functional.linear(rows.to(down.dtype), down)
        return output.add_(nn.functional.linear(narrow, up), alpha=scale)

    return forward
