"""Ways to make a decision. Each is a coroutine that takes a `StepContext` and fills in its step."""

from pkgutil import resolve_name

from engine.agent.context import StepContext
from engine.core.method_table import find_method


async def decide(context: StepContext) -> None:
    """Fill in the step by the run's method, whose module is imported on first use."""
    await resolve_name(f"{__name__}.{find_method(context.settings.method).location}")(context)
