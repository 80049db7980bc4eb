"""What an adapter says of itself: its kind, and the settings that travel inside its weights file."""

import json
from typing import Any

from engine.core.records import Adapter, Role
from engine.core.settings import Settings
from envs.paths import with_home

# An adapter expects the prompts that it was trained on.
_RECORDED = {
    "actor": {"model", "think", "always_think", "thought_tokens", "demos"},
    "critic": {"model", "rationale_tokens", "critic_recall", "critic_gist"},
}
METADATA_KEY = "sag_tui"
MERGE_IT = "Merge it into its base with PEFT's merge_and_unload, save that, and give it as the model"
# The other ways to begin, such as PiSSA, OLoRA, CorDA and LoftQ, change the backbone's own weights.
_HARMLESS_STARTS = (True, False, None, "gaussian", "eva", "orthogonal", "mica", "nora")
_CHANGE_THE_BACKBONE = ("modules_to_save", "trainable_token_indices", "layer_replication", "kasa_config")
_CHOOSE_BY_TOKEN = ("alora_invocation_tokens", "arrow_config")


def describe(settings: Settings, role: Role) -> dict[str, str]:
    """Metadata for the weights' file, which goes wherever they go and which PEFT ignores."""
    as_taught = settings.model_copy(update={"critic_gist": settings.critic_gist and settings.demos > 0})
    return {METADATA_KEY: as_taught.model_dump_json(include=_RECORDED[role])}


def read_metadata(adapter: Adapter) -> dict[str, Any]:
    """Empty for one that was not trained here."""
    # safetensors reads metadata from files only. The format is a length and then that much JSON.
    header = json.loads(adapter.weights[8 : 8 + int.from_bytes(adapter.weights[:8], "little")])
    return dict(json.loads(header.get("__metadata__", {}).get(METADATA_KEY, "{}")))


def recorded_settings(adapter: Adapter) -> dict[str, Any]:
    """The base model and, if it was trained here, the prompt settings."""
    base, recorded = json.loads(adapter.config).get("base_model_name_or_path") or None, read_metadata(adapter)
    # One that was taught before the actor could choose had a thought at every step.
    if recorded.get("think"):
        recorded.setdefault("always_think", True)
    # A critic that records nothing of the gist was taught before there was one.
    if "rationale_tokens" in recorded:
        recorded.setdefault("critic_gist", False)
    model = recorded.get("model", base)
    known = {name: value for name, value in recorded.items() if name in _RECORDED["actor"] | _RECORDED["critic"]}
    return known | {"model": model and with_home(model)}


def why_unusable(adapter: Adapter) -> str | None:
    """Why an adapter's config rules it out, and what to do. The roles share a backbone, so none may alter it."""
    config = json.loads(adapter.config)
    if config["peft_type"] != "LORA":
        return f"it is {config['peft_type']}, and only LoRA can be loaded. {MERGE_IT}"
    if config.get("lora_alpha") == 0 and not any((config.get("alpha_pattern") or {}).values()):
        return "its lora_alpha is 0, so it changes nothing. Put the value that it was trained with in its config"
    for option in filter(config.get, _CHOOSE_BY_TOKEN):
        return f"with {option} it acts on some tokens and not on others. Train a plain LoRA"
    changing = [*filter(config.get, _CHANGE_THE_BACKBONE)]
    changing += ["bias"] * (config.get("bias", "none") != "none")
    changing += ["init_lora_weights"] * (config.get("init_lora_weights") not in _HARMLESS_STARTS)
    for option in changing:
        return f"with {option} = {config[option]} it changes the model itself, and cannot be switched off. {MERGE_IT}"
    return None
