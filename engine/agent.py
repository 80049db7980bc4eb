"""The models that a run's settings call for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.methods import find_method
from engine.models.hosted import HostedModel, check_hosted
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
    """The actor's own model, another, or None when the critic is simulated or hosted."""
    hosted: HostedModel | None = None

    @property
    def warnings(self) -> list[str]:
        return [
            f"{model.name} takes the slow exact path, one full pass an action, because {model.slow_because}."
            for model in dict.fromkeys([self.actor, self.critic])
            if model and model.slow_because
        ]

    def cast(self) -> Cast:
        """Fresh speakers for a new episode."""
        limit = self.settings.max_context
        return Cast(
            actor=self.actor.speaker("actor", limit) if self.actor else None,
            critic=self.critic.speaker("critic", limit) if self.critic else self.hosted,
        )


LoadedModels = dict[tuple[str, str, str], "LocalModel"]


def check_agent(settings: Settings) -> None:
    """Refuse a device or a model that will not load, without loading any."""
    if find_method(settings.method).uses_model:
        if settings.hosted_critic:
            check_hosted(settings)
        from engine.models.loading import check_model, quieten_libraries, settle_choices

        quieten_libraries(progress_bars=False)
        for name in filter(None, _model_names(settle_choices(settings))):
            check_model(name)


def load_agent(
    settings: Settings,
    on_load: Callable[[str, Settings], None] = lambda name, settings: None,
    *,
    progress_bars: bool = False,
    loaded: LoadedModels | None = None,
) -> Agent:
    """Blocks while models download and load, telling `on_load` before each. Those in `loaded` are used again."""
    if not find_method(settings.method).uses_model:
        return Agent(settings)
    from engine.models.loading import LocalModel, quieten_libraries, settle_choices

    check_agent(settings)
    quieten_libraries(progress_bars=progress_bars)
    settings, loaded = settle_choices(settings), {} if loaded is None else loaded
    where, (actor, critic) = (settings.device, settings.dtype), _model_names(settings)
    for wanted in filter(None, [actor, critic]):
        if (wanted, *where) not in loaded:
            on_load(wanted, settings)
            loaded[wanted, *where] = LocalModel(wanted, *where)
    model, name = loaded[actor, *where], settings.hosted_critic
    hosted = HostedModel(name, settings, lambda text: len(model.chat.encode(text).tokens)) if name else None
    return Agent(settings, model, loaded[critic, *where] if critic else None, hosted)


def _model_names(settings: Settings) -> tuple[str, str | None]:
    actor = str(settings.model)
    if settings.critic_is_simulated or settings.hosted_critic:
        return actor, None
    return actor, actor if settings.critic == "self" else settings.critic
