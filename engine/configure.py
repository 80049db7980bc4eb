"""Build the settings from defaults, a preset, a TOML file and flags, each overriding those before it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engine.methods import find_method
from engine.settings import Settings
from envs.errors import BadInputError, unknown_name
from envs.paths import expanded
from envs.registry import find_benchmark

PAPER_MODEL = "Qwen/Qwen2.5-7B-Instruct"


def build_settings(flags: Mapping[str, Any], config: Path | None = None) -> Settings:
    """A flag whose value is None was not given."""
    given = _read_config(config) if config else {}
    given |= {key: value for key, value in flags.items() if value is not None}
    for key in given.keys() - Settings.model_fields.keys():
        raise unknown_name("setting", key, Settings.model_fields)

    def chosen(key: str) -> str:
        return str(given.get(key, Settings.model_fields[key].default)).strip().lower()

    benchmark, method = find_benchmark(chosen("env")), find_method(chosen("method"))
    folder = Path(str(given.get("data", ""))).name
    defaults = {
        "split": folder if folder in benchmark.splits else benchmark.splits[0],
        "max_steps": benchmark.max_steps,
        "delta": benchmark.delta,
        "sft_every": method.sft_every,
    }
    preset = _paper_preset(chosen("env")) if chosen("preset") == "paper" else {}
    try:
        settings = Settings.model_validate(defaults | preset | given)
    except ValidationError as error:
        raise BadInputError("\n".join(map(_explain, error.errors()))) from None
    if folder in benchmark.splits and folder != settings.split:
        raise BadInputError(
            f"--data is the {folder} folder, but --split is {settings.split}. Give the folder above it."
        )
    if settings.sft_every and not method.uses_model:
        raise BadInputError(f"--method {settings.method} has no model to train. Leave out --sft-every.")
    if settings.critic_prompt:
        role = read_user_text(settings.critic_prompt, "critic prompt").strip()
        if not role:
            raise BadInputError(f"The critic prompt {settings.critic_prompt} is empty. Write the critic's role in it.")
        settings = settings.model_copy(update={"critic_role": role})
    return settings


def read_user_text(path: Path, what: str) -> str:
    try:
        return expanded(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInputError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadInputError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from None


def _paper_preset(env: str) -> dict[str, Any]:
    preset: dict[str, Any] = {"model": PAPER_MODEL, "critic_choice": "parse"}
    if env == "alfworld":
        preset |= {"cooldown": 4, "recent_demos": 2, "max_steps": 29}
    return preset


def _read_config(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(read_user_text(path, "settings file"))
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(f"The settings file {path} is not valid TOML: {error}.") from None
    return {key.strip().lower().replace("-", "_"): value for key, value in table.items()}


def _explain(problem: Mapping[str, Any]) -> str:
    flag = "--" + str(problem["loc"][0]).replace("_", "-")
    return f"{flag} cannot be {problem['input']!r}: {problem['msg'].replace('Input should', 'it should')}."
