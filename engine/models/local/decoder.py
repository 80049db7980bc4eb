"""A lean forward pass for Llama's architecture and its near relatives, over the weights that transformers loaded.

transformers' layers spend longer in Python than a GPU needs for their arithmetic. This pass makes about a quarter as
many calls: it joins the projections that share an input, and prepares once a pass what every layer needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear, rms_norm, silu
from torch.utils.checkpoint import checkpoint

from engine.models.local.attention import Layout
from engine.models.local.linear import Product, product_with, worth_packing
from engine.models.local.lora import LowRank, adapted_layers, low_rank
from engine.models.local.stack import Attention, CacheStack

_ARCHITECTURES = ("llama", "mistral", "qwen2")
_JOINED = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)


@dataclass(frozen=True)
class _Layer:
    attention_norm: Tensor
    mlp_norm: Tensor
    window: int | None
    products: Sequence[Product]
    """One for each group of `_JOINED`."""


def suits_decoder(module: Any) -> bool:
    """Whether the model is of a known architecture, unquantised and on one device."""
    if module.config.model_type not in _ARCHITECTURES or module.config.hidden_act != "silu":
        return False
    projections = [layer.get_submodule(name) for layer in module.model.layers for group in _JOINED for name in group]
    devices = {parameter.device for parameter in module.parameters()}
    return len(devices) == 1 and all(type(projection) is nn.Linear for projection in projections)


class Decoder:
    """Create it before any adapter is attached."""

    def __init__(self, module: Any) -> None:
        self._module, self._model, config = module, module.model, module.config
        self._heads, self._key_heads = config.num_attention_heads, config.num_key_value_heads
        self._size, self._epsilon = self._model.layers[0].self_attn.head_dim, config.rms_norm_eps
        packed = worth_packing(module)
        self._head = product_with(module.lm_head.weight, module.lm_head.bias, packed=packed)
        self._embeddings = self._model.embed_tokens.weight
        window = config.sliding_window if config.model_type == "mistral" else None
        self._layers = [
            _Layer(
                layer.input_layernorm.weight,
                layer.post_attention_layernorm.weight,
                getattr(layer.self_attn, "sliding_window", window),
                [_joined(list(map(layer.get_submodule, group)), packed) for group in _JOINED],
            )
            for layer in self._model.layers
        ]

    def products(self, adapter: str | None) -> list[Sequence[Product]] | None:
        """Each layer's products with that adapter added, or None if it is of a kind that only PEFT can apply.

        They hold copies of the adapter's matrices, so they serve until its weights change.
        """
        if adapter is None:
            return [layer.products for layer in self._layers]
        groups = [[list(map(layer.get_submodule, group)) for group in _JOINED] for layer in self._model.layers]
        updates = [[[low_rank(one, adapter) for one in group] for group in layer] for layer in groups]
        found = sum(update is not None for layer in updates for group in layer for update in group)
        if found != len(adapted_layers(self._module, adapter)):
            return None
        return [
            list(map(_adapted, layer.products, projections, parts))
            for layer, projections, parts in zip(self._layers, groups, updates, strict=True)
        ]

    def logits(
        self,
        layout: Layout,
        rows: Sequence[int],
        products: list[Sequence[Product]],
        stack: CacheStack | None = None,
        *,
        checkpointed: bool = False,
    ) -> Tensor:
        """The logits of those rows. If `checkpointed`, the backward pass computes each layer again."""
        given = torch.tensor([*layout.tokens, *layout.positions, *rows], device=self._embeddings.device)
        tokens, positions, read = given.split([len(layout.tokens), len(layout.tokens), len(rows)])
        states = embedding(tokens, self._embeddings)
        rotation, run = self._rotation(states, positions), self._run_layer
        if checkpointed:
            run = partial(checkpoint, run, use_reentrant=False)
        for layer, own, attend in zip(self._layers, products, self._attentions(layout, stack, states), strict=True):
            states = run(states, layer, own, rotation, attend, read if layer is self._layers[-1] else None)
        return self._head(rms_norm(states, states.shape[1:], self._model.norm.weight, self._epsilon))

    def _run_layer(
        self,
        states: Tensor,
        layer: _Layer,
        products: Sequence[Product],
        rotation: tuple[Tensor, Tensor],
        attend: Attention,
        read: Tensor | None,
    ) -> Tensor:
        (to_heads, from_heads, widen, narrow), (cos, sin), (count, width) = products, rotation, states.shape
        heads = to_heads(rms_norm(states, (width,), layer.attention_norm, self._epsilon)).view(count, -1, self._size)
        heads = torch.addcmul(heads * cos, heads.roll(self._size // 2, 2), sin)
        queries, keys_and_values = heads.split_with_sizes((self._heads, 2 * self._key_heads), 1)
        states = states + from_heads(attend(queries, keys_and_values, layer.window))
        if read is not None:
            states = states[read]
        gate, up = widen(rms_norm(states, (width,), layer.mlp_norm, self._epsilon)).chunk(2, 1)
        return states + narrow(silu(gate) * up)

    def _rotation(self, like: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Rotary factors for every head. The value heads get those of no rotation, so one call serves them all."""
        cos, sin = (part[0, :, None] for part in self._model.rotary_emb(like, positions[None]))
        sin = torch.cat([-sin[..., : self._size // 2], sin[..., self._size // 2 :]], 2)
        rotated = torch.arange(self._heads + 2 * self._key_heads, device=like.device) < self._heads + self._key_heads
        return cos.where(rotated[:, None], 1), sin.where(rotated[:, None], 0)

    def _attentions(self, layout: Layout, stack: CacheStack | None, like: Tensor) -> list[Attention]:
        """Each layer's attention, which also stores the new keys and values. A pass with no `stack` has no caches."""

        def uncached(query: Tensor, new: Tensor, window: int | None) -> Tensor:
            keys, values = map(layout.with_shared_starts, new.transpose(0, 1)[None].chunk(2, 1))
            return layout.attend(query, keys, values, None, window)

        def cached(views: tuple[tuple[Tensor, ...], ...], query: Tensor, new: Tensor, window: int | None) -> Tensor:
            places, keys, values = views
            torch.split_with_sizes_copy(new, layout.lengths, out=places)
            return layout.attend(query, keys, values, None, window)

        if stack is None:
            return [uncached] * len(self._layers)
        shape, places, keys, values = (len(self._layers), 2 * self._key_heads, self._size), [], [], []
        if stacked := stack.attentions(layout.sequences, shape, like):
            return stacked
        for sequence in layout.sequences:
            assert sequence.cache is not None
            buffer = sequence.cache.reserve(0, sequence.cached, len(sequence), shape, like)
            places.append(buffer[:, :, sequence.cached :].transpose(1, 2).unbind())
            keys.append(buffer[:, : self._key_heads].split(1))
            values.append(buffer[:, self._key_heads :].split(1))
        by_layer = (zip(*views, strict=True) for views in (places, keys, values))
        return [partial(cached, views) for views in zip(*by_layer, strict=True)]


def _joined(projections: list[nn.Linear], packed: bool) -> Product:
    """One product for projections of the same input. Their weights become views of its own, so none is held twice."""
    weight = torch.cat([one.weight for one in projections]) if len(projections) > 1 else projections[0].weight
    for one, part in zip(projections, weight.split([one.out_features for one in projections]), strict=True):
        one.weight.data = part
    bias = None if projections[0].bias is None else torch.cat([one.bias for one in projections])
    return product_with(weight, bias, packed=packed)


def _adapted(product: Product, projections: list[nn.Linear], updates: list[LowRank | None]) -> Product:
    """The product plus its projections' low-rank updates, which cost two small products between them."""
    present = [update for update in updates if update]
    if not present:
        return product
    down = torch.cat([update.down for update in present])
    blocks = zip(projections, updates, strict=True)
    up = torch.block_diag(*(one.up * one.scale if one else down.new_empty(to.out_features, 0) for to, one in blocks)).T
    drops_out = any(isinstance(update.dropout, nn.Dropout) and update.dropout.training for update in present)

    def adapted(rows: Tensor) -> Tensor:
        output, rows = product(rows), rows.to(down.dtype)
        if drops_out:
            reduced = torch.cat([linear(update.dropout(rows), update.down) for update in present], 1)
        else:
            reduced = linear(rows, down)
        return output.addmm_(reduced, up) if output.dtype == up.dtype else output.add_(reduced @ up)

    return adapted
