"""The settings that come from a user's files. A run stores what a file held, so it does not depend on the file."""

from collections.abc import Container
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engine.config.user_files import read_text
from engine.core.fitted_gate import FittedGate
from engine.core.settings import Settings
from engine.core.specs import Fitted, parse_gate
from envs.errors import BadInputError


def read_own_files(
    settings: Settings, only: Container[str] = ("critic_prompt", "instruction", "gate")
) -> dict[str, Any]:
    """The texts of the prompts, and a fitted gate with the thresholds that it brings."""
    options: dict[str, Any] = {}
    if settings.critic_prompt and "critic_prompt" in only:
        options["critic_role"] = _read_prompt(settings.critic_prompt, "critic prompt", "the critic's role")
    if settings.instruction and "instruction" in only:
        options["instruction_text"] = _read_prompt(settings.instruction, "instruction", "what the actor is told")
    if isinstance(gate := parse_gate(settings.gate), Fitted) and "gate" in only:
        fit = _read_fit(Path(gate.path))
        options |= {"gate_fit": fit.model_dump_json(), "tau": fit.tau, "delta": fit.delta}
    return options


def _read_prompt(path: Path, what: str, content: str) -> str:
    if not (text := read_text(path, what).strip()):
        raise BadInputError(f"The {what} {path} is empty. Write {content} in it.")
    return text


def _read_fit(path: Path) -> FittedGate:
    try:
        return FittedGate.model_validate_json(read_text(path, "gate"))
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        raise BadInputError(f"{path} is not a fitted gate ({cause}). `sag-tui calibrate` writes one.") from None
