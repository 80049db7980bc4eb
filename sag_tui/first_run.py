"""The settings of a user who asked for little: the starter where there is no card, and a first task worth watching."""

from pathlib import Path
from typing import Any

from engine.config.options import resolve
from engine.core.settings import Settings
from envs.errors import BadInputError
from envs.registry import benchmark_name

_NOTICE = "A small model plays at chance, so this one has the starter adapter. --adapter none leaves it out."
_NO_TRAINING = "Online SFT needs local weights, so this run trains nothing. `teach --from` can learn from it later."
# In this seed's first task the gate opens early, and the critic breaks a loop.
_WORTH_WATCHING = {"seed": 128}


def settings_to_play(given: dict[str, Any], db: Path | None, *, watched: bool = False) -> tuple[Settings, str | None]:
    """The settings, and a word on what was chosen for the user: the starter, or no training."""
    settings, sources = resolve(given, db=db, starter_helps=True)
    notice = _NOTICE if sources["adapter"] == "starter" else None
    if sources["sft_every"] == "model" and settings.has_critic:
        return settings, _NO_TRAINING
    if watched and notice and benchmark_name(settings.env) == "babyai" and not settings.task:
        settings, _ = resolve(_WORTH_WATCHING | given, db=db, starter_helps=True)
    return settings, notice


def dry_run_of(given: dict[str, Any], db: Path, resume: int | str | None) -> dict[str, Any]:
    if resume is not None:
        raise BadInputError("--dry-run is for a new run. A resumed one has its stored settings, so leave one out.")
    return {"settings": resolve(given, db=db, starter_helps=True).options()}
