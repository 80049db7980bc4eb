"""A database with one very long run, for timing what reads it."""

from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.store import Store
from sag_tui.demo import demo_store

STEPS, STEPS_AN_EPISODE = 100_000, 50


def database_flags(description: str | None) -> ArgumentParser:
    flags = ArgumentParser(description=description)
    flags.add_argument("--db", type=Path, help="keep the large database here, and use it again next time")
    return flags


@contextmanager
def large_database(kept: Path | None) -> Iterator[Path]:
    """`kept` is filled unless it exists. Without it, the database is temporary."""
    with TemporaryDirectory() as folder:
        path = kept or Path(folder, "large.db")
        if not path.exists():
            _fill(path)
        print(f"{STEPS:,} steps in {path.stat().st_size / 1e6:,.0f} MB")
        yield path


def _fill(path: Path) -> None:
    """One run whose episodes repeat the steps of the demo's ALFWorld recording, prompts and scores included."""
    with demo_store() as demo, closing(Store(path)) as store:
        recorded = demo.run("house")
        source = demo.episode(recorded.id, 0)
        tasks = [replace(source.task, id=f"{source.task.id}/{copy}") for copy in range(STEPS // STEPS_AN_EPISODE)]
        run = store.add_run(recorded.settings, recorded.provenance, tasks)
        for task in run.tasks:
            episode = store.add_episode(run.id, task, source.steps[0].observation, 0)
            for number in range(STEPS_AN_EPISODE):
                step = replace(source.steps[number % len(source.steps)], number=number)
                store.add_step(
                    episode, step, step.observation, "step_limit" if number == STEPS_AN_EPISODE - 1 else None
                )
        store.set_status(run.id, "finished")
