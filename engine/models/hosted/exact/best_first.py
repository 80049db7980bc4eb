"""Score a tree of continuations where each node costs a request: the likeliest first, and only as far as is needed."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from engine.models.drafts import Tokens
from engine.models.hosted.exact.route import Enough, Scores


@dataclass(frozen=True)
class NextTokens:
    logprobs: dict[int, float]
    """Of the first token that was asked for, and of any others."""
    ceiling: float = 0.0
    """The most that a token which is not among them can have."""


Ask = Callable[[Tokens, Sequence[int]], Awaitable[NextTokens]]
"""Takes a path from the context, and the tokens after it that are wanted."""


async def best_first(continuations: Sequence[Tokens], ask: Ask, enough: Enough | None) -> Scores:
    """It goes on at least until the two likeliest are known and, with no `enough`, until all are."""
    nodes: dict[Tokens, NextTokens] = {}
    while True:
        rows, stops = zip(*(_so_far(one, nodes) for one in continuations), strict=True)
        sharing = Counter(stops)
        scores = Scores(list(rows), {number: sharing[stop] for number, stop in enumerate(stops) if stop is not None})
        # Of equals, the finished come first, and then the longer paths, whose start the server still holds.
        ranked = sorted(range(len(rows)), key=lambda at: (-sum(rows[at]), at in scores.groups, -len(stops[at] or ())))
        unfinished = [number for number in ranked if number in scores.groups]
        if not unfinished or (enough and unfinished[0] not in ranked[:2] and enough(scores)):
            return scores
        stop = stops[unfinished[0]]
        assert stop is not None
        is_unlisted = bool(stop) and stop[-1] not in nodes[stop[:-1]].logprobs
        path = stop[:-1] if is_unlisted else stop
        wanted = [continuations[number][len(path)] for number in unfinished if stops[number] == stop]
        answer = await ask(path, list(dict.fromkeys(wanted)))
        nodes[path] = NextTokens(answer.logprobs | (nodes[path].logprobs if is_unlisted else {}), answer.ceiling)


def _so_far(continuation: Tokens, nodes: dict[Tokens, NextTokens]) -> tuple[list[float], Tokens | None]:
    """The most that each of its tokens can have, and the path at which knowledge of it stops, if it does."""
    row = [0.0] * len(continuation)
    for depth, token in enumerate(continuation):
        if (node := nodes.get(continuation[:depth])) is None:
            return row, continuation[:depth]
        row[depth] = node.logprobs.get(token, node.ceiling)
        if token not in node.logprobs:
            return row, continuation[: depth + 1]
    return row, None
