"""The settings that travel inside an adapter's weights file."""

import json
from typing import Any

from engine.core.records import Adapter, Role
from engine.core.settings import Settings

# An adapter expects the prompts that it was trained on.
_RECORDED = {
    "actor": {"model", "think", "thought_tokens", "demos"},
    "critic": {"model", "rationale_tokens"},
}
_METADATA_KEY = "sag_tui"


def describe(settings: Settings, role: Role) -> dict[str, str]:
    """Metadata for the weights' file, which goes wherever they go and which PEFT ignores."""
    return {_METADATA_KEY: settings.model_dump_json(include=_RECORDED[role])}


def recorded_settings(adapter: Adapter) -> dict[str, Any]:
    """The base model and, if it was trained here, the prompt settings."""
    # safetensors reads metadata from files only. The format is a length and then that much JSON.
    header = json.loads(adapter.weights[8 : 8 + int.from_bytes(adapter.weights[:8], "little")])
    base = json.loads(adapter.config).get("base_model_name_or_path") or None
    recorded: dict[str, Any] = json.loads(header.get("__metadata__", {}).get(_METADATA_KEY, "{}"))
    return {"model": base} | {
        name: value for name, value in recorded.items() if name in _RECORDED["actor"] | _RECORDED["critic"]
    }
