"""A customer's orders and request, drawn from a task's id, and what the desk's policy says of them."""

from dataclasses import dataclass
from random import Random
from typing import Any

from envs.tool_calls import call_action

REFUND_DAYS = 30
# Each item, and another way for a customer to name it.
_ITEMS = {
    "lamp": "reading light",
    "kettle": "water boiler",
    "sofa": "couch",
    "rug": "carpet",
    "sneakers": "running shoes",
    "backpack": "school bag",
    "monitor": "computer screen",
    "blanket": "wool throw",
    "mug": "coffee cup",
    "jacket": "winter coat",
    "bicycle": "bike",
    "earphones": "ear buds",
    "skillet": "frying pan",
    "pillow": "cushion",
    "mirror": "looking glass",
    "stool": "bar seat",
}
_NAMES = ("ana", "ben", "chen", "dara", "emil", "fay", "gita", "hugo", "ines", "jon", "kofi", "lena", "mika", "noor")
_COMPLAINTS = {
    "damaged": ("arrived broken", "came with a crack in it", "was crushed in the post"),
    "wrong_item": ("is not the one that I chose", "came in another colour than I ordered", "is the wrong size"),
    "unwanted": ("is fine, but I do not need it", "no longer suits me", "was a mistake of mine"),
}
_REFUNDS = ("My {} {}. I want my money back.", "The {} {}, so please refund it.", "Can I return the {}? It {}.")
_CANCELLATIONS = ("Please cancel my {}.", "Do not send the {} after all.", "I want to call off the {}.")


@dataclass(frozen=True)
class Order:
    id: int
    item: str
    status: str
    days: int
    """Since it was ordered."""


@dataclass(frozen=True)
class Case:
    email: str
    orders: list[Order]
    order: Order
    """The one that the request is about."""
    request: str
    reason: str | None
    """For a refund. None for a cancellation."""

    def resolution(self) -> tuple[str, str]:
        """The call that settles it, and the policy's reason."""
        order, arguments = self.order, dict[str, Any](order=self.order.id)
        found = f"The {order.item} is order {order.id}"
        if self.reason is None:
            is_stoppable = order.status == "packing"
            why = f"{found}. It is {order.status}, so it {'can' if is_stoppable else 'cannot'} be cancelled."
            return call_action("cancel" if is_stoppable else "escalate", arguments), why
        if order.days > REFUND_DAYS:
            return call_action(
                "escalate", arguments
            ), f"{found}. It is {order.days} days old, which is over {REFUND_DAYS}."
        why = f"{found}. It is {order.days} days old, which is under {REFUND_DAYS}, and the reason is {self.reason}."
        return call_action("refund", arguments | {"reason": self.reason}), why


def draw_case(task_id: str, task_type: str) -> Case:
    dice = Random(f"desk {task_id}")
    items, ids = dice.sample(sorted(_ITEMS), dice.randint(1, 4)), dice.sample(range(100, 1000), 4)
    statuses = [dice.choice(["packing", "shipped", "delivered"]) for _ in items]
    about = dice.randrange(len(items))
    statuses[about] = "delivered" if task_type == "refund" else dice.choice(["packing", "shipped"])
    ages = [age for age in range(8, 53) if age != REFUND_DAYS]
    days = [dice.choice(ages) if status == "delivered" else dice.randint(1, 6) for status in statuses]
    orders = [Order(*facts) for facts in zip(ids, items, statuses, days, strict=False)]
    named = dice.choice([items[about], _ITEMS[items[about]]])
    reason = dice.choice(sorted(_COMPLAINTS)) if task_type == "refund" else None
    wish = (
        dice.choice(_REFUNDS).format(named, dice.choice(_COMPLAINTS[reason]))
        if reason
        else dice.choice(_CANCELLATIONS).format(named)
    )
    email = f"{dice.choice(_NAMES)}{dice.randrange(10, 100)}@example.com"
    return Case(email, orders, orders[about], f"{wish} I am {email}.", reason)
