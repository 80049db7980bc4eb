"""Four functions as a world. Try `sag-tui watch --env examples/refunds.py`."""

from typing import Any, ClassVar, Literal

from sag_tui import ToolWorld


def find_orders(email: str) -> list[dict[str, Any]]:
    """List a customer's orders."""
    return [{"id": 17, "item": "desk lamp"}, {"id": 18, "item": "floor lamp"}]


def refund(order: int, reason: Literal["damaged", "late", "unwanted"]) -> str:
    """Pay an order back."""
    return f"Order {order} is refunded."


def cancel(order: int) -> str:
    """Stop an order that has not shipped."""
    raise ValueError(f"order {order} has shipped")


def escalate(summary: str) -> str:
    """Hand the case to a person."""
    return "A person will look at it."


class Refunds(ToolWorld):
    tools = (find_orders, refund, cancel, escalate)
    goals: ClassVar = {"lamp": "I am ana@example.com. My tall lamp came in pieces, and I want my money back."}
    replayable = True

    def won(self, task_id: str, calls: list[tuple[str, dict[str, Any]]]) -> bool:
        return [arguments for name, arguments in calls if name == "refund"] == [{"order": 18, "reason": "damaged"}]
