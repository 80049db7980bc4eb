"""What a prompt says before a WebShop task."""

from pathlib import Path

from envs.demonstrations import load_demonstrations
from envs.protocol import Briefing

DEMONSTRATIONS_FILE = Path(__file__).with_name("demonstrations.json")
DEMONSTRATIONS_KEY = "any"

INSTRUCTION = """\
You are in an online shop. Buy the product that best fits the goal: its kind, its qualities, its options and its price \
limit. Steps are few, and without a purchase you score nothing. The actions:
- search[words]: on the search page, list the products that match the words.
- click[label]: press something that the page shows in square brackets. A product's code opens it, an option's value \
chooses it, and buy now ends the task.
Choose each option that the goal names, such as a colour or a size, before you buy."""


def shop_briefing() -> Briefing:
    return Briefing(INSTRUCTION, load_demonstrations(DEMONSTRATIONS_FILE)[DEMONSTRATIONS_KEY])
