"""A lean forward pass for Llama's architecture and its near relatives, over the weights that transformers loaded.

transformers' layers spend longer in Python than a GPU needs for their arithmetic. This pass makes about a quarter as
many calls: it joins the projections that share an input, and prepares once a pass what every layer needs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import gelu, rms_norm, silu
from torch.utils.checkpoint import checkpoint

from engine.models.local.architecture import Architecture, Layer, projections
from engine.models.local.attention import Layout
from engine.models.local.linear import Product, product_with, worth_packing
from engine.models.local.lora import adapted_layers, low_rank
from engine.models.local.projection import MakeProduct, Projection, Projections
from engine.models.local.stack import Attention, CacheStack

Attend = Callable[[Tensor], Tensor]
"""Takes a layer's heads as (rows, heads, head size), before they are rotated."""


class Player(Protocol):
    """The decoder under one version of the weights, for passes that use caches and need no gradient."""

    def __call__(self, layout: Layout, rows: Sequence[int]) -> Tensor:
        """The logits of those rows."""


class Decoder:
    """In torch's operators, for any device. Create it before any adapter is attached."""

    def __init__(self, module: Any, make: MakeProduct | None = None) -> None:
        self._module, self.architecture = module, Architecture(module)
        make = make or partial(product_with, packed=worth_packing(module))
        head = module.lm_head
        # In 16 bits, the model's own head is the one that `keep_logits_in_float32` has changed.
        self.head: Product = make(head.weight, head.bias) if head.weight.dtype == torch.float32 else head.forward
        self._frozen = [[Projection.joining(group, make) for group in layer] for layer in projections(module)]

    def projections(self, adapter: str | None) -> Projections | None:
        """With that adapter added, or None if it is of a kind that only PEFT can apply."""
        if adapter is None:
            return self._frozen
        groups = projections(self._module)
        updates = [[[low_rank(one, adapter) for one in group] for group in layer] for layer in groups]
        found = sum(update is not None for layer in updates for group in layer for update in group)
        if found != len(adapted_layers(self._module, adapter)):
            return None
        return [list(map(Projection.adapted, *layer)) for layer in zip(self._frozen, groups, updates, strict=True)]

    def player(self, projections: Projections) -> Player:
        return partial(self.logits, projections=projections, stack=CacheStack())

    def logits(
        self,
        layout: Layout,
        rows: Sequence[int],
        projections: Projections,
        stack: CacheStack | None = None,
        *,
        checkpointed: bool = False,
    ) -> Tensor:
        """The logits of those rows. If `checkpointed`, the backward pass computes each layer again."""
        layers, last_norm = self.architecture.layers, self.architecture.final_norm
        given = torch.tensor([*layout.tokens, *layout.positions, *rows], device=last_norm.device)
        tokens, positions, read = given.split([len(layout.tokens), len(layout.tokens), len(rows)])
        states = self.architecture.embed(tokens)
        run = partial(checkpoint, self._run_layer, use_reentrant=False) if checkpointed else self._run_layer
        for layer, own, attend in zip(
            layers, projections, self._attends(layout, positions, stack, states), strict=True
        ):
            states = run(states, layer, own, attend, read if layer is layers[-1] else None)
        return self.head(self._norm(states, last_norm))

    def _run_layer(
        self, states: Tensor, layer: Layer, own: Sequence[Projection], attend: Attend, read: Tensor | None
    ) -> Tensor:
        to_heads, from_heads, widen, narrow = own
        heads = to_heads(self._norm(states, layer.before_attention)).view(len(states), -1, self.architecture.heads.size)
        if layer.of_heads is not None:
            normed, values = heads.tensor_split([len(layer.of_heads)], 1)
            normed = rms_norm(normed, normed.shape[2:], eps=self.architecture.epsilon) * layer.of_heads
            heads = torch.cat([normed.to(values.dtype), values], 1)
        states = states + self._norm(from_heads(attend(heads)), layer.after_attention)
        if read is not None:
            states = states[read]
        return states + self._norm(narrow(self._gate(widen(self._norm(states, layer.before_mlp)))), layer.after_mlp)

    def _norm(self, rows: Tensor, factors: Tensor | None) -> Tensor:
        if factors is None:
            return rows
        if factors.dtype != rows.dtype:
            return self._norm(rows.to(factors.dtype), factors).to(rows.dtype)
        return rms_norm(rows, factors.shape, factors, self.architecture.epsilon)

    def _gate(self, rows: Tensor) -> Tensor:
        gates, values = rows.chunk(2, 1)
        return (gelu(gates, approximate="tanh") if self.architecture.is_gemma else silu(gates)) * values

    def _attends(self, layout: Layout, positions: Tensor, stack: CacheStack | None, like: Tensor) -> list[Attend]:
        queries, keys, size, scale = self.architecture.heads
        factors = {rotation: self._rotary_factors(rotation, positions) for rotation in self.architecture.rotations}

        def attend(layer: Layer, attention: Attention, heads: Tensor) -> Tensor:
            if layer.rotation:
                cos, sin = factors[layer.rotation]
                heads = torch.addcmul(heads * cos, heads.roll(size // 2, 2), sin)
            query, new = heads.split_with_sizes((queries, 2 * keys), 1)
            return attention(query, new, scale, layer.window)

        pairs = zip(self.architecture.layers, self._attentions(layout, stack, like), strict=True)
        return [partial(attend, layer, attention) for layer, attention in pairs]

    def _rotary_factors(self, rotation: str, positions: Tensor) -> tuple[Tensor, Tensor]:
        """For every head. The value heads get those of no rotation, so one call serves them all."""
        queries, keys, *_ = self.architecture.heads
        cos, sin = self.architecture.turns(rotation, positions)[:, None].chunk(2, 2)
        rotated = torch.arange(queries + 2 * keys, device=positions.device)[:, None] < queries + keys
        return torch.cat([cos, cos], 2).where(rotated, 1), torch.cat([-sin, sin], 2).where(rotated, 0)

    def _attentions(self, layout: Layout, stack: CacheStack | None, like: Tensor) -> list[Attention]:
        """Each layer's attention, which also stores the new keys and values. A pass with no `stack` has no caches."""

        def uncached(query: Tensor, new: Tensor, scale: float, window: int | None) -> Tensor:
            keys, values = map(layout.with_shared_starts, new.transpose(0, 1)[None].chunk(2, 1))
            return layout.attend(query, keys, values, scale, window)

        def cached(
            views: Sequence[Sequence[Tensor]], query: Tensor, new: Tensor, scale: float, window: int | None
        ) -> Tensor:
            places, keys, values = views
            torch.split_with_sizes_copy(new, layout.lengths, out=tuple(places))
            return layout.attend(query, keys, values, scale, window)

        if stack is None:
            return [uncached] * len(self.architecture.layers)
        shape, key_heads = self.architecture.cache_shape, self.architecture.heads.keys
        if stacked := stack.attentions(layout.sequences, shape, like):
            return stacked
        places, keys, values = [], [], []
        for sequence in layout.sequences:
            assert sequence.cache is not None
            buffer = sequence.cache.reserve(0, sequence.cached, len(sequence), shape, like)
            places.append(buffer[:, :, sequence.cached :].transpose(1, 2).unbind())
            keys.append(buffer[:, :key_heads].split(1))
            values.append(buffer[:, key_heads:].split(1))
        by_layer = (zip(*views, strict=True) for views in (places, keys, values))
        return [partial(cached, views) for views in zip(*by_layer, strict=True)]
