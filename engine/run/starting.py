"""The one place where episodes start, whether `eval`, the inspector or a fork plays them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from engine.agent.agent import Agent, Trunks
from engine.agent.briefing import brief
from engine.agent.experience import Experience
from engine.core.events import Driver
from engine.core.records import Episode, Role, Run, RunStatus
from engine.core.trained_on import task_hashes, trained_on
from engine.run.identity import check_same_copy, check_same_functions, check_same_world
from engine.run.loop import EpisodeLoop
from engine.run.resume import check_playable, check_same_models
from engine.run.threaded import ThreadedEnvironment
from engine.store import Store
from envs.errors import RunHaltedError
from envs.protocol import Observation


class EpisodeStarter:
    """Starts the episodes of a run and of its forks. Creating one refuses what did not make the run."""

    def __init__(self, agent: Agent, root: Run, store: Store) -> None:
        check_playable(root)
        if store.episodes(root.id):
            check_same_world(root)
        check_same_functions(root, agent.functions)
        check_same_models(root, agent)
        self._agent, self._root, self._store = agent, root, store
        self._experience = Experience(root, store)
        self.online_sft = None
        if agent.actor:
            from engine.training.online import OnlineSFT

            self.online_sft = OnlineSFT(root, store, agent.actor)

    def latest_version(self) -> int:
        return self.online_sft.latest_version() if self.online_sft else 0

    async def activate(self, version: int) -> None:
        """Put the run's adapters into the models, which other runs share. No episode may be in play."""
        if self.online_sft:
            await self.online_sft.activate(version)
        await self._agent.activate("critic", self._store.critic_adapter(self._root.id))

    def charge_to(self, run: Run) -> None:
        store = self._store
        self._agent.charge_to(
            store.bills(run.id), partial(store.add_to_bill, run.id, "episodes"), partial(store.add_notice, run.id)
        )

    async def loop(
        self,
        episode: Episode,
        world: ThreadedEnvironment,
        driver: Driver,
        store: Store | None,
        tau: float | None = None,
        trunks: Trunks | None = None,
    ) -> EpisodeLoop:
        check_same_copy(self._root, world.fingerprint)
        briefing, agent = brief(await world.briefing(), episode, self._root, self._store), self._agent
        models = agent.episode_models(trunks)
        return EpisodeLoop(agent.settings, world, briefing, models, driver, store, self._experience, tau)


@contextmanager
def recording_status(store: Store, run: int) -> Iterator[None]:
    """Store how the enclosed work ends as the run's status."""
    status: RunStatus = "interrupted"
    try:
        yield
        status = "finished"
    except RunHaltedError:
        raise
    except Exception:
        status = "failed"
        raise
    finally:
        store.set_status(run, status)


class SeenTasks:
    def __init__(self, run: Run, store: Store) -> None:
        self._run, self._store = run, store
        self._seen: dict[Role, frozenset[str]] = {
            "critic": trained_on(store.critic_adapter(run.id) if run.settings.may_ask else None)
        }
        self._version: int | None = None

    def mark(self, episode: Episode, observation: Observation) -> None:
        """Only a reset shows which task an id means, so this comes before an episode plays on from `observation`."""
        if self._version != episode.adapter_version:
            self._version = episode.adapter_version
            self._seen["actor"] = trained_on(self._store.adapter(self._run.id, self._version))
        if not any(self._seen.values()):
            return
        start = episode.steps[0].observation if episode.steps else observation
        hashes = task_hashes(self._run.settings, episode.task, start)
        for role, seen in self._seen.items():
            if hashes & seen:
                self._store.mark_trained_on(self._run.id, role, episode.number)
