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


LoadedModels = dict[tuple[str, str, str], "LocalModel"]


def load_agent(
    settings: Settings,
    say: Callable[[str], None] = lambda _: None,
    *,
    progress_bars: bool = False,
    loaded: LoadedModels | None = None,
) -> Agent:
    """Blocks while models download and load, telling `say` how it goes. Those in `loaded` are used again."""
    if not find_method(settings.method).uses_model:
        return Agent(settings)
    from engine.models.loading import LocalModel, check_model, quieten_libraries, settle_choices

    quieten_libraries(progress_bars=progress_bars)
    settings, loaded = settle_choices(settings), {} if loaded is None else loaded
    where, actor = (settings.device, settings.dtype), str(settings.model)
    critic = None if settings.critic_is_simulated else actor if settings.critic == "self" else settings.critic
    missing = [name for name in dict.fromkeys([actor, critic]) if name and (name, *where) not in loaded]
    for name in missing:
        check_model(name)
    for name in missing:
        say(f"Loading {name} on {settings.device} in {settings.dtype}.")
        model = loaded[name, *where] = LocalModel(name, *where)
        if model.slow_because:
            say(f"{name} takes the slow exact path, one full pass an action, because {model.slow_because}.")
    return Agent(settings, loaded[actor, *where], loaded[critic, *where] if critic else None)
