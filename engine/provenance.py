"""How a run was made, beyond its settings."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from engine.agent import Agent
from engine.store.liveness import this_process
from envs.protocol import Dataset, Environment


def provenance_of(agent: Agent, environment: Environment) -> dict[str, Any]:
    packages = ["sag-tui", *agent.settings.benchmark.packages]
    if agent.actor:
        packages += ["torch", "transformers", "peft"]
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "process": this_process(),
        "packages": {package: version(package) for package in packages},
        "dataset": asdict(getattr(environment, "dataset", Dataset)()),
        "actor": agent.actor.provenance() if agent.actor else None,
        "critic": agent.critic.provenance() if agent.critic else None,
    }
