"""Which servers get the user's key: those that this user named, and none that a database merely holds."""

import hashlib
import os
import re
from contextlib import suppress

from envs.cache import cache_folder

KEY_VARIABLE = "OPENAI_API_KEY"
_KEY_LIKE = re.compile(r"(?<![A-Za-z0-9])sk-[\w-]{20,}")
_named: set[str] = set()


def own_key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def without_key(text: str) -> str:
    """A placeholder such as `x` is no secret."""
    return text.replace(key, "[key]") if len(key := own_key()) >= 8 else text


def holds_key(text: str) -> bool:
    return without_key(text) != text or bool(_KEY_LIKE.search(text))


def name_server(address: str) -> None:
    """The user typed this address."""
    _named.add(_digest(address))


def key_for(address: str | None) -> str:
    """Empty for a server that was never named along with this key. With no address, the server is OpenAI's."""
    key, default = own_key(), os.environ.get("OPENAI_BASE_URL", "")
    if not key or address is None or _digest(address) == _digest(default):
        return key
    marker = cache_folder() / "servers" / _digest(address)
    if _digest(address) not in _named:
        return key if marker.exists() else ""
    # So that the run can be resumed and forked. Without the marker, the address must be typed again.
    with suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return key


def _digest(address: str) -> str:
    return hashlib.sha256(f"{own_key()} {address.strip().rstrip('/')}".encode(errors="replace")).hexdigest()
