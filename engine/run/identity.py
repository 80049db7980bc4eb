"""What made a run, beyond its settings, and the refusal to play on once any of that has changed."""

import json
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from engine.agent.agent import Agent
from engine.analysis.sameness import Start, starts_of
from engine.config.environment import exit_as_error
from engine.core.records import Run
from engine.core.release import VERSION
from engine.models.functions import UserFunction
from engine.models.hosted.exact.calls import ExactModel
from engine.store import Store
from engine.store.liveness import this_process
from envs.errors import BadInputError
from envs.fingerprint import VALUES, Fingerprint
from envs.protocol import Dataset, Environment, Task


def world_provenance(environment: Environment) -> dict[str, Any] | None:
    """What a run stores of a user's world. None for a built-in one."""
    found: Fingerprint | None = getattr(environment, "fingerprint", None)
    return asdict(found) if found else None


@exit_as_error()
def check_same_world(run: Run) -> None:
    """Against the code as it is now. An earlier release's run has no hashes, and passes."""
    if run.provenance.get("world") and (now := run.settings.benchmark.fingerprint()):
        _check(run, f"environment {run.settings.env}", run.provenance["world"]["parts"], now.parts)


def check_same_copy(run: Run, copy: Fingerprint | None) -> None:
    """A file may be edited while a run opens copies of its world."""
    if copy and (world := run.provenance.get("world")):
        _check(run, f"environment {run.settings.env}", world["parts"], copy.parts | {VALUES: world["parts"][VALUES]})


def check_same_functions(run: Run, functions: Mapping[str, UserFunction]) -> None:
    for role, function in functions.items():
        stored, what = run.provenance.get("functions", {}).get(role, {}), f"{role} {function.location}"
        if "parts" in stored:
            _check(run, what, stored["parts"], function.parts)
        elif stored:
            _check(run, what, {"its source": stored["sha256"]}, {"its source": function.digest})


def check_same_data(
    store: Store, run: Run, environment: Environment, on_progress: Callable[[str, float], None]
) -> None:
    """Reset each task that was played. A world whose text varies from one reset to the next cannot be judged."""
    with exit_as_error():
        facts = json.loads(json.dumps(getattr(environment, "dataset", Dataset)().facts))
    for name, then in run.provenance.get("dataset", {}).get("facts", {}).items():
        if then not in (None, facts.get(name)):
            raise BadInputError(
                f"The data's {name} was {then} in run {run.id}, and is {facts.get(name)} now. "
                "Put that back, or start a new run."
            )
    starts = starts_of(store, run)
    played = [episode for episode in store.episodes(run.id) if episode.complete and episode.ending != "error"]
    for done, episode in enumerate(played):
        on_progress("Checking the tasks that were played", done / len(played))
        now = _start(environment, episode.task)
        if now and now != starts.get(episode.number) and now == _start(environment, episode.task):
            raise BadInputError(
                f"Task {episode.task.id} now has another goal or first observation than it had in run {run.id}. "
                "Its data has changed, or its id does not fix its random draws. Put that right, or start a new run."
            )


def _start(environment: Environment, task: Task) -> Start | None:
    """None after a fault, which the episodes that are left will report if it lasts."""
    try:
        with exit_as_error():
            seen = environment.reset(task.id)
    except BadInputError:
        raise
    except Exception:
        return None
    return seen.goal, seen.text


def _check(run: Run, what: str, then: Mapping[str, str | None], now: Mapping[str, str | None]) -> None:
    changed = [name for name in {**then, **now} if then.get(name) != now.get(name)]
    if files := [name for name in changed if name != VALUES]:
        raise BadInputError(
            f"The {what} has changed since run {run.id} was made, in {', '.join(files)}. "
            "Put it back, or start a new run."
        )
    if changed:
        raise BadInputError(
            f"The {what} has changed since run {run.id} was made, in the values that are bound to it or that it reads "
            "from global variables. Give it those that it had, or start a new run."
        )


def provenance_of(agent: Agent, environment: Environment, caveats: Sequence[str] = ()) -> dict[str, Any]:
    with exit_as_error():
        dataset = getattr(environment, "dataset", Dataset)()
    hosted = agent.hosted.get("actor")
    chat = agent.actor.chat if agent.actor else hosted.route.chat if isinstance(hosted, ExactModel) else None
    packages = list(agent.settings.benchmark.packages)
    if agent.actor or agent.critic:
        packages += ["torch", "transformers", "peft"]
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "process": this_process(),
        "packages": {"sag-tui": VERSION} | {package: version(package) for package in packages},
        "dataset": asdict(replace(dataset, caveats=(*dataset.caveats, *caveats))),
        "actor": agent.provenance("actor"),
        "end_of_turn": chat.end_of_answer if chat else None,
        "control_tokens": chat.control_tokens if chat else None,
        "added_bos": chat.added_bos if chat else None,
        "critic": agent.provenance("critic"),
        "embedder": agent.embedder.provenance() if agent.embedder else None,
        "world": world_provenance(environment),
        "functions": {
            role: {"name": one.location, "sha256": one.digest, "parts": one.parts}
            for role, one in agent.functions.items()
        },
    }
