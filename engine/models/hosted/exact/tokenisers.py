"""A served model's tokeniser and chat template, had without its weights and without importing torch."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, cast

from tokenizers import AddedToken

from engine.models.chat import ChatFormat
from engine.models.hosted.keys import key_for
from engine.models.hosted.server import Server, cleaned
from engine.models.local.hub import located
from envs.errors import BadInputError, RunHaltedError, first_sentence

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_BRACKETED = re.compile(r"[<\[]\S*\w\S*[>\]]")


@cache
def named_format(name: str) -> ChatFormat:
    """From a model's name or folder. `AutoTokenizer` would import torch."""
    from transformers import PreTrainedTokenizerFast, logging

    logging.set_verbosity_error()
    try:
        return ChatFormat(PreTrainedTokenizerFast.from_pretrained(located(name), trust_remote_code=False))
    except Exception as error:  # The loader raises many types, all meaning that this name gives no tokeniser.
        raise BadInputError(
            f"Cannot load a tokeniser from {name!r}: {first_sentence(error)}. "
            "Give --tokenizer a Hugging Face model's name, or a folder with tokenizer.json."
        ) from None


def llama_cpp_format(server: Server, model: str, properties: dict[str, Any], vocabulary: int) -> ChatFormat:
    return ChatFormat(cast("PreTrainedTokenizerBase", _LlamaCppTokenizer(server, model, properties, vocabulary)))


class _LlamaCppTokenizer:
    """As much of a transformers tokeniser as `ChatFormat` uses. Its requests block, as tokenising does."""

    all_special_ids = all_special_tokens = ()

    def __init__(self, server: Server, model: str, properties: dict[str, Any], vocabulary: int) -> None:
        import httpx2

        key = key_for(server.endpoint)
        self._client = httpx2.Client(
            timeout=server.settings.api_timeout, headers={"Authorization": f"Bearer {key or 'none'}"}
        )
        self._server, self._model = server, model
        self._ids, self._text = lru_cache(4096)(self._tokenise), lru_cache(4096)(self._detokenise)
        self.chat_template, self.bos_token = properties.get("chat_template"), properties.get("bos_token") or ""
        self._eos_token = properties.get("eos_token") or ""
        self.bos_token_id = next(iter(self._ids(self.bos_token, False)), None)
        # The server does not list its control tokens, but they come through the whole vocabulary's round trip.
        pieces = self._ask("/tokenize", content=self._detokenise(tuple(range(vocabulary))), with_pieces=True)["tokens"]
        marks = {
            one["id"]: one["piece"]
            for one in pieces
            if isinstance(one["piece"], str) and _BRACKETED.fullmatch(one["piece"])
        }
        self.added_tokens_decoder = {token: AddedToken(text, special=True) for token, text in marks.items()}

    def encode(self, text: str, add_special_tokens: bool = True, **_: object) -> list[int]:
        return list(self._ids(text, add_special_tokens))

    def decode(self, tokens: list[int], **_: object) -> str:
        return self._text(tuple(tokens))

    def get_chat_template(self) -> str | None:
        return self.chat_template

    def apply_chat_template(self, messages: list[dict[str, str]], tokenize: bool, **options: Any) -> str:
        """In transformers' sandbox, since the template is the server's code."""
        from transformers.utils.chat_template_utils import render_jinja_template

        return render_jinja_template([messages], bos_token=self.bos_token, eos_token=self._eos_token, **options)[0][0]

    def _tokenise(self, text: str, add_special: bool) -> tuple[int, ...]:
        return tuple(self._ask("/tokenize", content=text, add_special=add_special)["tokens"])

    def _detokenise(self, tokens: tuple[int, ...]) -> str:
        return str(self._ask("/detokenize", tokens=tokens)["content"])

    def _ask(self, path: str, **body: Any) -> Any:
        import httpx2

        try:
            return (
                self._client.post(self._server.url(path), json={"model": self._model, **body}).raise_for_status().json()
            )
        except (httpx2.HTTPError, ValueError) as error:
            raise RunHaltedError(
                f"The hosted {self._server.role}'s tokeniser did not answer: {cleaned(first_sentence(error))}. "
                f"Check that the server is running, and that {self._server.endpoint.option} is its address."
            ) from None
