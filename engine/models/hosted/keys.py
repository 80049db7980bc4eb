"""Which servers get the user's keys: those that this user named, and none that a database merely holds."""

import hashlib
from contextlib import suppress

from engine.core.secrets import KEY_VARIABLE, ROLE_KEY_VARIABLES, is_openai, own_key
from engine.core.servers import Endpoint
from envs.cache import cache_folder

_named: set[str] = set()


def name_server(address: str) -> None:
    """The user typed this address, with the keys that are set now."""
    _named.update(_digest(own_key(variable), address) for variable in (KEY_VARIABLE, *ROLE_KEY_VARIABLES.values()))


def key_for(endpoint: Endpoint) -> str:
    """Empty for a server that was never named along with this key."""
    key = own_key(endpoint.key_variable)
    if not key or endpoint.address is None or is_openai(endpoint.address):
        return key
    marker = cache_folder() / "servers" / _digest(key, endpoint.address)
    if marker.name not in _named:
        return key if marker.exists() else ""
    # So that the run can be resumed and forked. Without the marker, the address must be typed again.
    with suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return key


def _digest(key: str, address: str) -> str:
    return hashlib.sha256(f"{key} {address.strip().rstrip('/')}".encode(errors="replace")).hexdigest()
