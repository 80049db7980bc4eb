"""When a branch's ending may be credited to its change, and not to chance or to something that changed since."""

from engine.core.method_table import find_method
from engine.core.setting_values import names_function
from engine.core.settings import Settings
from envs.registry import BENCHMARKS

# How often both the control and the changed branch must end as they did. Where the change makes no difference and
# either wins with chance p, that happens with chance (p (1 - p)) ** 5, which is at most 1 in 1,024.
REPEATS = 5


def repeats_exactly(settings: Settings) -> bool:
    """Whether the settings alone fix an episode: a built-in world, no code of the user's, and local float32 models."""
    method = find_method(settings.method)
    if settings.env not in BENCHMARKS or not method.uses_model:
        return settings.env in BENCHMARKS
    calls_function = settings.critic_is_function or (settings.has_critic and names_function(settings.gate))
    # Those may have been added to, or played again, since.
    reads_other_episodes = settings.recent_demos or "experience" in method.options
    return settings.dtype == "float32" and not (
        settings.quantize or settings.hosted_role or calls_function or reads_other_episodes
    )


def repeats_needed(*played_with: Settings, steered: bool) -> int:
    """The agent need not do again what a person did, so a steered episode always needs its control."""
    return REPEATS if steered or not all(map(repeats_exactly, played_with)) else 0
