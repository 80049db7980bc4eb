"""`why`: for each lost episode, search for one changed action after which the same agent wins."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from engine.agent.agent import Agent, Trunks
from engine.analysis.rescues import lost_episodes
from engine.core.daemon import stop_all
from engine.core.records import Episode, Rollout, Run
from engine.core.settings import Settings
from engine.counterfactuals.brancher import Branch, Brancher, NoOutcomeError, repeats_needed, with_action
from engine.counterfactuals.forecast import Forecast, branch_settings, forecast
from engine.counterfactuals.suspects import Suspect, suspects
from engine.run.resume import NotReplayableError, check_has_world
from engine.store import Store
from engine.store.branches import WHY
from envs.errors import BadInputError

ROLLOUTS = 16


@dataclass
class Search:
    """Creating one plans it, from rows alone. Rollouts that are stored count as done, so it goes on where it was."""

    store: Store
    run: Run
    episode: int | None = None
    rollouts: int = ROLLOUTS
    order: Callable[[Episode], Iterable[Suspect]] = suspects
    as_part_of_run: Collection[int] | None = None
    """Under --rescue, the episodes to search. Their rollouts count in their own tokens and time."""

    def __post_init__(self) -> None:
        check_has_world(self.run)
        if self.run.has_effects:
            raise NotReplayableError
        if self.rollouts < 1:
            raise BadInputError(f"--rollouts cannot be {self.rollouts}: it should be at least 1.")
        lost, rescued = lost_episodes(self.store, self.run, self.episode), self.store.rescues(self.run.id)
        lost = [one for one in lost if self.as_part_of_run is None or one.number in self.as_part_of_run]
        self._steered = {summary.number: summary.steered for summary in lost}
        self._tried: dict[int, set[tuple[int, str]]] = {summary.number: set() for summary in lost}
        for rollout in self.store.rollouts(self.run.id):
            self._tried.get(rollout.episode, set()).add((rollout.step, rollout.action))
        self._unproven = self.store.unproven_wins(self.run.id)
        plans = {number: self._plan(number) for number in self._tried if number not in rescued}
        self.plans = {number: plan for number, plan in plans.items() if plan}
        """What is left to try, by episode."""
        self.played = self.found = 0
        self.left = self._planned = sum(map(len, self.plans.values()))

    def _plan(self, number: int) -> list[Suspect]:
        """A win that never had its control comes first, however many rollouts it took to find."""
        wins = [Suspect(win.step, win.action, win.source) for win in self._unproven if win.episode == number]
        tried = self._tried[number] | {win[:2] for win in wins}
        if len(tried) >= self.rollouts:
            return wins
        untried = (one for one in self.order(self.store.episode(self.run.id, number)) if one[:2] not in tried)
        return [*wins, *islice(untried, self.rollouts - len(tried))]

    @property
    def share_done(self) -> float:
        return 1 - self.left / max(1, self._planned)

    def forecast(self) -> Forecast:
        """The cost if only each episode's last rollout wins, and is checked from the earliest step."""
        starts = []
        for number, plan in self.plans.items():
            own = [(number, suspect.step + 1) for suspect in plan]
            starts += own + [min(own)] * 2 * repeats_needed(self.run.settings, steered=self._steered[number])
        return forecast(self.store, self.run, starts)

    async def play(
        self,
        load: Callable[[Settings], Awaitable[Agent]],
        given: Mapping[str, Any],
        on_progress: Callable[[], None] = lambda: None,
    ) -> list[str]:
        """Play and store what is planned, and return any warnings. With nothing planned, no model is loaded."""
        if not self.plans:
            return []
        store, run = self.store, self.run
        with store.reading(run.id):
            agent = await load(branch_settings(store, run, given))
            brancher = Brancher(agent, store.root(run.id), run, store, store.critic_adapter(run.id))
            with brancher.on_own_bill():
                await self.play_with(brancher, on_progress)
        return list(dict.fromkeys(brancher.warnings))

    async def play_with(self, brancher: Brancher, on_progress: Callable[[], None] = lambda: None) -> None:
        await brancher.for_each(
            WHY, self.plans, lambda episode, trunks: self._search(brancher, episode, trunks, on_progress)
        )

    async def _search(self, brancher: Brancher, episode: Episode, trunks: Trunks, tell: Callable[[], None]) -> None:
        """Results are taken in the plan's order, so the rescue does not depend on the batch."""

        async def roll_out(suspect: Suspect) -> Branch:
            step = with_action(episode.steps[suspect.step], suspect.action, chosen_by="search", steered=True)
            return await brancher.play_on(episode, step, trunks)

        plan, left = self.plans[episode.number], len(self.plans[episode.number])
        ahead: deque[asyncio.Task[Branch]] = deque()
        try:
            for failed, suspect in enumerate(plan):
                # A win wastes the branches after it, so later suspects join in only as the likeliest fail.
                wanted = min(1 + failed // 3, brancher.branches_each)
                ahead += [asyncio.create_task(roll_out(one)) for one in plan[failed + len(ahead) : failed + wanted]]
                try:
                    branch = await ahead.popleft()
                    control = Branch(episode.steps[suspect.step], episode)
                    # The control comes last, so that a world which has grown easier meanwhile fails it.
                    checks = await brancher.confirm(episode, [branch, control], trunks) if branch.won else []
                except NoOutcomeError as fault:
                    brancher.warn_of_error(episode, fault)
                    continue
                rollout, is_charged = _rollout(suspect, branch, checks), self.as_part_of_run is not None
                self.store.add_rollout(self.run.id, rollout, branch.episode, charged_to_episode=is_charged)
                self.played, self.found = self.played + 1, self.found + branch.won
                if branch.won:
                    return
                self.left, left = self.left - 1, left - 1
                tell()
        finally:
            await stop_all(ahead)
            self.left -= left
            tell()


def _rollout(suspect: Suspect, branch: Branch, checks: list[Branch]) -> Rollout:
    played = branch.episode
    assert played.ending is not None
    own = [step for one in (branch, *checks) for step in one.episode.steps[suspect.step :]]
    cost = sum(step.tokens for step in own), sum(step.seconds for step in own)
    return Rollout(played.number, *suspect, played.ending, len(played.steps), *cost)
