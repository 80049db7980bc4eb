"""Guess a text's next tokens from n-grams of its prompt and of earlier outputs, so that one pass can check them all."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

Tokens = tuple[int, ...]
# How far a guess is backed: by the length of its match in the prompt, by that in the outputs, and by its share there.
_Evidence = tuple[int, int, int]

_ORDERS = (8, 5, 3, 2, 1)
_LONGEST = _ORDERS[0]
_RIVALS = 4
_MOST_TOKENS = 32
_MOST_NGRAMS = 20_000
# How many tries the first estimate of a hit rate counts for.
_PRIOR_TRIES = 2
_LEAST_CHANCE, _LEAST_CHANCE_IN_A_CROWD = 0.15, 0.6


def least_chance(crowd: int) -> float:
    """How likely a token must be to be drafted. Rows cost more, relative to the pass, as more texts share it."""
    return min(_LEAST_CHANCE * math.sqrt(crowd), _LEAST_CHANCE_IN_A_CROWD)


def searchable(tokens: Sequence[int]) -> str:
    """The tokens as one character each, which lets `str` do the searching."""
    return "".join(map(chr, tokens))


class Drafter:
    """One role's drafts in one run.

    It keeps score of its guesses, drafted or not. So it stops drafting where they miss, and starts again for nothing.
    """

    def __init__(self) -> None:
        self._followers: dict[str, Counter[int]] = {}
        self._hits: Counter[_Evidence] = Counter()
        self._tries: Counter[_Evidence] = Counter()

    def draft(self, text: str, least: float, ends: Callable[[Tokens], bool]) -> dict[Tokens, float]:
        """The likeliest continuations of a `searchable` text, with their chances. Each comes after its own prefixes.

        A continuation that `ends` grows no further.
        """
        drafts: dict[Tokens, float] = {}
        frontier: list[tuple[float, Tokens]] = [(-1.0, ())]
        while frontier and len(drafts) <= _MOST_TOKENS:
            negated, path = heapq.heappop(frontier)
            drafts[path] = -negated
            if not (path and ends(path)):
                for token, evidence in self._guesses(text, text[-_LONGEST:] + searchable(path)):
                    if (chance := drafts[path] * self._hit_rate(evidence)) >= least:
                        heapq.heappush(frontier, (-chance, (*path, token)))
        return drafts

    def learn(self, text: str, token: int) -> None:
        """Note that the model chose this token after the text."""
        for guess, evidence in self._guesses(text, text[-_LONGEST:]):
            self._tries[evidence] += 1
            self._hits[evidence] += guess == token
        for order in _ORDERS:
            # Put back last, so that the n-grams that go first are those unused for longest.
            followers = self._followers[text[-order:]] = self._followers.pop(text[-order:], Counter())
            followers[token] += 1
        while len(self._followers) > _MOST_NGRAMS:
            del self._followers[next(iter(self._followers))]

    def _guesses(self, text: str, tail: str) -> Iterator[tuple[int, _Evidence]]:
        """What followed the longest matches of `tail`: its latest in the text, and its commonest in the outputs."""
        in_text: dict[int, int] = defaultdict(int)
        end, match = len(text) - 1, 0
        for order in reversed(_ORDERS):
            if order > len(tail) or (start := text.rfind(tail[-order:], 0, end)) < 0:
                break
            end, match = start + order, order
        if match:
            in_text[ord(text[end])] = match
        order = next((order for order in _ORDERS if tail[-order:] in self._followers), 0)
        followers = self._followers[tail[-order:]] if order else Counter()
        total = followers.total() + 0.5
        for token in dict.fromkeys([*in_text, *(token for token, _ in followers.most_common(_RIVALS))]):
            yield token, (in_text[token], order if token in followers else 0, int(6 * followers[token] / total))

    def _hit_rate(self, evidence: _Evidence) -> float:
        in_text, _, sixths = evidence
        prior = max(in_text / (in_text + 2), (sixths + 0.5) / 6)
        # Kinds of evidence that are still untried start from how guesses have fared in all.
        prior *= min(1.0, 2 * (self._hits.total() + 2) / (self._tries.total() + 4))
        return (self._hits[evidence] + _PRIOR_TRIES * prior) / (self._tries[evidence] + _PRIOR_TRIES)
