"""Keys and values that outlive a forward pass, always checked against the tokens they were computed from."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor

from engine.core.prompt import shared_length
from engine.models.local.tree import ROOT, TokenTree

SPARE_POSITIONS = 512
_PREFIXES_KEPT = 12


class KeyValueCache:
    """A context and, after it, the tree last computed. Valid for one version of the weights."""

    def __init__(self, weights_version: int) -> None:
        self.weights_version = weights_version
        self.is_view = False
        """Whether its buffer is a row of a `CacheStack`."""
        self.tokens: tuple[int, ...] = ()
        self._tree, self._filled = TokenTree(), 0
        # Each is (layers, heads, capacity, head size). The lean decoder needs one; a model's own layers, two each.
        self._buffers: list[Tensor] = []

    def reuse(self, tokens: tuple[int, ...]) -> int:
        """Keep the longest start of `tokens` that is here, following the tree too, and return its length."""
        kept = shared_length(self.tokens, tokens)
        slots = self._slots_along(tokens[kept:]) if kept == len(self.tokens) else []
        if slots != list(range(kept, kept + len(slots))):
            index = {device: torch.tensor(slots, device=device) for device in {part.device for part in self._buffers}}
            for buffer in self._buffers:
                buffer[:, :, kept : kept + len(slots)] = buffer.index_select(2, index[buffer.device])
        self.holds(tokens[: kept + len(slots)], TokenTree())
        return len(self.tokens)

    def take_tree(self, tokens: tuple[int, ...]) -> TokenTree | None:
        """The tree after exactly these tokens, to be grown. It counts as lost until `holds` gets it back."""
        if tokens != self.tokens:
            return None
        tree, self._tree = self._tree, TokenTree()
        tree.computed = len(tree.tokens)
        return tree

    def holds(self, tokens: tuple[int, ...], tree: TokenTree) -> None:
        """Note what the buffers contain, once a pass has succeeded."""
        self.tokens, self._tree, self._filled = tokens, tree, len(tokens) + len(tree.tokens)

    def reserve(self, index: int, past: int, count: int, shape: tuple[int, int, int], like: Tensor) -> Tensor:
        """A buffer's first `past` positions and `count` more to be filled. `shape` is layers, heads and head size."""
        layers, heads, size = shape
        if index == len(self._buffers):
            self._buffers.append(like.new_empty(layers, heads, 0, size))
        if self._buffers[index].shape[2] < past + count:
            grown = like.new_empty(layers, heads, past + count + SPARE_POSITIONS, size)
            grown[:, :, :past] = self._buffers[index][:, :, :past]
            self._buffers[index], self.is_view = grown, False
        return self._buffers[index][:, :, : past + count]

    def move_into(self, view: Tensor) -> None:
        """Make `view` the lean decoder's buffer, with the contents of the present one."""
        for buffer in self._buffers:
            # What lies past the contents was never written, and may be NaN.
            view[:, :, : self._filled] = buffer[:, :, : self._filled]
        self._buffers, self.is_view = [view], True

    def write(self, index: int, past: int, new: Tensor) -> Tensor:
        """Put new positions into a buffer after its first `past`, and return them all."""
        layers, heads, count, size = new.shape
        buffer = self.reserve(index, past, count, (layers, heads, size), new)
        buffer[:, :, past:] = new
        return buffer

    def copy_of_start(self, length: int) -> "KeyValueCache":
        copy = KeyValueCache(self.weights_version)
        copy.holds(self.tokens[:length], TokenTree())
        copy._buffers = [buffer[:, :, :length].clone() for buffer in self._buffers]
        return copy

    def _slots_along(self, tokens: Sequence[int]) -> list[int]:
        node, slots = ROOT, []
        for token in tokens:
            if (node, token) not in self._tree.children:
                break
            node = self._tree.children[node, token]
            slots.append(len(self.tokens) + node)
        return slots


class PrefixCache:
    """The prompt prefixes used most recently, from which new episodes start."""

    def __init__(self) -> None:
        self._prefixes: OrderedDict[tuple[int, tuple[int, ...]], KeyValueCache] = OrderedDict()

    def start_from(self, prefix: tuple[int, ...], weights_version: int) -> KeyValueCache:
        """A new cache with as much of the prefix as any kept one shares."""
        shared = {key: shared_length(key[1], prefix) for key in self._prefixes if key[0] == weights_version}
        if not shared:
            return KeyValueCache(weights_version)
        best = max(shared, key=shared.__getitem__)
        self._prefixes.move_to_end(best)
        return self._prefixes[best].copy_of_start(shared[best])

    def remember(self, prefix: tuple[int, ...], cache: KeyValueCache) -> None:
        if (cache.weights_version, prefix) not in self._prefixes:
            self._prefixes[cache.weights_version, prefix] = cache.copy_of_start(len(prefix))
        if len(self._prefixes) > _PREFIXES_KEPT:
            self._prefixes.popitem(last=False)

    def keep_only(self, *weights_versions: int) -> None:
        for key in [key for key in self._prefixes if key[0] not in weights_versions]:
            del self._prefixes[key]
