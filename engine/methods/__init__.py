"""Ways to make a decision. Each is a coroutine that takes a `StepContext` and fills in its step."""

from pkgutil import resolve_name

from engine.agent.context import StepContext
from engine.core.method_table import find_method
from envs.errors import BadInputError


async def decide(context: StepContext) -> None:
    """Fill in the step by the run's method, whose module is imported on first use."""
    name, method = context.settings.method, find_method(context.settings.method)
    if context.step.observation.tools and not (method.is_sags_actor or name == "expert"):
        raise BadInputError(f"This world offers tools, and --method {name} cannot call them. Use sag or scored.")
    await resolve_name(f"{__name__}.{method.location}")(context)
