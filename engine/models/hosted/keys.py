"""Which servers get the user's key: those that this user named, and none that a database merely holds."""

import hashlib
import os
from contextlib import suppress

from engine.core.secrets import own_key
from envs.cache import cache_folder

_named: set[str] = set()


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
