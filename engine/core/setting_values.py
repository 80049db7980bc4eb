"""How the values of single settings are read and checked."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator

from engine.core.gate import RULES
from engine.core.method_table import METHODS
from envs.custom import anchored, split_location
from envs.errors import BadInputError, unknown_name
from envs.paths import expanded
from envs.registry import is_location


def split_probability(spec: str, default: float | None = None) -> tuple[str, float]:
    """`random:0.2` as its name and probability."""
    name, colon, number = spec.partition(":")
    try:
        probability = float(number) if colon or default is None else default
    except ValueError:
        probability = -1
    if not 0 <= probability <= 1:
        raise BadInputError(f"{spec!r} needs a probability from 0 to 1, as in {name}:0.5.")
    return name, probability


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def listed(value: object) -> object:
    """Several values may come as a list, as one string with commas, or as both."""
    joined = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    return [part for part in joined.split(",") if part.strip()] if isinstance(joined, str) else value


def known_method(method: str) -> str:
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    return method


def known_gate(gate: str) -> str:
    """Only the spelling of a file or a function is checked, so that a stored run can be read without it."""
    if gate.lower().endswith(".json"):
        return str(_storable_path(Path(gate)))
    if names_function(gate):
        return anchored(gate)
    gate = gate.lower()
    if gate.partition(":")[0] == "random":
        split_probability(gate)
    elif gate not in RULES:
        raise unknown_name(
            "gate", gate, [*("random:P" if rule == "random" else rule for rule in RULES), "FILE.py:NAME", "FILE.json"]
        )
    return gate


def known_critic(critic: str) -> str:
    # Model names keep their case; our own words do not need it.
    if critic.lower().partition(":")[0] == "expert":
        split_probability(critic, default=1)
        return critic.lower()
    if critic.lower().partition(":")[0] == "api":
        if not critic[4:].strip():
            raise BadInputError("--critic api: needs the server's name for a model, as in api:gpt-4.1-mini.")
        return f"api:{critic[4:].strip()}"
    if names_function(critic):
        return anchored(critic)
    return "self" if critic.lower() == "self" else critic


def names_function(value: str) -> bool:
    """Whether a gate or a critic is `FILE.py:NAME` or `MODULE:NAME`, and not a word of ours or a model's folder."""
    source, name = split_location(value)
    if source.lower().partition(":")[0] in (*RULES, "api", "expert"):
        return False
    return source.endswith(".py") or (bool(source) and name.strip("<>").isidentifier())


def known_model(model: str) -> str:
    if model.lower().partition(":")[0] != "api":
        return model
    if not model[4:].strip():
        raise BadInputError("--model api: needs the server's name for a model, as in api:gpt-4.1-mini.")
    return f"api:{model[4:].strip()}"


def server_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.username or parts.password or parts.query or parts.fragment:
        raise BadInputError("--api-base is stored, so it may hold no password or query. Put a key in $OPENAI_API_KEY.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise BadInputError("--api-base is not a URL. It should look like http://localhost:8000/v1.")
    return url


def environment_name(name: str) -> str:
    return name if is_location(name) else name.lower()


def _storable_path(path: Path) -> Path:
    whole = expanded(path).absolute()
    if any("\ud800" <= character <= "\udfff" for character in str(whole)):
        raise BadInputError(f"The path {str(whole)!r} is not UTF-8, so it cannot be stored. Rename it, or link to it.")
    return whole


Folded = BeforeValidator(_folded)
Name = Annotated[str, Folded]
UserPath = Annotated[Path, AfterValidator(_storable_path)]
