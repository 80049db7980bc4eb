"""llama.cpp's `llama-server`. It scores only the next token, so each node of the actions' tree is a request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from engine.core.cost import Bill
from engine.core.records import Usage
from engine.models.drafts import Tokens
from engine.models.hosted.exact.best_first import NextTokens, best_first
from engine.models.hosted.exact.route import Enough, Route, Scores, Writing, Written, WrongAnswerError, logprob

_LISTED = 64
_FORCE = 1000
# It sends null for a probability too small for a float32.
_LEAST_LOGPROB = -104.0
_Reply = tuple[str, list[int], list[tuple[int, float, dict[int, float]]]]
"""The text, its tokens, and for most of those: the id, its log-probability and the likeliest tokens'."""


@dataclass
class LlamaCppRoute(Route):
    vocabulary: int = 0
    options: dict[str, Any] = field(default_factory=dict)
    """For every request."""
    slots: Iterator[int] | None = None
    """Those that this role may use. The server's cache can outlive a change of adapter, so roles must share none."""

    def for_an_episode(self) -> Route:
        return replace(self, options=self.options | {"id_slot": next(self.slots)}) if self.slots else self

    async def write(self, usage: Usage, context: Tokens, writing: Writing) -> Written:
        options = {"n_probs": max(1, writing.alternatives), "stop": list(writing.stops), "seed": writing.seed}
        options |= {"temperature": writing.temperature, "top_p": writing.top_p}
        options |= {"json_schema": writing.schema} if writing.schema else {}
        text, tokens, entries = await self._complete(usage, context, writing.limit, options)
        likeliest = list(entries[0][2]) if entries else []
        # A token that ends inside a character, or that is part of a stop, has no entry.
        logprobs = [entries.pop(0)[1] if entries and entries[0][0] == token else 0.0 for token in tokens]
        return Written(text, tokens, logprobs, likeliest)

    async def score(
        self, usage: Usage, context: Tokens, continuations: Sequence[Tokens], enough: Enough | None
    ) -> Scores:
        async def ask(path: Tokens, wanted: Sequence[int]) -> NextTokens:
            # It reports nothing of a token that ends inside a character, so such a one is looked up in the whole list.
            is_whole = "\ufffd" not in self.chat.token_text(wanted[0])
            forced, listed = (wanted[0], _LISTED) if is_whole else (self.chat.encode(" a").tokens[0], self.vocabulary)
            options = {"n_probs": listed, "temperature": 0, "logit_bias": [[forced, _FORCE]]}
            _, tokens, entries = await self._complete(usage, context + path, 1, options)
            if tokens != [forced] or [entry[0] for entry in entries] not in ([forced], []):
                raise WrongAnswerError("returned other token ids than it was asked for")
            if not (entries and entries[0][2]):
                raise WrongAnswerError("left the log-probabilities out of its reply")
            _, own, top = entries[0]
            ceiling = min(top.values())
            return NextTokens({wanted[0]: ceiling} | top | {forced: own}, ceiling)

        return await best_first(continuations, ask, enough)

    async def _complete(self, usage: Usage, context: Tokens, limit: int, options: dict[str, Any]) -> _Reply:
        def read(reply: Any) -> tuple[_Reply, Bill]:
            if reply["tokens_evaluated"] != len(context):
                raise WrongAnswerError(f"read {reply['tokens_evaluated']} tokens of a prompt of {len(context)}")
            entries = [
                (int(one["id"]), _logprob(one), {int(top["id"]): _logprob(top) for top in one["top_logprobs"]})
                for one in reply.get("completion_probabilities", [])
            ]
            tokens, cached = list(map(int, reply["tokens"])), int(reply.get("timings", {}).get("cache_n", 0))
            return (str(reply["content"]), tokens, entries), Bill(len(context), len(tokens), cached)

        # No sampler but these two may run, whatever the server was started with.
        body = {"model": self.model, "prompt": context, "n_predict": limit, "samplers": ["temperature", "top_p"]}
        body |= {"cache_prompt": True, "return_tokens": True, "post_sampling_probs": False, "mirostat": 0}
        return await self._post(usage, "/completion", body | self.options | options, Bill(len(context), limit), read)


def _logprob(entry: Any) -> float:
    return _LEAST_LOGPROB if entry["logprob"] is None else max(_LEAST_LOGPROB, logprob(entry["logprob"]))
