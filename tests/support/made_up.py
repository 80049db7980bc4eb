"""Runs whose every figure a test chose, written to a real store."""

from dataclasses import asdict

from engine.config.options import build_settings
from engine.core.gate import Gate
from engine.core.records import Critique, Outcome, Step, Usage
from envs.protocol import Dataset, Observation, Task

SEEN = Observation("a goal", "a room", ("left", "right", "up"))


def step(actor="left", expert="left", entropy=0.1, margin=5.0, critic=False, tokens=10, steered=False):
    """`critic` is its action, None for no answer, or False if it was not asked."""
    gate = None if entropy is None else Gate(entropy, margin, tau=0.3, delta=1.0, cooling=critic is False)
    return {
        "actor_action": actor,
        "proposed_action": critic or actor,
        "action": critic or actor,
        "expert_action": expert,
        "gate": gate,
        "proposed_gate": gate,
        "critiques": [] if critic is False else [Critique(critic, "because")],
        "usage": [Usage("actor", prompt_tokens=tokens)],
        "steered": steered,
    }


def won(*steps):
    return "success", steps or [step()]


def lost(*steps):
    return "step_limit", steps or [step()]


def add_run(store, episodes, *, status="finished", dataset=None, versions=(), **flags):
    """`episodes` gives each task's id an ending and steps. A list stands for tasks 0, 1 and so on.

    `versions` are the adapter versions of the first episodes. The rest have 0.
    """
    episodes = episodes if isinstance(episodes, dict) else dict(enumerate(episodes))
    provenance = {"actor": {"model": "made-up"}, "dataset": asdict(dataset or Dataset())}
    run = store.add_run(build_settings(flags), provenance, [Task(str(task), "goto") for task in episodes])
    versions = iter(versions)
    for task, (ending, steps) in zip(run.tasks, episodes.values(), strict=True):
        episode = store.add_episode(run.id, task, SEEN, next(versions, 0))
        for number, fields in enumerate(steps):
            last = number == len(steps) - 1
            outcome = Outcome(0, last, last and ending == "success")
            store.add_step(episode, Step(number, SEEN, outcome=outcome, **fields), SEEN, ending if last else None)
    store.set_status(run.id, status)
    return run.id
