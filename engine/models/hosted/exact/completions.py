"""Routes over OpenAI's `/completions`: vLLM's, which reads its prefix cache, and `echo`, which any server may have."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from engine.core.cost import Bill
from engine.core.records import Usage
from engine.models.drafts import Tokens
from engine.models.hosted.exact.route import Answer, Enough, Route, Scores, Writing, Written, WrongAnswerError, logprob
from engine.models.hosted.replies import bill_of

_MOST_ALTERNATIVES = 20
# vLLM 0.30 takes no more ids in a request. The limit on prompts is ours.
_MOST_IDS = _MOST_PROMPTS = 128


@dataclass
class EchoRoute(Route):
    """Each action is sent after the whole prompt, and the server repeats them with their log-probabilities."""

    as_text: bool = False
    """For a server that takes no token ids. The tokens that it finds at the end are checked against ours."""

    async def write(self, usage: Usage, context: Tokens, writing: Writing) -> Written:
        def read(choices: list[Any], _: int) -> Written:
            text, given = str(choices[0]["text"]), choices[0]["logprobs"]
            tokens = self._tokens(text, given["tokens"])
            logprobs = [logprob(one) for one in given["token_logprobs"][: len(tokens)]]
            first = (given.get("top_logprobs") or [None])[0] or {}
            likeliest = [self._tokens(one, [one]) for one in sorted(first, key=lambda one: -first[one])]
            logprobs += [0.0] * (len(tokens) - len(logprobs))
            return Written(text, tokens, logprobs, [one[0] for one in likeliest if len(one) == 1])

        options: dict[str, Any] = {"temperature": writing.temperature, "top_p": writing.top_p, "seed": writing.seed}
        options |= {"logprobs": min(max(1, writing.alternatives), _MOST_ALTERNATIVES), **self._own_options(writing)}
        options |= {"stop": list(writing.stops)} if writing.stops else {}
        return await self._complete(usage, [context], writing.limit, options, read)

    async def score(
        self, usage: Usage, context: Tokens, continuations: Sequence[Tokens], enough: Enough | None
    ) -> Scores:
        rows: list[list[float]] = []
        for start in range(0, len(continuations), step := 1 if self.as_text else _MOST_PROMPTS):
            rows += await self._echoed(usage, context, continuations[start : start + step])
        return Scores(rows)

    async def _echoed(self, usage: Usage, context: Tokens, continuations: Sequence[Tokens]) -> list[list[float]]:
        def read(choices: list[Any], written: int) -> list[list[float]]:
            return [
                self._tail(choice["logprobs"], written, one) for choice, one in zip(choices, continuations, strict=True)
            ]

        # Some servers take a limit of 0 for none.
        options = {"echo": True, "logprobs": 1, "temperature": 0}
        return await self._complete(usage, [context + one for one in continuations], 1, options, read)

    def _tail(self, given: Any, written: int, continuation: Tokens) -> list[float]:
        """The continuation's log-probabilities, which come last but for a token that the server may have written."""
        ours, theirs = (
            [_letters(self._spelling(token)) for token in continuation],
            list(map(_letters, given["tokens"])),
        )
        if len(theirs) <= len(ours):
            raise WrongAnswerError("ignores `echo`")
        for end in (len(theirs) - 1, len(theirs)) if written else (len(theirs),):
            found = theirs[max(0, end - len(ours)) : end]
            # A control token may be echoed with no text.
            if len(found) == len(ours) and all(
                one == own or (not one and token in self.chat.special_ids)
                for one, own, token in zip(found, ours, continuation, strict=True)
            ):
                return list(map(logprob, given["token_logprobs"][end - len(ours) : end]))
        raise WrongAnswerError("echoed other tokens than it was sent")

    def _tokens(self, text: str, spelled: Sequence[str]) -> Tokens:
        return self.chat.encode(text).tokens

    def _spelling(self, token: int) -> str:
        return self.chat.token_text(token)

    def _own_options(self, writing: Writing) -> dict[str, Any]:
        """The server that takes only text, llama-cpp-python's, penalises and prunes unless it is told not to."""
        return {"repeat_penalty": 1, "top_k": 0, "min_p": 0} if self.as_text else {}

    def _for_every_request(self) -> dict[str, Any]:
        return {"model": self.adapter or self.model}

    async def _complete(
        self,
        usage: Usage,
        prompts: list[Tokens],
        limit: int,
        options: dict[str, Any],
        read: Callable[[list[Any], int], Answer],
    ) -> Answer:
        """`read` gets the choices in the prompts' order, and how many tokens were written in all."""
        most = Bill(sum(map(len, prompts)), limit * len(prompts))

        def read_all(reply: Any) -> tuple[Answer, Bill]:
            choices, bill = sorted(reply["choices"], key=lambda choice: choice.get("index", 0)), bill_of(reply)
            bill = bill if bill.prompt_tokens else most
            # A server that is sent text may add or join a token at its start.
            if bill.prompt_tokens < (0.9 if self.as_text else 1) * len(prompts[0]):
                raise WrongAnswerError(f"read {bill.prompt_tokens} tokens of a prompt of {len(prompts[0])}")
            return read(choices, bill.output_tokens), bill

        prompt = self.chat.decode(prompts[0]).removeprefix(self.chat.added_bos) if self.as_text else prompts
        body = {"prompt": prompt, "max_tokens": limit, **self._for_every_request(), **options}
        return await self._post(usage, "completions", body, most, read_all)


class VllmEchoRoute(EchoRoute):
    """For vLLM before 0.30. It names tokens by their ids."""

    def _spelling(self, token: int) -> str:
        return f"token_id:{token}"

    def _tokens(self, text: str, spelled: Sequence[str]) -> Tokens:
        return tuple(map(_token_id, spelled))

    def _own_options(self, writing: Writing) -> dict[str, Any]:
        """vLLM would take the penalties from the model's generation_config.json."""
        plain = {"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0, "top_k": -1, "min_p": 0}
        return plain | ({"structured_outputs": {"json": writing.schema}} if writing.schema else {})

    def _for_every_request(self) -> dict[str, Any]:
        return super()._for_every_request() | {"return_tokens_as_token_ids": True}


class VllmRoute(VllmEchoRoute):
    """vLLM reads no prefix cache for `echo`. So each node of the tree is a prompt, whose next tokens are asked for."""

    async def score(
        self, usage: Usage, context: Tokens, continuations: Sequence[Tokens], enough: Enough | None
    ) -> Scores:
        children: dict[Tokens, set[int]] = defaultdict(set)
        for one in continuations:
            for depth, token in enumerate(one):
                children[one[:depth]].add(token)
        found: dict[Tokens, dict[int, float]] = defaultdict(dict)
        for paths, wanted in _requests(children):
            options = {"logprobs": 1, "logprob_token_ids": wanted, "temperature": 0}
            tops = await self._complete(usage, [context + path for path in paths], 1, options, _first_tops)
            if len(tops) != len(paths) or any(set(wanted) - top.keys() for top in tops):
                raise WrongAnswerError("returned other token ids than it was asked for")
            for path, top in zip(paths, tops, strict=True):
                found[path] |= top
        return Scores([[found[one[:depth]][token] for depth, token in enumerate(one)] for one in continuations])


def _requests(children: dict[Tokens, set[int]]) -> Iterator[tuple[list[Tokens], list[int]]]:
    """Paths, with all the tokens that are wanted after any. The root goes alone, so that the rest find it cached."""
    paths: list[Tokens] = []
    wanted: set[int] = set()
    for path, tokens in children.items():
        for start in range(0, len(tokens), _MOST_IDS):
            part = set(sorted(tokens)[start : start + _MOST_IDS])
            if len(wanted | part) > _MOST_IDS or len(paths) == _MOST_PROMPTS or paths == [()]:
                yield paths, sorted(wanted)
                paths, wanted = [], set()
            paths, wanted = [*paths, path], wanted | part
    yield paths, sorted(wanted)


def _first_tops(choices: list[Any], written: int) -> list[dict[int, float]]:
    tops = [choice["logprobs"]["top_logprobs"][0] for choice in choices]
    return [{_token_id(token): logprob(value) for token, value in top.items()} for top in tops]


def _token_id(spelled: str) -> int:
    if not (found := re.fullmatch(r"token_id:(\d+)", spelled)):
        raise WrongAnswerError("gave no token ids")
    return int(found[1])


def _letters(token: str) -> str:
    """What is left of a token whichever way a server spells spaces and parts of characters."""
    return re.sub(r"^<0x\w\w>$|^bytes:.*|[^A-Za-z0-9]", "", token)
