"""Build the settings from the layers of defaults, a preset, adapters, a TOML file and flags, and check them."""

from collections.abc import Mapping, Set
from contextlib import closing
from pathlib import Path
from typing import Any

from engine.config.defaults import (
    DEFAULTS,
    benchmark_options,
    critic_options,
    gate_options,
    gets_small_model,
    model_options,
    preset_options,
)
from engine.config.layers import Layers, Resolved
from engine.config.sources import (
    critic_adapter_options,
    resolve_adapter,
    resolve_experience,
    run_to_play_against,
    suits_starter_critic,
)
from engine.config.user_files import read_own_files, read_toml
from engine.core.adapter_metadata import recorded_settings
from engine.core.method_table import IMPORTED, METHODS, Method, find_method
from engine.core.secrets import KEY_VARIABLE, holds_key
from engine.core.setting_values import environment_name, known_method
from engine.core.settings import ADDRESS_OPTIONS, Settings, TaskSettings, flag
from engine.core.specs import Hosted, Local, parse_model
from engine.models.functions import name_function
from engine.models.hosted.keys import name_server
from engine.store import Store
from engine.store.adapters import STARTER, has_starter
from envs.custom import anchored
from envs.errors import BadInputError, unknown_name
from envs.registry import Benchmark, find_benchmark, is_location


class Given(dict[str, Any]):
    from_file: Set[str] = frozenset()
    """The options that only the settings file gave."""


def given_options(flags: Mapping[str, Any], config: Path | None = None) -> Given:
    """What the user asked for, in a file and in flags. A flag whose value is None was not given."""
    given = Given(_read_config(config) if config else {})
    typed = {key: value for key, value in flags.items() if value is not None}
    given.from_file = flags.from_file if isinstance(flags, Given) else given.keys() - typed.keys()
    given |= typed
    given |= {role: name_function(given[role], role) for role in ("gate", "critic") if callable(given.get(role))}
    for key in given.keys() - Settings.model_fields.keys():
        raise unknown_name("setting", key, Settings.model_fields)
    for key, value in given.items():
        if holds_key(str(value)):
            raise BadInputError(f"{flag(key)} is stored, so it may hold no key. Put that in ${KEY_VARIABLE} alone.")
    for address in map(given.get, ADDRESS_OPTIONS):
        if isinstance(address, str):
            name_server(address)
    return given


def build_settings(flags: Mapping[str, Any], config: Path | None = None, db: Path | None = None) -> Settings:
    return resolve(flags, config, db).settings


def resolve(
    flags: Mapping[str, Any], config: Path | None = None, db: Path | None = None, *, starter_helps: bool = False
) -> Resolved:
    """`db` is where to look for a run that an option names.

    With `starter_helps`, SAG's actor gets the starter where the default model would be the small one.
    """
    layers = Layers()
    layers.add("default", DEFAULTS)
    for name, value in (given := given_options(flags, config)).items():
        layers.add("file" if name in given.from_file else "flag", {name: value})

    if layers.text("method").lower() == IMPORTED:
        raise BadInputError("That method stands for logs, and cannot play. `sag-tui import FILE` reads them.")
    if layers.merged().get("against") is not None:
        _add_tasks_of_run(layers, db)
    env = environment_name(layers.text("env"))
    layers.respell("env", env := anchored(env) if is_location(env) else env)
    benchmark, method = find_benchmark(env), find_method(known_method(layers.text("method").lower()))
    layers.add("benchmark", {"split": _implied_split(layers.merged(), benchmark)})
    layers.add("benchmark", benchmark_options(benchmark, method))
    layers.add("method", method.defaults)
    layers.add("model", model_options(layers.text("model"), method))
    layers.add("critic", critic_options(layers.text("critic")))
    layers.add("preset", preset_options(layers.text("preset").lower(), env))
    if starter_helps and gets_small_model(layers.settings()) and has_starter(env):
        layers.add("starter", {"adapter": STARTER})
    _add_adapters(layers, env, db)
    layers.add("gate", gate_options(layers.settings().gate, env) | read_own_files(layers.settings()))
    _check_method(settings := layers.settings(), method)
    if settings.thought_turns:
        layers.respell("think", False)
    if benchmark.built_in:
        _check_selection(settings, benchmark)
    _check_gate_and_critic(settings)
    if settings.experience and db:
        with closing(Store(db, create=False)) as store:
            layers.respell("experience", resolve_experience(settings, store).experience)
    return Resolved(layers.settings(), {name: layers.source(name) for name in Settings.model_fields})


def _add_tasks_of_run(layers: Layers, db: Path | None) -> None:
    run = run_to_play_against(layers.text("against"), db)
    layers.respell("against", str(run.id))
    layers.add("against", run.settings.model_dump(include=set(TaskSettings.model_fields)))
    # The test needs a random order, and tasks that are named come as they were typed.
    if layers.merged()["task"] and layers.merged()["order_seed"] is None:
        layers.add("against", {"order_seed": run.settings.seed})


def _add_adapters(layers: Layers, env: str, db: Path | None) -> None:
    """Each role's adapter by its lasting name, with what it records. The starters come as a set, with their gate."""
    name = None
    if layers.text("adapter").lower() != "none":
        if isinstance(parse_model(layers.text("model")), Hosted):
            raise BadInputError(
                "--adapter needs a local model. Have the server load the adapter, and give its name there as --model."
            )
        name, adapter = resolve_adapter(layers.text("adapter"), env, db)
        layers.add("adapter", {key: value for key, value in recorded_settings(adapter).items() if value is not None})
    layers.respell("adapter", name)
    if layers.source("critic_adapter") != "default":
        layers.respell("critic_adapter", layers.text("critic_adapter"))
    if suits_starter_critic(layers.settings()):
        layers.add("starter", {"critic_adapter": STARTER})
    name, taught = critic_adapter_options(layers.settings(), db)
    layers.respell("critic_adapter", name)
    layers.add("critic adapter", taught)
    if name == STARTER:
        layers.add("starter", {"gate": STARTER})


def _check_gate_and_critic(settings: Settings) -> None:
    if settings.critic_budget and settings.gate not in ("sag", STARTER, "entropy") and not settings.has_own_gate:
        raise BadInputError(f"--critic-budget sets tau, which --gate {settings.gate} cannot use. Leave one out.")


def _implied_split(given: Mapping[str, Any], benchmark: Benchmark) -> str:
    """The split that a named task or the data folder belongs to, or else the benchmark's own."""
    tasks = given.get("task") or ""
    first_task = str(tasks[0] if isinstance(tasks, list | tuple) else tasks)
    hints = [Path(str(given.get("data", ""))).name, first_task.strip().partition("/")[0]]
    return next((hint for hint in hints if hint in benchmark.splits), (*benchmark.splits, "test")[0])


def _check_method(settings: Settings, method: Method) -> None:
    named, unchanged = f"--method {settings.method}", {**DEFAULTS, **method.defaults}
    for name, field in Settings.model_fields.items():
        takers = [other for other, described in METHODS.items() if name in described.options]
        if name == "samples" and method.is_sags_actor and "actor" in settings.hosted_roles:
            continue
        if takers and name not in method.options and getattr(settings, name) != unchanged.get(name, field.default):
            raise BadInputError(f"{flag(name)} is for {', '.join(takers)}, not {named}. Leave it out.")
    if settings.scores not in (None, "exact") and method.exact_because:
        raise BadInputError(f"{named} {method.exact_because}, which needs exact scores. Leave out --scores.")
    if settings.sft_every and "actor" in settings.hosted_roles:
        raise BadInputError(
            "Online SFT needs local weights, and a server has these. Leave out --sft-every, "
            "and train on the run afterwards with `sag-tui teach --from`."
        )
    if settings.rescue and not settings.sft_every:
        raise BadInputError("--rescue feeds online SFT, which this run lacks. Add --sft-every, or use `sag-tui why`.")
    if settings.against and (cause := "--sft-every" if settings.sft_every else settings.adapts_by):
        fix = "Add --sft-every 0" if settings.sft_every else "Change that"
        raise BadInputError(
            f"--against needs an agent that stays the same, and with {cause} this one learns as it goes. "
            f"{fix}, or leave out --against."
        )
    for option, verb in [("sft_every", "train"), ("adapter", "adapt")]:
        if getattr(settings, option) and not isinstance(settings.actor_spec, Local):
            raise BadInputError(
                f"{named} has no {'local ' * method.uses_model}model to {verb}. Leave out {flag(option)}."
            )
    if method.needs_thoughts and not settings.think:
        raise BadInputError(f"{named} needs thoughts. Leave out --no-think, or an adapter that was taught with it.")


def _check_selection(settings: Settings, benchmark: Benchmark) -> None:
    if settings.split not in benchmark.splits:
        raise unknown_name(f"{settings.env} split", settings.split, benchmark.splits)
    for task_type in settings.task_type:
        if task_type not in benchmark.task_types:
            raise unknown_name(f"{settings.env} task type", task_type, benchmark.task_types)
    if settings.data and settings.data.name in benchmark.splits and settings.data.name != settings.split:
        raise BadInputError(
            f"--data is the {settings.data.name} split, not {settings.split}. Give the folder above it."
        )


def _read_config(path: Path) -> dict[str, Any]:
    table = read_toml(path, "settings file")
    if not table:
        raise BadInputError(f"The settings file {path} holds no settings. Add some, or leave out --config.")
    if table.keys() & {"grid", "arm"}:
        raise BadInputError(f"{path} is a sweep file. Play it with `sag-tui sweep`.")
    if "db" in table:
        raise BadInputError(f"The settings file {path} cannot name the database. Use --db or $SAG_DB.")
    return table
