"""Write a call's arguments under their JSON schema, with llguidance saying which tokens may come next."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from engine.core.prompt import Fragment, Prompt
from engine.core.records import Usage
from engine.models.chat import ChatFormat
from engine.models.lockstep import Ask
from engine.models.requests import Branch
from envs.errors import BadInputError

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

_SPACING = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}
_PIECE, _MOST_NEW = 5, 0.25
_CLOSERS = ('"', "}", "]", ",")


async def write_arguments(chat: ChatFormat, ask: Ask, usage: Usage, prompt: Prompt, schema: Any, limit: int) -> str:
    """Greedily. Tokens that the schema forces cost no pass, and at `limit` a text that loops is closed."""
    form = chat.tool_format
    # One token often closes both the arguments and the call, so the grammar takes in the call's own brace.
    space, brace = form.between.removeprefix(form.between.rstrip(" ")), "}" * form.after.startswith("}")
    matcher, tokens = _matcher(chat, json.dumps(schema), space, brace).deep_copy(), list[int]()
    closers = [chat.encode(text).tokens[0] for text in _CLOSERS]
    while not matcher.is_stopped() and len(tokens) < 2 * limit:
        chosen = matcher.compute_ff_tokens()
        if not chosen and len(tokens) >= limit:
            if not is_looping(chat.decode(tokens[:limit])):
                break
            chosen = [token for token in closers if matcher.validate_tokens([token])][:1]
        if not chosen:
            reply = await ask(prompt.then(Fragment("", tuple(tokens))), [Branch(allowed=matcher.compute_bitmask())])
            chosen = [reply.predictions[0].token]
            usage.generation_passes += 1
        matcher.consume_tokens(chosen)
        tokens += chosen
    usage.generated_tokens += len(tokens)
    return chat.decode(tokens)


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
