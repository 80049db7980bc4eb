"""How a run was made, beyond its settings."""

import platform
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from engine.agent.agent import Agent
from engine.config.environment import exit_as_error
from engine.core.release import VERSION
from engine.run.identity import world_provenance
from engine.store.liveness import this_process
from envs.protocol import Dataset, Environment


def provenance_of(agent: Agent, environment: Environment, caveats: Sequence[str] = ()) -> dict[str, Any]:
    with exit_as_error():
        dataset = getattr(environment, "dataset", Dataset)()
    hosted = {"name": agent.settings.model, "revision": None} if agent.settings.hosted_actor else None
    packages = list(agent.settings.benchmark.packages)
    if agent.actor:
        packages += ["torch", "transformers", "peft"]
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "process": this_process(),
        "packages": {"sag-tui": VERSION} | {package: version(package) for package in packages},
        "dataset": asdict(replace(dataset, caveats=(*dataset.caveats, *caveats))),
        "actor": agent.actor.provenance() if agent.actor else hosted,
        "end_of_turn": agent.actor.chat.end_of_answer if agent.actor else None,
        "control_tokens": agent.actor.chat.control_tokens if agent.actor else None,
        "added_bos": agent.actor.chat.added_bos if agent.actor else None,
        "critic": agent.critic.provenance() if agent.critic else None,
        "embedder": agent.embedder.provenance() if agent.embedder else None,
        "world": world_provenance(environment),
        "functions": {
            role: {"name": one.location, "sha256": one.digest, "parts": one.parts}
            for role, one in agent.functions.items()
        },
    }
