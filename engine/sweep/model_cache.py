"""Keep models loaded from one run to the next."""

from collections.abc import Callable, Sequence

from engine.agent.agent import Agent, LoadedModels, load_agent, local_models
from engine.core.settings import Settings
from engine.core.validation import changed
from engine.sweep.plan import Planned

_Wanted = tuple[str | None, str, str, str | None]


class ModelCache:
    """It holds only the models of the latest run that had any."""

    def __init__(self) -> None:
        self._loaded: LoadedModels = {}
        self._held: set[_Wanted] = set()
        self._default_models: dict[tuple[str, str | None], str | None] = {}

    def cheapest(self, ready: Sequence[Planned]) -> Planned:
        """The first of the runs that drop the fewest loaded models, and then load the fewest."""

        def cost(planned: Planned) -> tuple[int, int]:
            wanted = _wanted(planned.settings)
            return (len(self._held - wanted), len(wanted - self._held)) if wanted and self._held else (0, 0)

        return min(ready, key=cost)

    def load(
        self,
        settings: Settings,
        on_load: Callable[[str, Settings], None] = lambda name, settings: None,
        *,
        progress_bars: bool = False,
    ) -> Agent:
        if wanted := _wanted(settings):
            self._held, settings = wanted, self._resolved(settings)
            self._drop(self._loaded.keys() - _wanted(settings))
        return load_agent(settings, on_load, progress_bars=progress_bars, loaded=self._loaded)

    def _resolved(self, settings: Settings) -> Settings:
        from engine.models.local.loading import resolve_choices

        if settings.model is None:
            # The default depends on free memory, so it is chosen once, with nothing loaded.
            if (place := (settings.device, settings.quantize)) not in self._default_models:
                self._drop(set(self._loaded))
                self._default_models[place] = resolve_choices(settings).model
            settings = changed(settings, model=self._default_models[place])
        return resolve_choices(settings)

    def _drop(self, keys: set[tuple[str, str, str, str | None]]) -> None:
        if keys:
            from engine.models.local.devices import release_memory

            for key in keys:
                del self._loaded[key]
            release_memory()


def _wanted(settings: Settings) -> set[_Wanted]:
    return {(name, device, settings.dtype, settings.quantize) for name, device in local_models(settings).values()}
