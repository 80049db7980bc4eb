"""A plain rule for shopping, from the instruction and the page alone.

The expert goes to the goal's own product, which the agent cannot tell from its neighbours, so a critic taught by it
learns only to guess. This rule checks what the pages show: the price, and then the options.
"""

from collections.abc import Sequence

from envs.webshop.browser import BUY, NEXT, PREVIOUS, Browser, Page, choosable_values, click
from envs.webshop.goals import Goal
from envs.webshop.products import Product
from envs.webshop.reward import options_met


def shop_for(goal: Goal, browser: Browser, values: Sequence[str]) -> tuple[str, str] | None:
    """The next action and the checks that lead to it, or None where the rule says nothing.

    `values` are the options of the open product that best fit the goal.
    """
    if browser.page is Page.RESULTS:
        return _among_results(goal, browser)
    if browser.page is not Page.PRODUCT:
        return None
    checks = _price_check(goal, browser.product)
    if not _is_affordable(goal, browser.product):
        return click(PREVIOUS), checks
    if options_met(goal, values) < len(goal.options):
        return click(PREVIOUS), f"{checks} An option that I need is not offered."
    if left := _left_to_choose(browser, values):
        return click(left[0]), f"{checks} Left to choose: {', '.join(left)}."
    return click(BUY), f"{checks} Left to choose: nothing."


def _left_to_choose(browser: Browser, values: Sequence[str]) -> list[str]:
    """Those that fit the goal, and then any value of each other group, since a choice never lowers the reward."""
    groups, left = choosable_values(browser.product), [one for one in values if one not in browser.choices.values()]
    settled = {*browser.choices, *(groups[value] for value in values)}
    for value, group in groups.items():
        if group not in settled:
            settled.add(group)
            left.append(value)
    return left


def _among_results(goal: Goal, browser: Browser) -> tuple[str, str] | None:
    checks = []
    for product in browser.shown_products:
        label = product.asin.lower()
        if product.asin in browser.visited:
            checks.append(f"I have seen {label}.")
            continue
        checks.append(f"{label} at {_price_check(goal, product)}")
        if _is_affordable(goal, product):
            return click(label), " ".join(checks)
    return (click(NEXT), "Nothing new here is within the limit.") if NEXT in browser.useful_labels else None


def _price_check(goal: Goal, product: Product) -> str:
    """The two numbers stand just before the verdict, where a small model can compare them."""
    verdict = "within" if _is_affordable(goal, product) else "over"
    return f"${product.prices[0]} against ${goal.price_cap:.0f} is {verdict}."


def _is_affordable(goal: Goal, product: Product) -> bool:
    """A range of prices counts by its low end."""
    return product.prices[0] <= goal.price_cap
