"""How the values of single settings are read and checked."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from engine.core.gate import RULES
from engine.core.method_table import IMPORTED, METHODS
from engine.core.specs import Expert, Fitted, Function, Hosted, Rule, parse_critic, parse_gate, parse_model
from envs.custom import anchored
from envs.errors import BadInputError, unknown_name
from envs.paths import expanded
from envs.registry import is_location


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def listed(value: object) -> object:
    """Several values may come as a list, as one string with commas, or as both."""
    joined = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    return [part for part in joined.split(",") if part.strip()] if isinstance(joined, str) else value


def known_method(method: str) -> str:
    if method not in (*METHODS, IMPORTED):
        raise unknown_name("method", method, METHODS)
    return method


def known_gate(gate: str) -> str:
    """Only the spelling of a file or a function is checked, so that a stored run can be read without it."""
    match parse_gate(gate):
        case Fitted(path):
            return str(_storable_path(Path(path)))
        case Function(location):
            return anchored(location)
        case Rule(name, chance) if name in RULES:
            return _with_probability(gate, chance)
    rules = ("random:P" if rule == "random" else rule for rule in RULES)
    raise unknown_name("gate", gate.lower(), [*rules, "FILE.py:NAME", "FILE.json"])


def known_critic(critic: str) -> str:
    match parse_critic(critic):
        case Expert(reliability):
            return _with_probability(critic, reliability)
        case Function(location):
            return anchored(location)
    # Model names keep their case; our own words do not need it.
    return "self" if critic.lower() == "self" else known_model(critic, "--critic")


def known_model(model: str, option: str = "--model") -> str:
    if not isinstance(spec := parse_model(model), Hosted):
        return model
    if not spec.name:
        raise BadInputError(f"{option} api: needs the server's name for a model, as in api:gpt-4.1-mini.")
    return f"api:{spec.name}"


def _with_probability(text: str, probability: float) -> str:
    if not 0 <= probability <= 1:
        raise BadInputError(f"{text!r} needs a probability from 0 to 1, as in {text.partition(':')[0]}:0.5.")
    return text.lower()


def server_address(url: str, info: ValidationInfo) -> str:
    parts, option = urlsplit(url), f"--{info.field_name}".replace("_", "-")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise BadInputError(f"{option} is stored, so it may hold no password or query. Put a key in $OPENAI_API_KEY.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise BadInputError(f"{option} is not a URL. It should look like http://localhost:8000/v1.")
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
