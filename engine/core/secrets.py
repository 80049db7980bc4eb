"""Keep the user's API keys out of text."""

import os
import re

KEY_VARIABLE = "OPENAI_API_KEY"
ROLE_KEY_VARIABLES = {"actor": "SAG_ACTOR_API_KEY", "critic": "SAG_CRITIC_API_KEY"}
_OPENAI = "https://api.openai.com/v1"
_KEY_LIKE = re.compile(r"(?<![A-Za-z0-9])sk-[\w-]{20,}")
# A placeholder for a server that wants no key, such as `anything`, is no secret and may well be in a text.
_SECRET = re.compile(r"(?=.*\d).{8,}|.{20,}")


def own_key(variable: str = KEY_VARIABLE) -> str:
    return os.environ.get(variable, "").strip()


def is_openai(address: str | None) -> bool:
    """Whether it is where the openai package would send `KEY_VARIABLE` by itself."""
    default = os.environ.get("OPENAI_BASE_URL") or _OPENAI
    return address is None or address.strip().rstrip("/") == default.strip().rstrip("/")


def without_key(text: str) -> str:
    for key in map(own_key, (KEY_VARIABLE, *ROLE_KEY_VARIABLES.values())):
        text = text.replace(key, "[key]") if key and key in text and _SECRET.match(key) else text
    return text


def holds_key(text: str) -> bool:
    return without_key(text) != text or bool(_KEY_LIKE.search(text))
