"""The models that a run's settings call for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.methods import find_method
from engine.settings import Settings
from engine.situation import Cast

if TYPE_CHECKING:
    from engine.models.loading import LocalModel


@dataclass(frozen=True)
class Agent:
    settings: Settings
    """With the model, device and dtype that were really chosen."""
    actor: "LocalModel | None" = None
    critic: "LocalModel | None" = None
    """The actor's own model, another, or None when the critic is simulated."""

    def cast(self) -> Cast:
        """Fresh speakers for a new episode."""
        limit = self.settings.max_context
        return Cast(
            actor=self.actor.speaker("actor", limit) if self.actor else None,
            critic=self.critic.speaker("critic", limit) if self.critic else None,
        )


def load_agent(
    settings: Settings, say: Callable[[str], None] = lambda _: None, *, progress_bars: bool = False
) -> Agent:
    """Blocks while models download and load, telling `say` how it goes."""
    if not find_method(settings.method).uses_model:
        return Agent(settings)
    from engine.models.loading import LocalModel, check_model, quieten_libraries, settle_choices

    quieten_libraries(progress_bars=progress_bars)
    settings = settle_choices(settings)
    actor = str(settings.model)
    critic = None if settings.critic_is_simulated else actor if settings.critic == "self" else settings.critic
    names = list(dict.fromkeys(filter(None, [actor, critic])))
    for name in names:
        check_model(name)
    models = {}
    for name in names:
        say(f"Loading {name} on {settings.device} in {settings.dtype}.")
        models[name] = LocalModel(name, settings.device, settings.dtype)
        if reason := models[name].slow_because:
            say(f"{name} takes the slow exact path, one full pass an action, because {reason}.")
    return Agent(settings, models[actor], models[critic] if critic else None)
