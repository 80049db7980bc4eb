"""Write a call's arguments under their JSON schema, with llguidance saying which tokens may come next."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from engine.core.prompt import Fragment, Prompt
from engine.core.records import Usage
from engine.models.chat import ChatFormat
from engine.models.drafts import Drafter, Tokens, least_chance, searchable
from engine.models.lockstep import Ask
from engine.models.requests import Branch
from envs.errors import BadInputError

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

_SPACING = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}
_PIECE, _MOST_NEW = 5, 0.25
_CLOSERS = ('"', "}", "]", ",")


@dataclass
class ArgumentWriter:
    chat: ChatFormat
    ask: Ask
    usage: Usage
    limit: int
    drafter: Drafter | None
    crowd: int
    """How many texts are sharing each pass."""

    async def write(self, prompt: Prompt, schema: Any) -> str:
        """Greedily. Tokens that the schema forces cost no pass, and at `limit` a text that loops is closed."""
        chat, form = self.chat, self.chat.tool_format
        # One token often closes both the arguments and the call, so the grammar takes in the call's own brace.
        space, brace = form.between.removeprefix(form.between.rstrip(" ")), "}" * form.after.startswith("}")
        matcher = _matcher(chat, json.dumps(schema), space, brace).deep_copy()
        closers, text = [chat.encode(text).tokens[0] for text in _CLOSERS], searchable(prompt.tokens)
        tokens: Tokens = ()
        following: dict[Tokens, int] = {}
        while not matcher.is_stopped() and len(tokens) < 2 * self.limit:
            chosen = matcher.compute_ff_tokens()
            if not chosen and len(tokens) >= self.limit:
                if not is_looping(chat.decode(tokens[: self.limit])):
                    break
                chosen = [token for token in closers if matcher.validate_tokens([token])][:1]
            if not chosen:
                if tokens not in following:
                    following = await self._pass(prompt, tokens, text, matcher)
                chosen = [following[tokens]]
            matcher.consume_tokens(chosen)
            for token in chosen:
                if self.drafter:
                    self.drafter.learn(text, token)
                tokens, text = (*tokens, token), text + chr(token)
        self.usage.generated_tokens += len(tokens)
        return chat.decode(tokens)

    async def _pass(self, prompt: Prompt, tokens: Tokens, text: str, matcher: "LLMatcher") -> dict[Tokens, int]:
        """The model's choice after `tokens`, and after each draft that the schema allows."""
        states: dict[Tokens, LLMatcher] = {(): matcher}

        def ends(path: Tokens) -> bool:
            state = states[path[:-1]].deep_copy()
            if not state.try_consume_tokens([path[-1]]) or state.is_stopped() or len(tokens + path) >= self.limit:
                return True
            states[path] = state
            return False

        if self.drafter:
            self.drafter.draft(text, least_chance(self.crowd), ends)
        paths = [path for path, state in states.items() if not state.compute_ff_tokens()]
        branches = [Branch(path, allowed=states[path].compute_bitmask()) for path in paths]
        reply = await self.ask(prompt.then(Fragment("", tokens)), branches)
        self.usage.generation_passes += 1
        return {tokens + path: chosen.token for path, chosen in zip(paths, reply.predictions, strict=True)}


def is_looping(text: str) -> bool:
    """Whether its second half has next to nothing that is new, so that more tokens would not have ended it."""
    pieces = [text[at : at + _PIECE] for at in range(len(text) - _PIECE)]
    return len(set(pieces[len(pieces) // 2 :]) - set(pieces[: len(pieces) // 2])) < _MOST_NEW * len(pieces) / 2


@lru_cache(maxsize=256)
def _matcher(chat: ChatFormat, schema: str, *around: str) -> "LLMatcher":
    from llguidance import LLMatcher

    before, after = (json.dumps(text) if text else "" for text in around)
    spaced = json.dumps(json.loads(schema) | {"x-guidance": _SPACING})
    matcher = LLMatcher(_vocabulary(chat), f"start: {before} arguments {after}\narguments: %json {spaced}", log_level=0)
    if matcher.is_error():
        reason: Sequence[str] = matcher.get_error().splitlines()
        raise BadInputError(f"No arguments can be written for the schema {schema[:200]}: {reason[0]}. Simplify it.")
    return matcher


@lru_cache(maxsize=4)
def _vocabulary(chat: ChatFormat) -> "LLTokenizer":
    from llguidance.hf import from_tokenizer

    tokenizer: Any = chat.tokenizer
    try:
        return from_tokenizer(tokenizer, eos_token=chat.encode(chat.end_of_answer).tokens[-1])
    except ValueError as error:
        raise BadInputError(
            f"llguidance, which keeps a call to its schema, cannot read this model's tokeniser: {error}. "
            "Serve the model, and give it as api:NAME."
        ) from None
