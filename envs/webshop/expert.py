"""An expert that knows the goal's product and options, and finds them through the shop's own search."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import product as every_combination

from envs.protocol import Advice
from envs.webshop.browser import (
    BACK,
    BUY,
    NEXT,
    PAGE_SIZE,
    PREVIOUS,
    Browser,
    Page,
    Shelves,
    choosable_values,
    click,
    search,
)
from envs.webshop.goals import Goal
from envs.webshop.products import Product
from envs.webshop.queries import instruction_query, plain_query
from envs.webshop.reward import options_met, score_purchase, similarity
from envs.webshop.rule_of_thumb import shop_for


class Expert:
    """Its advice depends only on the browser's state, so it takes over from anyone, on any page."""

    def __init__(self, goal: Goal, shelves: Shelves, nouns: Callable[[str], list[str]]) -> None:
        self._goal = goal
        self._shelves = shelves
        self._nouns = nouns
        self._first_query = instruction_query(goal.instruction)

    def advise(self, browser: Browser) -> Advice | None:
        if browser.page is Page.DONE or self._aim is None:
            return None
        advice = self._towards(self._aim, browser)
        values = best_values(self._goal, browser.product) if browser.page is Page.PRODUCT else []
        action, checks = shop_for(self._goal, browser, values) or (advice.action, advice.reason)
        return replace(advice, review=checks, review_action=action)

    def _towards(self, aim: Product, browser: Browser) -> Advice:
        if browser.page is Page.START:
            return self._search(browser, aim)
        if browser.page is not Page.RESULTS and browser.product.asin == aim.asin:
            return self._finish(browser)
        if aim.asin not in browser.results:
            return Advice(click(BACK), "That search did not find the product I want, so I start again.")
        if browser.page is not Page.RESULTS:
            return Advice(click(PREVIOUS), "This is not the product I want, so I go back.")
        page_number = browser.results.index(aim.asin) // PAGE_SIZE + 1
        if page_number > browser.page_number:
            return Advice(click(NEXT), "The product I want is not on this page, so I try the next one.")
        if page_number < browser.page_number:
            return Advice(click(PREVIOUS), "The product I want is on an earlier page, so I go back.")
        label = aim.asin.lower()
        fit = (
            "fits the instruction and the price" if aim.asin == self._goal.target.asin else "is the closest I can find"
        )
        return Advice(click(label), f"{label} {fit}, so I open it.", is_guess=True)

    @cached_property
    def _results_by_query(self) -> dict[str, list[str]]:
        queries = (self._first_query, plain_query(self._goal.target.title))
        return {query: self._shelves.search(query) for query in queries}

    @cached_property
    def _aim(self) -> Product | None:
        """The goal's own product, unless so many look like it that no search lists it."""
        found = dict.fromkeys(asin for results in self._results_by_query.values() for asin in results)
        if self._goal.target.asin in found:
            return self._goal.target
        return max(map(self._shelves.product, found), key=self._best_reward, default=None)

    def _best_reward(self, product: Product) -> float:
        return score_purchase(self._goal, product, best_values(self._goal, product), self._nouns).value

    def _search(self, browser: Browser, aim: Product) -> Advice:
        if self._first_query not in browser.queries or aim.asin in self._results_by_query[self._first_query]:
            return Advice(search(self._first_query), "I search for what the instruction describes.")
        title = plain_query(self._goal.target.title)
        return Advice(search(title), "The instruction's words did not find the product, so I search for its title.")

    def _finish(self, browser: Browser) -> Advice:
        if browser.page is not Page.PRODUCT:
            return Advice(click(PREVIOUS), "This is the product I want, so I return to its page.")
        for value in best_values(self._goal, browser.product):
            if value not in browser.choices.values():
                group = browser.product.group_of_value[value]
                return Advice(click(value), f"The {group} that fits the instruction is {value}, so I choose it.")
        # A choice never lowers the reward, and a pupil that cannot always match the wording must not learn to skip.
        for value, group in choosable_values(browser.product).items():
            if group not in browser.choices:
                return Advice(click(value), f"Any {group} will do, so I choose {value}.", is_guess=True)
        return Advice(click(BUY), "There is nothing more to choose, so I buy it.")


def best_values(goal: Goal, product: Product) -> list[str]:
    """At most one value a group: those that meet the most options, then the closest in wording, then the fewest."""
    wanted = list(goal.options.values() if isinstance(goal.options, dict) else goal.options)

    def merit(values: list[str]) -> tuple[int, int, int]:
        return options_met(goal, values), sum(option in values for option in wanted), -len(values)

    # A group can have hundreds of values, so only its best one for each wanted option enters the combinations.
    shortlists: dict[str, list[str]] = {}
    for value, group in choosable_values(product).items():
        if value in wanted or options_met(goal, [value]):
            shortlists.setdefault(group, []).append(value)
    finalists = [["", *(_closest(option, values) for option in wanted)] for values in shortlists.values()]
    return max((list(filter(None, values)) for values in every_combination(*map(dict.fromkeys, finalists))), key=merit)


def _closest(option: str, values: list[str]) -> str:
    return max(values, key=lambda value: (value == option, similarity(option, value)))
