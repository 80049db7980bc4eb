"""Ordered layers of options, in which a later layer beats an earlier one, key by key.

A layer may depend on the value that another option resolves to, but never on which layer gave that value. So typing
an option with the value that it would have had anyway changes nothing.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

from engine.core.settings import Settings
from engine.core.validation import validated
from engine.store.adapters import STARTER

Source = Literal[
    "default",
    "benchmark",
    "method",
    "model",
    "critic",
    "gate",
    "starter",
    "preset",
    "against",
    "critic adapter",
    "adapter",
    "file",
    "flag",
]


class Resolved(NamedTuple):
    settings: Settings
    sources: dict[str, Source]
    """For each setting, the layer that gave its value."""

    def options(self) -> dict[str, dict[str, Any]]:
        """What `eval --dry-run --json` prints. Giving any of these values changes nothing."""
        values = self.settings.model_dump(mode="json")
        # The starter brings its model. To name that model is to ask for it untaught.
        if self.settings.adapter == STARTER and self.sources["model"] == "adapter":
            values["model"] = None
        return {name: {"value": value, "source": self.sources[name]} for name, value in values.items()}


class Layers:
    def __init__(self) -> None:
        self._layers: dict[Source, dict[str, Any]] = {source: {} for source in get_args(Source)}

    def add(self, source: Source, options: Mapping[str, Any]) -> None:
        self._layers[source] |= options

    def respell(self, name: str, value: Any) -> None:
        """Put the stored form of an option's value in the place of the one that was given."""
        self._layers[self.source(name)][name] = value

    def source(self, name: str) -> Source:
        return next((source for source, layer in reversed(self._layers.items()) if name in layer), "default")

    def merged(self) -> dict[str, Any]:
        return {name: value for layer in self._layers.values() for name, value in layer.items()}

    def settings(self) -> Settings:
        return validated(self.merged())

    def text(self, name: str) -> str:
        """An option as it stands before it is validated."""
        return str(self.merged().get(name, Settings.model_fields[name].default)).strip()
