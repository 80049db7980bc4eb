"""Lay what may follow a context out as a prefix tree, so that what the candidates share is computed once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine.models.requests import Branch

ROOT = -1


class TokenTree:
    """Nodes come after their parents. `ROOT` is the context's last token."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.parents: list[int] = []
        self.children: dict[tuple[int, int], int] = {}
        self.computed = 0
        """How many of the nodes an earlier pass left in the cache."""
        # For each node, one bit for itself and one for each ancestor.
        self._lineages: list[int] = []

    def add(self, branch: Branch) -> tuple[int, list[list[int]]]:
        """The nodes whose outputs predict the branch's next token, and each token of each of its continuations.

        A continuation's last token is only predicted and never read, so it has no node.
        """
        tip = ROOT
        for depth, token in enumerate(branch.tokens, 1):
            tip = self._child(tip, token, is_read=depth == len(branch.tokens))
        return tip, [self._path(tip, continuation[:-1]) for continuation in branch.continuations]

    def ancestry(self, start: int, end: int) -> NDArray[np.bool_]:
        """For each node from `start` to `end`, which of the nodes before `end` it may see."""
        width = (end + 7) // 8
        packed = b"".join(lineage.to_bytes(width, "little") for lineage in self._lineages[start:end])
        bits = np.unpackbits(np.frombuffer(packed, np.uint8).reshape(-1, width), axis=1, bitorder="little")
        return bits[:, :end].astype(bool)

    def _path(self, start: int, tokens: Sequence[int]) -> list[int]:
        path = [start]
        for token in tokens:
            path.append(self._child(path[-1], token, is_read=True))
        return path

    def _child(self, parent: int, token: int, *, is_read: bool) -> int:
        node = self.children.get((parent, token))
        # A cache holds keys and values but no outputs, so an old node that is to be read is computed again.
        if node is None or (is_read and node < self.computed):
            node = self.children[parent, token] = len(self.tokens)
            self.tokens.append(token)
            self.parents.append(parent)
            self.depths.append(1 if parent == ROOT else self.depths[parent] + 1)
            self._lineages.append(1 << node | (0 if parent == ROOT else self._lineages[parent]))
        return node
