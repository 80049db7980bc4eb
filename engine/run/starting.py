"""The one place where episodes start, whether `eval`, the inspector or a fork plays them."""

from functools import partial

from engine.agent.agent import Agent, Trunks
from engine.agent.briefing import brief
from engine.agent.experience import Experience
from engine.core.events import Driver
from engine.core.records import Episode, Run
from engine.core.settings import Settings
from engine.run.identity import check_same_copy, check_same_functions, check_same_world
from engine.run.loop import EpisodeLoop, StepLog
from engine.run.resume import check_playable, check_same_models
from engine.run.threaded import ThreadedEnvironment
from engine.store import Store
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
        await self._agent.activate_critic(self._store.critic_adapter(self._root.id))

    async def play(
        self, episode: Episode, observation: Observation, world: ThreadedEnvironment, settings: Settings, driver: Driver
    ) -> None:
        """Play a stored episode to its end, in a world that has just given `observation`."""
        if hosted := self._agent.hosted:
            hosted.budget.on_billed = partial(self._store.add_to_bill, episode.run)
            hosted.on_notice = partial(self._store.add_notice, episode.run)
        loop = await self.loop(episode, world, settings, driver, self._store)
        await loop.play(episode, observation)

    async def loop(
        self,
        episode: Episode,
        world: ThreadedEnvironment,
        settings: Settings,
        driver: Driver,
        log: StepLog,
        trunks: Trunks | None = None,
    ) -> EpisodeLoop:
        check_same_copy(self._root, world.fingerprint)
        briefing = brief(await world.briefing(), episode, self._root, self._store)
        return EpisodeLoop(settings, world, briefing, self._agent.episode_models(trunks), log, driver, self._experience)
