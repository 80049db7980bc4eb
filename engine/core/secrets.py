"""Keep the user's API key out of text."""

import os
import re

KEY_VARIABLE = "OPENAI_API_KEY"
_KEY_LIKE = re.compile(r"(?<![A-Za-z0-9])sk-[\w-]{20,}")
# A placeholder for a server that wants no key, such as `anything`, is no secret and may well be in a text.
_SECRET = re.compile(r"(?=.*\d).{8,}|.{20,}")


def own_key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def without_key(text: str) -> str:
    key = own_key()
    return text.replace(key, "[key]") if key and key in text and _SECRET.match(key) else text


def holds_key(text: str) -> bool:
    return without_key(text) != text or bool(_KEY_LIKE.search(text))
