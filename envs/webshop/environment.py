"""WebShop behind the `Environment` protocol."""

from typing import TYPE_CHECKING

from envs.errors import RunError
from envs.protocol import Advice, Briefing, Dataset, EnvOptions, Observation, Task
from envs.webshop.briefing import shop_briefing
from envs.webshop.browser import Browser, Page, click, search
from envs.webshop.dataset import describe_dataset
from envs.webshop.expert import Expert
from envs.webshop.files import find_files
from envs.webshop.goals import Goal
from envs.webshop.hard_starter import hard_listings
from envs.webshop.layout import agent_text, snapshot
from envs.webshop.nouns import APPROXIMATE, find_tagger
from envs.webshop.original_text import rich_text, simple_text
from envs.webshop.queries import instruction_query
from envs.webshop.reward import Reward, score_purchase
from envs.webshop.starter import starter_listings
from envs.webshop.tasks import HARD_SPLIT, STARTER_SPLITS, TaskList, check_options

if TYPE_CHECKING:
    from envs.webshop.catalogue import Catalogue

NOT_UNDERSTOOD = "Nothing happens."


class WebShop:
    _goal: Goal
    _browser: Browser
    _expert: Expert
    _reward: Reward | None

    def __init__(self, options: EnvOptions) -> None:
        check_options(options)
        self._options = options
        self._files = None if options.split in STARTER_SPLITS else find_files(options)
        self._tagger = APPROXIMATE if self._files is None else find_tagger()
        self._opened: Catalogue | None = None

    def tasks(self) -> list[Task]:
        return self._task_list.listed()

    def task(self, task_id: str) -> Task:
        return self._task_list.task(task_id)

    def dataset(self) -> Dataset:
        goals = self._task_list
        return describe_dataset(self._catalogue.size, goals.goal_kind, goals.goal_count, self._tagger)

    def reset(self, task_id: str) -> Observation:
        self._goal = self._task_list.goal(task_id)
        self._browser = Browser(self._catalogue)
        self._expert = Expert(self._goal, self._catalogue, self._tagger.nouns)
        self._reward = None
        return self._observe(understood=True)

    def step(self, action: str) -> Observation:
        browser = self._browser
        if browser.page is Page.DONE:
            raise RunError("The episode is over, so it cannot take another action.")
        understood = browser.act(action)
        if self._browser.page is Page.DONE:
            self._reward = score_purchase(self._goal, browser.product, browser.choices.values(), self._tagger.nouns)
        return self._observe(understood)

    def advice(self) -> Advice | None:
        return self._expert.advise(self._browser)

    def briefing(self) -> Briefing:
        return shop_briefing()

    def original_text(self, *, rich: bool) -> str:
        """The current page as the original environment words it, in its rich or its simple mode."""
        render = rich_text if rich else simple_text
        return render(self._browser, self._goal.instruction, self._reward.value if self._reward else 0.0)

    def close(self) -> None:
        if self._opened:
            self._opened.close()
            self._opened = None

    # Not a cached_property: in Python 3.11 that holds one lock for all instances, here for minutes.
    @property
    def _catalogue(self) -> "Catalogue":
        if self._opened is None:
            self._opened = self._open_catalogue()
        return self._opened

    @property
    def _task_list(self) -> TaskList:
        return TaskList(self._catalogue, self._options)

    def _open_catalogue(self) -> "Catalogue":
        # These bring in numpy and bm25s, which a refusal of bad options need not wait for.
        from envs.webshop.cached_catalogue import open_catalogue
        from envs.webshop.catalogue import Catalogue

        if self._files is None:
            return Catalogue.in_memory(hard_listings() if self._options.split == HARD_SPLIT else starter_listings())
        return open_catalogue(self._files, self._options.on_progress)

    def _observe(self, understood: bool) -> Observation:
        browser, instruction = self._browser, self._goal.instruction
        at_start = browser.page is Page.START
        text = agent_text(browser, self._reward)
        reward = self._reward.value if self._reward else 0.0
        return Observation(
            goal=instruction,
            text=text if understood else f"{NOT_UNDERSTOOD}\n{text}",
            actions=(search(instruction_query(instruction)),) if at_start else tuple(map(click, browser.useful_labels)),
            reward=reward,
            done=browser.page is Page.DONE,
            success=reward == 1,
            world=snapshot(browser, self._reward),
            blank=("search[", "]") if at_start else None,
        )
