"""Options that are harmless but do nothing, given the others. A sweep's arms share such options, so none is refused."""

from collections.abc import Iterable, Iterator

from engine.config.defaults import (
    DEFAULTS,
    benchmark_options,
    critic_options,
    gate_options,
    model_options,
    preset_options,
)
from engine.core.method_table import find_method
from engine.core.settings import ActorSettings, GateSettings, HostedSettings, Settings, flag
from engine.core.specs import Expert, Function, Hosted, Local

_LOCAL_MODEL = ("device", "dtype", "quantize", "speculate")
_CRITIC_PROMPT = ("critic_prompt", "critic_recall", "show_proposal")
_CRITIC_SCORES = ("critic_repeats", "critic_weight")
_CRITIC_MODEL = ("critic_choice", *_CRITIC_SCORES, "critic_device", *_CRITIC_PROMPT, "rationale_tokens")
_TRAINING = ("sft_target", "sft_steps", "sft_pairs", "learning_rate", "max_grad_norm")
_NEW_ADAPTER = ("lora_rank", "lora_alpha", "lora_dropout")
_Unused = Iterator[tuple[str, Iterable[str]]]


def unused_options(settings: Settings, *, steerable: bool = False) -> list[str]:
    """A warning for each option that was changed to no effect. A person who steers can also ask and train by hand."""
    usual = {name: field.default for name, field in Settings.model_fields.items()}
    # These hold the text of a file, whose own option gets the warning.
    usual |= settings.model_dump(include={"gate_fit", "instruction_text"})
    method = find_method(settings.method)
    usual |= {**DEFAULTS, **benchmark_options(settings.benchmark, method), **method.defaults}
    usual |= model_options(str(settings.model), method)
    usual |= critic_options(settings.critic) | gate_options(settings.gate, settings.env)
    usual |= preset_options(settings.preset, settings.env)
    warnings: dict[str, str] = {}
    by_command = [("The inspector", ["rescue"])] if steerable else _unattended(settings)
    for cause, names in [*_by_tasks(settings), *_by_models(settings), *by_command]:
        for name in names:
            if (value := getattr(settings, name)) != usual[name]:
                typed = flag(f"no_{name}" if value is False else name)
                warnings.setdefault(name, f"{cause} does not use {typed}, so that is ignored.")
    return list(warnings.values())


def other_splits(settings: Settings) -> list[str]:
    """A caveat, if --task names tasks of another split than the one that the run is labelled with."""
    named = {task.partition("/")[0] for task in settings.task}
    others = sorted(named & set(settings.benchmark.splits) - {settings.split})
    return [f"--task names tasks of {' and '.join(others)}, though --split is {settings.split}."] if others else []


def _by_tasks(settings: Settings) -> _Unused:
    if settings.task:
        yield "--task", ["task_type"]
    if (own := settings.benchmark.options) is not None:
        yield f"--env {settings.env}", [name for name in ("data", "all_actions", "goals", "queries") if name not in own]
        if settings.split.startswith("starter"):
            yield f"--split {settings.split}", ["data", "goals"]


def _by_models(settings: Settings) -> _Unused:
    method = f"--method {settings.method}"
    if not find_method(settings.method).uses_model:
        yield method, [name for name in ActorSettings.model_fields if name not in ("method", "batch")]
    # An adapter records it, whichever method plays.
    may_choose = find_method(settings.method).is_sags_actor or "thought_turns" in find_method(settings.method).options
    if not settings.adapter and not (settings.think and may_choose):
        yield method if settings.think else "--no-think", ["always_think"]
    if not settings.has_critic:
        yield method, [*GateSettings.model_fields, "critic", *_CRITIC_MODEL]
    if isinstance(settings.actor_spec, Hosted) and not isinstance(settings.critic_spec, Local):
        yield "A hosted --model", _LOCAL_MODEL
    if isinstance(settings.actor_spec, Hosted) and settings.scores != "exact":
        yield "A hosted --model", ["length_norm"]
    if settings.scores in ("exact", "labels") and find_method(settings.method).is_sags_actor:
        yield f"--scores {settings.scores}", ["samples"]
    match settings.critic_spec:
        case Hosted():
            yield "A hosted --critic", ["critic_device"]
        case Expert():
            yield "A simulated --critic", _CRITIC_MODEL
        case Function():
            yield "A function as --critic", _CRITIC_MODEL
    if settings.critic_choice == "parse":
        yield "A critic whose answer is parsed", _CRITIC_SCORES
    if not settings.hosted_roles:
        yield "A run with no hosted model", [*HostedSettings.model_fields, "tokenizer"]
    if settings.adapter:
        yield "A run that starts from --adapter", _NEW_ADAPTER
    if settings.critic_budget and not settings.gate_fit:
        yield "--critic-budget", ["tau"]


def _unattended(settings: Settings) -> _Unused:
    gate = f"--gate {settings.gate}"
    # A critic's adapter brings settings of its own, which nobody typed.
    if not (settings.critic_adapter or settings.has_own_gate):
        if settings.gate not in ("sag", "starter", "margin", "entropy"):
            yield gate, ["tau"]
        if settings.gate not in ("sag", "starter", "margin"):
            yield gate, ["delta"]
        if not settings.may_ask:
            yield gate, ["cooldown", "calls_per_observation", "critic", *_CRITIC_MODEL]
    if not settings.sft_every:
        yield "A run that trains nothing (--sft-every 0)", [*_TRAINING, *_NEW_ADAPTER]
