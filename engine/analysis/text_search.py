"""A search's hits, as the object that `search --json` prints."""

from engine.analysis.run_data import Metrics
from engine.store import Store
from envs.errors import BadInputError


def search_findings(store: Store, text: str, run: str | int | None = None, limit: int | None = None) -> Metrics:
    if limit is not None and limit < 1:
        raise BadInputError(f"--limit cannot be {limit}: it should be at least 1.")
    hits = store.search(text, None if run is None else store.run(run).id, limit and limit + 1)
    return {"hits": [hit._asdict() for hit in hits[:limit]], "more": limit is not None and len(hits) > limit}
