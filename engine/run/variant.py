"""An episode's actor with one thing changed: its adapter, its model, its instruction or a thought."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from engine.agent.actor import attach_prompts
from engine.agent.briefing import as_set
from engine.config.sources import same_model
from engine.config.user_files import read_own_files
from engine.core.adapter_metadata import recorded_settings
from engine.core.method_table import find_method
from engine.core.records import Adapter, Episode
from engine.core.settings import PRICE_OPTIONS, Settings, flag
from engine.core.specs import Hosted, Local, parse_model
from engine.core.validation import changed
from engine.models.calls import ModelSession
from engine.run.resume import check_playable
from engine.run.threaded import ThreadedEnvironment
from engine.store import Store
from envs.errors import BadInputError

_SHAPE_THE_PROMPT = {"model", "think", "always_think", "demos", "instruction_text"}
_CHANGES = ("adapter", "model", "instruction")


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Settings
    adapter: Adapter | None
    thought: str | None
    """In place of the step's own. Empty is no thought."""
    is_another_actor: bool
    has_other_prompts: bool

    @classmethod
    def of(cls, store: Store, episode: Episode, given: Mapping[str, Any], thought: str | None = None) -> "Variant":
        """`given` are run options. It needs no model."""
        own, names = fork_settings(store, episode.run), [name for name in _CHANGES if name in given]
        if not names and thought is None:
            raise BadInputError("Nothing is changed. Give --adapter, --model, --instruction or --thought.")
        options, adapter = _actor_options(store, episode, own, given)
        settings = changed(own, **options)
        settings = changed(settings, **read_own_files(settings, only=given))
        has_other_prompts = any(getattr(own, name) != getattr(settings, name) for name in _SHAPE_THE_PROMPT)
        if (has_other_prompts or thought is not None) and not find_method(own.method).is_sags_actor:
            raise BadInputError(f"--method {own.method} has prompts of its own. Only its adapter can be changed.")
        if has_other_prompts and own.recent_demos:
            raise BadInputError(
                "With --recent-demos the prompt rests on other episodes. Change the adapter or thought."
            )
        if thought is not None and not settings.think:
            raise BadInputError("This actor has no thoughts, so none can be put in its place.")
        words = [_in_words(name, getattr(settings, name)) for name in names] + ["your thought"] * (thought is not None)
        thought = thought and " ".join(thought.split())
        return cls(", ".join(words), settings, adapter, thought, bool(names), has_other_prompts)

    async def retold(self, episode: Episode, actor: ModelSession, world: ThreadedEnvironment) -> Episode:
        """With the prompts that this actor would have had for the same thoughts and actions."""
        tools = (await world.reset(episode.task.id)).tools
        steps = [replace(step, observation=replace(step.observation, tools=tools)) for step in episode.steps]
        briefing = as_set(await world.briefing(), self.settings)
        return attach_prompts(replace(episode, steps=steps), briefing, self.settings, actor)


def fork_settings(store: Store, run: int) -> Settings:
    check_playable(source := store.run(run))
    return changed(source.settings, name=None, sft_every=0, against=None)


def adapter_of(store: Store, episode: Episode) -> Adapter | None:
    return store.adapter(store.root(episode.run).id, episode.adapter_version)


def _actor_options(
    store: Store, episode: Episode, own: Settings, given: Mapping[str, Any]
) -> tuple[dict[str, Any], Adapter | None]:
    """What changes in the settings, and the adapter. The critic stays what it was, unless it is the bare actor."""
    options, adapter = dict(given), None
    if str(given.get("adapter")).strip().lower() != "none":
        options["adapter"], adapter = store.named_adapter(str(given["adapter"]).strip(), own.env)
        options = {name: value for name, value in recorded_settings(adapter).items() if value is not None} | options
    elif "adapter" in given:
        options["adapter"] = None
    if same_model(str(options.get("model", own.model)), str(own.model)):
        options.pop("model", None)
        adapter = adapter if "adapter" in given else adapter_of(store, episode)
    else:
        options = {"adapter": None, "scores": None, "tokenizer": None} | options
        if own.critic == "self" and own.critic_adapter:
            options["critic"] = own.model
        has_hosted_critic = own.critic != "self" and "critic" in own.hosted_roles
        if not has_hosted_critic:
            # They were another model's.
            options |= dict.fromkeys([*PRICE_OPTIONS, "max_cost"])
        if isinstance(own.actor_spec, Hosted) and isinstance(parse_model(options["model"]), Local):
            own_server = {name: getattr(own, f"critic_{name}") for name in ("api_base", *PRICE_OPTIONS[:3])}
            own_server["api_base"] = own_server["api_base"] or (own.api_base if has_hosted_critic else None)
            options |= own_server | dict.fromkeys([*(f"critic_{name}" for name in own_server), "max_cost"])
    if adapter and isinstance(parse_model(options.get("model", own.model)), Hosted):
        raise BadInputError(f"{flag('adapter')} needs a local model. Give the server's name for it as --model.")
    return options, adapter


def _in_words(option: str, value: object) -> str:
    return f"{option} {Path(str(value)).name}" if value else f"no {option}"
