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
        if rows.requires_grad and torch.is_grad_enabled():
            return through_frozen(rows, self)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "none", [], "")
        return output

    @cached_property
    def transposed(self) -> "PackedProduct":
        return PackedProduct(self._weight.T)

    @cached_property
    def _packed(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight.detach().contiguous(), _USUAL_ROWS)


class _ThroughFrozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, product: Product) -> Tensor:
        context.product = product
        return product(rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.product.transposed(gradients[0].contiguous()), None


def through_frozen(rows: Tensor, product: Product) -> Tensor:
    """A product whose gradient flows to its input alone, by the product's `transposed`."""
    output: Tensor = _ThroughFrozen.apply(rows, product)  # type: ignore[no-untyped-call]
    return output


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
            if isinstance(layer.forward, _Float32Product):
                continue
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


def keep_logits_in_float32(module: Any) -> None:
    """Logits near 20 are 0.125 apart in bfloat16, which is a third of the gate's usual delta."""
    head = module.get_output_embeddings()
    if type(head) is nn.Linear and head.weight.dtype != torch.float32:
        head.forward = _Float32Product(head.weight.detach(), head.bias)  # type: ignore[method-assign,assignment]


class _Float32Product:
    """A product with 16-bit weights whose sums are not rounded back to 16 bits."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight, self._bias = weight, bias
        # Only CUDA has such a product. Elsewhere it takes a float32 copy of the weights.
        self._widened = None if weight.is_cuda else weight.float()

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.to(self._weight.device)
        if rows.requires_grad and torch.is_grad_enabled():
            return through_frozen(rows, self)
        if self._widened is None:
            sums = torch.mm(rows.flatten(0, -2), self._weight.T, out_dtype=torch.float32).view(*rows.shape[:-1], -1)
        else:
            sums = rows.float() @ self._widened.T
        return sums if self._bias is None else sums + self._bias

    def transposed(self, gradient: Tensor) -> Tensor:
        return gradient.to(self._weight.dtype) @ self._weight
