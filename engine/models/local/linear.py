"""Products with frozen weights, which a CPU does faster from a copy laid out once for oneDNN.

BLAS lays the weights out again at every call, which takes up to half of its time on the few rows of a step.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import psutil
import torch
from torch import Tensor, nn

Product = Callable[[Tensor], Tensor]
_SMALLEST_PACKED = 2**16
_USUAL_ROWS = 16


class PackedProduct:
    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._weight, self._bias = weight, bias

    def __call__(self, rows: Tensor) -> Tensor:
        output: Tensor = (
            _ThroughFrozen.apply(rows, self)  # type: ignore[no-untyped-call]
            if rows.requires_grad and torch.is_grad_enabled()
            else torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "none", [], "")
        )
        return output

    @cached_property
    def transposed(self) -> "PackedProduct":
        return PackedProduct(self._weight.T)

    @cached_property
    def _packed(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight.detach().contiguous(), _USUAL_ROWS)


class _ThroughFrozen(torch.autograd.Function):
    """A packed product whose gradient flows to its input alone."""

    @staticmethod
    def forward(context: Any, rows: Tensor, product: PackedProduct) -> Tensor:
        context.product = product
        return product(rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.product.transposed(gradients[0].contiguous()), None


def product_with(weight: Tensor, bias: Tensor | None, *, packed: bool) -> Product:
    if packed and weight.numel() >= _SMALLEST_PACKED:
        return PackedProduct(weight, bias)
    return partial(nn.functional.linear, weight=weight, bias=bias)


def worth_packing(module: nn.Module) -> bool:
    """Whether the model is on a CPU whose oneDNN takes its dtype, with memory to spare for two more copies."""
    weights = [layer.weight for layer in module.modules() if type(layer) is nn.Linear]
    fits = 4 * sum(weight.nbytes for weight in weights) < psutil.virtual_memory().available
    return fits and all(weight.is_cpu and _can_pack(weight.dtype) for weight in weights)


def pack_linear_layers(module: nn.Module) -> None:
    """Give a model's own linear layers packed products, where that pays."""
    if worth_packing(module):
        for layer in module.modules():
            if type(layer) is nn.Linear and layer.weight.numel() >= _SMALLEST_PACKED:
                layer.forward = PackedProduct(layer.weight, layer.bias)  # type: ignore[assignment]


@cache
def _can_pack(dtype: torch.dtype) -> bool:
    """The two operators are torch's own but not public, so try them first."""
    weight, rows = torch.arange(64.0).view(8, 8).remainder(5).to(dtype), torch.ones(2, 8, dtype=dtype)
    try:
        agrees = torch.equal(PackedProduct(weight)(rows), rows @ weight.T)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return agrees and bool(torch.backends.mkl.is_available())
