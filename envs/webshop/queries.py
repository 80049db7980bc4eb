"""The search that the instruction alone suggests."""

import re

from envs.webshop.prices import without_cap

_OPENING = re.compile(
    r"^(?:(?:i am|i'm|im) (?:looking|searching) for|i (?:need|want|would like)(?: to (?:buy|find|get|order))?"
    r"|(?:please |can you )?(?:find|get|buy|order)(?: me)?) (?:an? |some )?"
)


def instruction_query(instruction: str) -> str:
    """The instruction without its opening and its price cap, whose words would only match unrelated products."""
    return plain_query(_OPENING.sub("", plain_query(without_cap(instruction)))) or "product"


def plain_query(text: str) -> str:
    """Lower-case, on one line, and free of the brackets that delimit an action."""
    return " ".join(re.sub(r"[\[\]]", " ", text.lower()).split())
