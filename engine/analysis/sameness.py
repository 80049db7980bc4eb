"""Whether two runs played the same world, and the same tasks in it, as their rows show."""

from engine.core.records import Run
from engine.core.references import RUN_OPTIONS, split_run_version
from engine.store import Store

Start = tuple[str, str]
"""An episode's goal and first observation."""

_FREE_TO_DIFFER = {"seed", "order_seed", "name", "batch", "speculate", "device", "critic_device"}
_STARTS = """
SELECT episode, goal, coalesce(
    (SELECT observation FROM steps WHERE run = e.run AND episode = e.episode AND step = 0),
    json_extract(last_observation, '$.text')
) AS text FROM episodes e WHERE run = ?
"""


def starts_of(store: Store, run: Run) -> dict[int, Start]:
    """By episode. One whose reset failed has none."""
    rows = store.query(_STARTS, [run.id])
    return {row["episode"]: (row["goal"], row["text"]) for row in rows if row["goal"] or row["text"]}


def began_alike(one: Start | None, other: Start | None) -> bool:
    """An episode that never began is still a loss on its task."""
    return one is None or other is None or one == other


def world_of(store: Store, run: Run) -> str:
    """A user's world goes by the hashes of its code, wherever that is. A fork's is that of its original."""
    world = (store.root(run.id) if run.origin else run).provenance.get("world")
    return repr(world["parts"]) if world else run.settings.env


def adapters_of(store: Store, run: Run) -> dict[str, str | None]:
    """The hashes of the weights that it started from, since a folder's name can come to mean others."""
    query = "SELECT starting_adapter AS adapter, critic_adapter FROM runs WHERE id = ?"
    return store.query(query, [store.root(run.id).id if run.origin else run.id])[0]


def recipe_of(store: Store, run: Run) -> str:
    """Equal for runs whose settings differ only in seed, as do those of any runs that they build on."""
    settings = run.settings.model_dump(mode="json", exclude=_FREE_TO_DIFFER, warnings=False)
    for option in RUN_OPTIONS:
        source, version = split_run_version(str(settings[option]))
        if source.isdecimal() and int(source) < run.id and store.query("SELECT 1 FROM runs WHERE id = ?", [source]):
            settings[option] = [recipe_of(store, store.run(source)), version]
    # Runs that each stopped when they saw fit cannot be pooled.
    return repr([settings, run.unknown_settings, run.settings.against and run.id])
