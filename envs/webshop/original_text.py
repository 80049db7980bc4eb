"""A page in the original environment's two text modes, for agents and prompts that were made for them."""

from envs.webshop.browser import SUB_PAGES, Browser, Page
from envs.webshop.pieces import Piece, link_to, values_of

_RICH_FORMS = {
    "button": "[button] {} [button_]",
    "link": "\n[button] {} [button_]",
    "visited": "\n[clicked button] {} [clicked button_]",
    "option": "  [button] {} [button_]",
    "chosen": "  [clicked button] {} [clicked button_]",
}


def simple_text(browser: Browser, instruction: str, reward: float) -> str:
    return " [SEP] ".join(piece.text.strip() for piece in _pieces(browser, instruction, reward))


def rich_text(browser: Browser, instruction: str, reward: float) -> str:
    pieces = _pieces(browser, instruction, reward)
    clicked = [f"You have clicked {text}." for role, text in reversed(pieces) if role == "chosen"]
    lines = [*clicked, *(_RICH_FORMS.get(role, "{}").format(text) for role, text in pieces)]
    return "".join(f"{line}\n" for line in lines)


def _pieces(browser: Browser, instruction: str, reward: float) -> list[Piece]:
    if browser.page is Page.START:
        return [*_texts("WebShop", "Instruction: ", instruction), *_buttons("Search")]
    if browser.page is Page.DONE:
        return _texts("Thank you for shopping with us!", "Your score (min 0.0, max 1.0)", str(reward))
    body = _results(browser) if browser.page is Page.RESULTS else [*_buttons("< Prev"), *_about_product(browser)]
    return [*_texts("Instruction:", instruction), *_buttons("Back to Search"), *body]


def _results(browser: Browser) -> list[Piece]:
    pieces = _texts(f"Page {browser.page_number} (Total results: {len(browser.results)})")
    pieces += _buttons("< Prev", "Next >") if browser.page_number > 1 else _buttons("Next >")
    for product in browser.shown_products:
        pieces += [link_to(product, browser), *_texts(product.title, product.price_label)]
    return pieces


def _about_product(browser: Browser) -> list[Piece]:
    product = browser.product
    match browser.page:
        case Page.DESCRIPTION:
            return _texts(product.description) if product.description else []
        case Page.FEATURES:
            return _texts(*(f" {bullet}" for bullet in product.bullets))
        case Page.REVIEWS:
            return []
    return [
        *(piece for group in product.options for piece in (*_texts(group), *values_of(group, browser))),
        *_texts(product.title, f"Price: {product.price_label}", "Rating: N.A."),
        *_buttons(*(page.title() for page in SUB_PAGES), "Buy Now"),
    ]


def _texts(*texts: str) -> list[Piece]:
    return [Piece("text", text) for text in texts]


def _buttons(*labels: str) -> list[Piece]:
    return [Piece("button", label) for label in labels]
