"""Attention over several contexts packed into one row, each with its own cache and action tree.

It is registered with transformers as an attention implementation, so the model's own layers do everything else.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from engine.models.local.cache import KeyValueCache
from engine.models.local.tree import TokenTree

TREE_ATTENTION = "sag_tree"
# Up to here it is cheaper to repeat the mask for each query head than to repeat the keys and values.
_FEW_QUERIES = 256
_UNSUPPORTED_ARGUMENTS = ("softcap", "s_aux", "sinks", "position_bias", "alibi")


@dataclass
class PackedSequence:
    """One context's share of a pass: what its cache lacks of its tokens, and then of its tree."""

    context: tuple[int, ...]
    tree: TokenTree = field(default_factory=TokenTree)
    cache: KeyValueCache | None = None
    past: int = 0
    """How many of the context's tokens are in the cache or, without one, at the start of the pass."""

    def __post_init__(self) -> None:
        self.tokens = [*self.context[self.past :], *self.tree.tokens[self.tree.computed :]]
        self.cached = self.past + self.tree.computed
        self._masks: dict[tuple[int | None, torch.device], Tensor | None] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def positions(self) -> list[int]:
        return [*range(self.past, len(self.context)), *self._node_positions()[self.tree.computed :]]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
        """Each tensor is (1, heads, positions, head size). Several query heads may share a key head."""
        _, heads, count, size = query.shape
        repeats = group = heads // key.shape[1]
        if count <= _FEW_QUERIES:
            query = query.reshape(1, -1, group * count, size)
        else:
            key, value, repeats = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1), 1
        if (window, query.device) not in self._masks:
            self._masks[window, query.device] = self._mask(window, repeats, query)
        mask = self._masks[window, query.device]
        output = scaled_dot_product_attention(
            query, key, value, mask, is_causal=mask is None and count > 1, scale=scale
        )
        return output.reshape(1, heads, count, -1)

    def _node_positions(self) -> list[int]:
        return [len(self.context) - 1 + depth for depth in self.tree.depths]

    def _mask(self, window: int | None, repeats: int, like: Tensor) -> Tensor | None:
        """None where attention is plainly causal, or one token sees everything."""
        count, nodes, device = len(self), len(self.tree.tokens), like.device
        if window is not None and window >= self.cached + count:
            window = None
        if window is None and not nodes and (count == 1 or (self.past == 0 and repeats == 1)):
            return None
        visible = torch.ones(count, self.cached + count, dtype=torch.bool, device=device).tril_(self.cached)
        if nodes:
            visible[self.tree.computed - nodes :, -nodes:] = torch.from_numpy(self.tree.ancestry()).to(device)
        if window is not None:
            positions = torch.tensor([*range(len(self.context)), *self._node_positions()], device=device)
            visible &= positions[self.cached :, None] - positions < window
        return like.new_full(visible.shape, -torch.inf).masked_fill_(visible, 0).repeat(repeats, 1)


@dataclass
class Layout:
    """The spans of one pass, handed to every layer in turn."""

    sequences: list[PackedSequence]
    windows: list[int | None] = field(default_factory=list)
    """The sliding window of each layer that has run."""


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: Layout,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **arguments: Any,
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(arguments.get(name) is not None for name in _UNSUPPORTED_ARGUMENTS):
        raise NotImplementedError("its attention has terms beyond a causal or sliding mask")
    layer = len(layout.windows)
    layout.windows.append(sliding_window)
    outputs, lengths = [], [len(sequence) for sequence in layout.sequences]
    for sequence, queries, keys, values in zip(
        layout.sequences, query.split(lengths, 2), key.split(lengths, 2), value.split(lengths, 2), strict=True
    ):
        if sequence.cache is not None:
            keys, values = sequence.cache.write(layer, sequence.cached, keys, values)
        elif sequence.past:
            keys = torch.cat([key[:, :, : sequence.past], keys], 2)
            values = torch.cat([value[:, :, : sequence.past], values], 2)
        outputs.append(sequence.attend(queries, keys, values, scaling, sliding_window).transpose(1, 2))
    return torch.cat(outputs, 1), None


def fused_kernels() -> AbstractContextManager[object]:
    """All of torch's attention kernels but cuDNN's, which plans anew for each length, and lengths rarely repeat."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


AttentionInterface.register(TREE_ATTENTION, tree_attention)
