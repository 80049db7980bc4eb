"""The episodes that `teach` learns from."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.agent.agent import Agent
from engine.core.events import Driver
from engine.core.records import Episode
from engine.core.settings import Settings
from engine.run.runner import Runner
from engine.store import Store
from envs.errors import BadInputError
from envs.protocol import Briefing, Environment, Task


async def expert_successes(
    settings: Settings, environment: Environment, tasks: list[Task], on_progress: Callable[[str, float], None]
) -> list[tuple[Episode, Briefing]]:
    """Play the tasks by the expert, in a database that is then thrown away."""
    played = settings.model_copy(update={"method": "expert", "adapter": None, "sft_every": 0})
    successes = []
    with TemporaryDirectory() as folder, closing(Store(Path(folder, "expert.db"))) as store:
        runner = Runner(Agent(played), environment, tasks, store)
        for done, task in enumerate(tasks):
            on_progress("The expert plays", done / len(tasks))
            episode = await runner.play(task, Driver())
            if episode.ending == "success" and all(step.expert_action for step in episode.steps):
                offered = environment.briefing()
                successes.append((episode, Briefing(offered.instruction, offered.demonstrations[: settings.demos])))
    if not successes:
        raise BadInputError("The expert solved none of these tasks. Raise --max-steps, or teach --from a stored run.")
    return successes


def stored_successes(store: Store, run: int) -> list[Episode]:
    episodes = [store.episode(run, won.number) for won in store.successes(run, with_steered=False)]
    if not episodes:
        raise BadInputError(f"Run {run} has no successful episode to learn from.")
    if not all(step.prompt and step.prompt.tokens for episode in episodes for step in episode.steps):
        raise BadInputError(f"No local model played run {run}, so it has no prompts. Leave out --from for the expert.")
    return episodes
