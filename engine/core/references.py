"""The run options whose value can be another run. A stored run holds that run's id."""

from engine.core.settings import Settings

RUN_OPTIONS = ("adapter", "experience")


def runs_named_by(settings: Settings) -> set[int]:
    values = [str(getattr(settings, option)) for option in RUN_OPTIONS]
    return {int(value) for value in values if value.isdecimal()}
