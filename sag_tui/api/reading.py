"""The API that needs only the stored rows."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from engine.analysis.differences import differences
from engine.analysis.export import episode_records, search_findings, step_records
from engine.analysis.findings import analyse
from engine.analysis.metrics import summarise
from engine.core.strict_json import strict_json
from engine.store import Store
from engine.store.merging import merge_databases
from envs.paths import without_home
from sag_tui.api.common import PathLike, Record, Reference, database, stored_runs


def runs(*, db: PathLike | None = None) -> list[Record]:
    """The stored runs, as `sag-tui runs --json` lists them."""
    if not database(db).exists():
        return []
    with closing(Store(database(db))) as store:
        return [summarise(store, run) for run in store.runs()]


def steps(run: int | str = "last", *, db: PathLike | None = None, prompts: bool = False) -> Iterator[Record]:
    """A stored run's steps, as `sag-tui export` prints them."""
    with stored_runs(db) as store:
        found = store.run(run).id
        with store.reading(found):
            yield from step_records(store, found, with_prompts=prompts)


def episodes(run: Reference = "last", *, db: PathLike | None = None) -> list[Record]:
    """A stored run's episodes, one flat record each."""
    with stored_runs(db) as store:
        return episode_records(store, store.run(run).id)


def report(
    *runs: Reference | Sequence[Reference],
    baseline: Reference | None = None,
    reference: Reference | None = None,
    db: PathLike | None = None,
) -> Record:
    """What `sag-tui report --json` prints. The runs may come as one list, and are by default the last."""
    named = [run for given in runs for run in ([given] if isinstance(given, int | str) else given)]
    with stored_runs(db) as store:
        # Through JSON, so that an interval is a list here too.
        findings: Record = json.loads(
            strict_json(without_home(analyse(store, named or ["last"], baseline=baseline, reference=reference)))
        )
        return findings


def merge(*files: PathLike, db: PathLike | None = None) -> Record:
    """Join these databases into `db`, and return what `sag-tui merge --json` prints."""
    return {"runs": merge_databases(list(map(Path, files)), database(db))}


def diff(a: Reference, b: Reference, *, db: PathLike | None = None) -> Record:
    """What `sag-tui diff --json` prints."""
    with stored_runs(db) as store:
        return differences(store, store.run(a), store.run(b))


def search(text: str, *, run: Reference | None = None, limit: int | None = None, db: PathLike | None = None) -> Record:
    """What `sag-tui search --json` prints."""
    with stored_runs(db) as store:
        return search_findings(store, text, run, limit)


def note(run: Reference, text: str, *, episode: int, step: int, db: PathLike | None = None) -> None:
    """Put this in place of a step's note. Blank text removes it, and `steps` reads it back."""
    with stored_runs(db) as store:
        store.annotate(store.run(run).id, episode, step, text)
