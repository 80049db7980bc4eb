"""Adapters as users name them: a PEFT folder, a stored run's, or the starter that ships for a benchmark."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from engine.records import Adapter
from engine.settings import Settings
from envs.errors import BadInputError
from envs.paths import expanded

STARTER = "starter"
_STARTERS = Path(__file__).with_name("starters")
_CONFIG, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# An adapter expects the prompts that it was trained on.
_RECORDED = {"model", "think", "thought_tokens", "demos"}
_METADATA_KEY = "sag_tui"


def find_adapter(name: str, env: str, db: Path | None) -> tuple[str, Adapter]:
    """A name that means the same later and from any folder, and the adapter."""
    if name.lower() == STARTER:
        if not has_starter(env):
            known = " and ".join(sorted(folder.name for folder in _STARTERS.iterdir()))
            raise BadInputError(f"There are starter adapters for {known} only. Make your own with `sag-tui teach`.")
        return STARTER, read_folder(_STARTERS / env)
    folder = expanded(Path(name))
    if (folder / _CONFIG).is_file() or db is None or not expanded(db).exists():
        return str(folder.absolute()), read_folder(folder)
    from engine.store import Store

    with closing(Store(db)) as store:
        try:
            run = store.run(name).id
        except BadInputError:
            raise BadInputError(
                f"--adapter {name} is neither a folder with {_CONFIG} nor a run in {db}. `sag-tui runs` lists those."
            ) from None
        return str(run), store.last_adapter(run)


def has_starter(env: str) -> bool:
    return env.isalpha() and (_STARTERS / env).is_dir()


def read_folder(folder: Path) -> Adapter:
    try:
        adapter = Adapter((folder / _CONFIG).read_text(encoding="utf-8-sig"), (folder / _WEIGHTS).read_bytes())
        is_lora = json.loads(adapter.config)["peft_type"] == "LORA"
        recorded_settings(adapter)
    except OSError as error:
        raise BadInputError(
            f"Cannot read the adapter's {error.filename}: {error.strerror}. Give a PEFT folder, a run or starter."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BadInputError(f"The adapter in {folder} is damaged. Write it again.") from None
    if not is_lora:
        raise BadInputError(f"The adapter in {folder} is not LoRA, which is the only kind that can be loaded.")
    return adapter


def write_folder(adapter: Adapter, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _CONFIG).write_text(adapter.config, encoding="utf-8")
    (folder / _WEIGHTS).write_bytes(adapter.weights)


def describe(settings: Settings) -> dict[str, str]:
    """Metadata for the weights' file, which goes wherever they go and which PEFT ignores."""
    return {_METADATA_KEY: settings.model_dump_json(include=_RECORDED)}


def recorded_settings(adapter: Adapter) -> dict[str, Any]:
    """The base model and, if it was trained here, the prompt settings."""
    # safetensors reads metadata from files only. The format is a length and then that much JSON.
    header = json.loads(adapter.weights[8 : 8 + int.from_bytes(adapter.weights[:8], "little")])
    base = json.loads(adapter.config).get("base_model_name_or_path") or None
    recorded: dict[str, Any] = json.loads(header.get("__metadata__", {}).get(_METADATA_KEY, "{}"))
    return {"model": base} | {name: value for name, value in recorded.items() if name in _RECORDED}
