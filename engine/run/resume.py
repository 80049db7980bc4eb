"""Which runs can go on, and under what settings."""

from collections.abc import Mapping
from typing import Any

from engine.agent.agent import Agent, load_functions
from engine.config.user_files import read_own_files
from engine.core.method_table import IMPORTED
from engine.core.records import Run
from engine.core.references import ADAPTER_OPTIONS
from engine.core.settings import BRANCH_OPTIONS, Settings, flag
from engine.core.stored_settings import describe_unknown
from engine.core.validation import changed, validated
from engine.run.identity import check_same_functions, check_same_world
from engine.store import Store
from engine.store.adapters import STARTER
from envs.custom import anchored
from envs.errors import BadInputError
from envs.protocol import Task
from envs.registry import find_benchmark, is_location

_MAY_CHANGE = {*BRANCH_OPTIONS, "speculate"}
_CHOSEN_AT_THE_START = ("model", "dtype", "learning_rate", "scores")
# A file counts by its text, which a run stores in another setting.
_PROMPTS = {"instruction": "instruction_text", "critic_prompt": "critic_role"}


class NotReplayableError(BadInputError):
    def __init__(self) -> None:
        super().__init__(
            "This world's tools may have real effects, so none of its calls is made again. "
            "If that would do no harm, give its class `replayable = True` and start a new run."
        )


def settings_to_resume(store: Store, run: Run, given: Mapping[str, Any]) -> Settings:
    """The run's own settings. An option may be given again, so that a job's command line can be repeated."""
    check_resumable(store, run)
    stored, given = run.settings, {**given, **_as_stored(given, store, run)}
    wanted = validated(stored.model_dump() | {key: value for key, value in given.items() if value != "auto"})
    if wanted.name != stored.name:
        raise BadInputError(f"--name is not run {run.id}'s. Leave it out, or change it with `sag-tui runs rename`.")
    # More room changes no step that was played, unless one of them lost history for want of it.
    shortened = "SELECT 1 FROM steps WHERE run = ? AND dropped_turns LIMIT 1"
    more_room = (
        {"max_context"} if wanted.max_context > stored.max_context and not store.query(shortened, [run.id]) else set()
    )
    for name in given.keys() - _MAY_CHANGE - more_room - _PROMPTS.keys():
        if (now := getattr(wanted, name)) != (then := getattr(stored, name)):
            raise BadInputError(
                f"{flag(name)} is {then} in run {run.id}, and {now} would change the experiment. "
                "Leave it out, or start a new run."
            )
    _check_named_again(run, wanted, given)
    return changed(wanted, **stored.model_dump(include=set(_PROMPTS)))


def _check_named_again(run: Run, wanted: Settings, given: Mapping[str, Any]) -> None:
    """The files and functions that were given again must be what they were, even if nothing is left to play."""
    texts = read_own_files(wanted, only=given)
    for name, text in {**_PROMPTS, "gate": "gate_fit"}.items():
        if text in texts and texts[text] != getattr(run.settings, text):
            raise BadInputError(
                f"{flag(name)} {getattr(wanted, name)} does not hold what run {run.id} was made with. "
                "Leave it out to go on as the run began, or start a new run."
            )
    check_same_functions(run, load_functions(wanted, only=given))
    if "env" in given:
        check_same_world(run)


def predated_options(run: Run) -> dict[str, Any]:
    """The options that would make this run today, of those that did not exist when it was made."""
    then = run.settings.model_dump(include=set(run.predates))
    # The starters' gate had no name then: it was the paper's, with their options.
    if "always_think" in then and run.settings.critic_adapter == STARTER:
        gate = run.settings.model_dump(include={"gate", "tau", "ask_when_stuck"})
        then |= gate if gate == {"gate": "sag", "tau": 1, "ask_when_stuck": True} else {}
    return {name: "none" if name in ADAPTER_OPTIONS else value for name, value in then.items()}


def settings_to_go_on(run: Run, wanted: Settings) -> Settings:
    """A run's settings, if they are the experiment that `wanted` describes in full."""
    check_playable(run)
    asked, stored = wanted.model_dump(), run.settings.model_dump()
    left_open = {name for name in _CHOSEN_AT_THE_START if asked[name] in (None, "auto")}
    if wanted.critic == "self" and run.settings.scores in ("labels", "samples"):
        left_open.add("critic_choice")
    fixed = asked.keys() - _MAY_CHANGE - left_open - _PROMPTS.keys()
    if others := [name for name in asked if name in fixed and asked[name] != stored[name]]:
        differences = "; ".join(f"{name} is {stored[name]!r} there and {asked[name]!r} here" for name in others)
        raise BadInputError(
            f"Run {run.id} has this name and other settings: {differences}. Change the sweep's name or its --db, "
            "or move the run aside with `sag-tui runs rename`."
        )
    check_same_world(run)
    check_same_functions(run, load_functions(wanted))
    return changed(run.settings, **wanted.model_dump(include=_MAY_CHANGE))


def check_has_world(run: Run) -> None:
    if run.settings.method == IMPORTED:
        raise BadInputError(
            f"Run {run.id} was imported from logs, and this needs a live world to play in. "
            "Its steps can be replayed, searched, annotated, exported and compared."
        )


def check_playable(run: Run) -> None:
    """Refuse to resume or fork a run that was made with something that this install lacks."""
    check_has_world(run)
    refusal = f"Run {run.id} can be read here, but not resumed or forked"
    if run.unknown_settings:
        raise BadInputError(
            f"{refusal}: it was made with {describe_unknown(run.unknown_settings)}, which this install lacks. "
            "Use the sag-tui that made it."
        )
    try:
        find_benchmark(run.settings.env)
    except BadInputError as error:
        raise BadInputError(f"{refusal}. {error}") from None


def check_same_models(run: Run, agent: Agent) -> None:
    """A model's name can come to mean other weights."""
    embedder = agent.embedder.provenance() if agent.embedder else None
    for role, now in {
        "actor": agent.provenance("actor"),
        "critic": agent.provenance("critic"),
        "embedder": embedder,
    }.items():
        then = (run.provenance.get(role) or {}).get("revision")
        if now and then and now["revision"] != then:
            raise BadInputError(
                f"Run {run.id} used revision {then} of {now['name']}, but {now['revision']} is here now. "
                "Put those files back, or start a new run."
            )
    # An embedder that has no pooling on record used the mean.
    pooled = (run.provenance.get("embedder") or {}).get("pooling", "mean")
    if agent.embedder and (pools := agent.embedder.provenance()["pooling"]) != pooled:
        raise BadInputError(f"Run {run.id} pooled its embeddings by {pooled}, but now it is {pools}. Start a new run.")


def check_same_tasks(run: Run, tasks: list[Task]) -> None:
    if tasks != run.tasks:
        raise BadInputError(f"The data now gives other tasks than run {run.id} had. Point --data at its own.")


def episodes_to_retry(store: Store, run: Run) -> list[int]:
    """The episodes that an error ended or stopped."""
    rows = store.query("SELECT episode FROM episodes WHERE run = ? AND error IS NOT NULL", [run.id])
    failed = [row["episode"] for row in rows]
    if failed and run.has_effects:
        raise NotReplayableError
    for other in store.runs() if failed else ():
        forked = other.origin and other.origin.run == run.id and other.origin.episode in failed
        if forked or str(run.id) in (other.settings.experience, other.settings.against):
            raise BadInputError(
                f"Run {other.id} rests on run {run.id}'s episodes as they are. Delete it first, or start a new run."
            )
    return failed


def has_work_left(store: Store, run: Run, *, retry_errors: bool) -> bool:
    return run.status != "finished" or (retry_errors and bool(episodes_to_retry(store, run)))


def check_resumable(store: Store, run: Run) -> None:
    check_playable(run)
    episodes, latest = store.episodes(run.id), len(store.updates(run.id))
    in_order = all(run.tasks[episode.number : episode.number + 1] == [episode.task] for episode in episodes)
    left_behind = any(not episode.complete and episode.adapter_version != latest for episode in episodes)
    if run.origin or not in_order or left_behind or any(episode.steered for episode in episodes):
        raise BadInputError(f"Run {run.id} was steered in the inspector, so it is no benchmark run. Start a new one.")
    store.check_unclaimed(run)


def _as_stored(given: Mapping[str, Any], store: Store, run: Run) -> dict[str, str | None]:
    """Other runs are stored by id, and files and folders by their whole path, however they were given."""
    settled: dict[str, str | None] = {}
    for option, role in ADAPTER_OPTIONS.items():
        if (name := str(given.get(option, "")).strip()) and name != getattr(run.settings, option):
            settled[option] = None if name.lower() == "none" else store.named_adapter(name, run.settings.env, role)[0]
    if is_location(env := str(given.get("env", "")).strip()):
        settled["env"] = anchored(env)
    for option in given.keys() & {"experience", "against"}:
        settled[option] = str(store.run(given[option]).id)
    return settled
