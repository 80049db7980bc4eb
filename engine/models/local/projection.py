"""Projections of one input as a single product, with an adapter's updates as two small ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from engine.models.local.linear import Product
from engine.models.local.lora import LowRank

MakeProduct = Callable[[Tensor, Tensor | None], Product]
"""Takes a weight and a bias."""


@dataclass(frozen=True)
class Update:
    """Copies of several low-rank updates' matrices, joined. They serve until the adapter's weights change."""

    parts: Sequence[LowRank]
    down: Tensor
    up: Tensor

    def add_to(self, output: Tensor, rows: Tensor) -> Tensor:
        rows = rows.to(self.down.dtype)
        if any(isinstance(part.dropout, nn.Dropout) and part.dropout.training for part in self.parts):
            reduced = torch.cat([linear(part.dropout(rows), part.down) for part in self.parts], 1)
        else:
            reduced = linear(rows, self.down)
        up = self.up.T
        return output.addmm_(reduced, up) if output.dtype == up.dtype else output.add_(reduced @ up)


@dataclass(frozen=True)
class Projection:
    frozen: Product
    update: Update | None = None

    @classmethod
    def joining(cls, layers: Sequence[nn.Linear], make: MakeProduct) -> "Projection":
        """The layers' weights become views of the product's own, so none is held twice."""
        weight = torch.cat([one.weight for one in layers]) if len(layers) > 1 else layers[0].weight
        for one, part in zip(layers, weight.split([one.out_features for one in layers]), strict=True):
            one.weight.data = part
        return cls(make(weight, None if layers[0].bias is None else torch.cat([one.bias for one in layers])))

    def adapted(self, layers: Sequence[nn.Linear], updates: Sequence[LowRank | None]) -> "Projection":
        if not (present := [update for update in updates if update]):
            return self
        down = torch.cat([update.down for update in present])
        pairs = zip(layers, updates, strict=True)
        blocks = [one.up * one.scale if one else down.new_empty(layer.out_features, 0) for layer, one in pairs]
        return replace(self, update=Update(present, down, torch.block_diag(*blocks)))

    def __call__(self, rows: Tensor) -> Tensor:
        return self.update.add_to(self.frozen(rows), rows) if self.update else self.frozen(rows)


Projections = Sequence[Sequence[Projection]]
"""For each layer: to the heads, from the heads, into the feed-forward layer, and out of it."""
