"""Lay candidate continuations out as a prefix tree, so that what they share is computed once."""

from collections.abc import Sequence

ROOT = -1


class ActionTree:
    """Nodes come after their parents. `ROOT` is the context's last token.

    A continuation's last token is only predicted and never read, so it has no node.
    """

    def __init__(self, continuations: Sequence[Sequence[int]]) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self.children: dict[tuple[int, int], int] = {}
        self.predictors = [self._add(continuation) for continuation in continuations]
        """For each token of each continuation, the node whose output predicts it."""

    def _add(self, continuation: Sequence[int]) -> list[int]:
        path = [ROOT]
        for token in continuation[:-1]:
            if (path[-1], token) not in self.children:
                self.children[path[-1], token] = len(self.tokens)
                self.tokens.append(token)
                self.parents.append(path[-1])
                self.depths.append(len(path))
            path.append(self.children[path[-1], token])
        return path
