"""The run options whose value can be another run. A stored run holds that run's id."""

from engine.core.records import Role
from engine.core.settings import Settings

ADAPTER_OPTIONS: dict[str, Role] = {"adapter": "actor", "critic_adapter": "critic"}
RUN_OPTIONS = (*ADAPTER_OPTIONS, "experience", "against")


def split_run_version(reference: str) -> tuple[str, int | None]:
    """`RUN:VERSION` as its two parts. Without a version, the second is None."""
    run, _, version = reference.rpartition(":")
    return (run, int(version)) if run and version.isdecimal() and len(version) < 10 else (reference, None)


def with_version(run: int | str, version: int | None) -> str:
    return str(run) if version is None else f"{run}:{version}"


def runs_named_by(settings: Settings) -> set[int]:
    runs = [split_run_version(str(getattr(settings, option)))[0] for option in RUN_OPTIONS]
    return {int(run) for run in runs if run.isdecimal()}
