"""Store logs that were made elsewhere as a run: an episode a conversation, and a step for each call or reply."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from engine.core.method_table import IMPORTED, UNUSED_OPTIONS
from engine.core.records import Episode, Run
from engine.core.release import VERSION
from engine.core.validation import validated
from engine.run.importing.conversations import Conversation, read_conversation
from engine.run.importing.records import RecordError, records_in
from engine.store import Store
from engine.store.liveness import this_process
from engine.store.upkeep import delete_runs
from envs.errors import BadInputError
from envs.paths import expanded

# Others may write to the database between transactions.
_EPISODES_A_TRANSACTION = 100


def import_logs(
    files: Sequence[Path], open_store: Callable[[], Store], name: str | None, on_progress: Callable[[str, float], None]
) -> tuple[Store, Run]:
    """All or nothing. The files are read twice, once to check them, so that no more than one record is ever held."""
    options = {"env": IMPORTED, "method": IMPORTED, "split": "logs", "delta": 0, "sft_every": 0, **UNUSED_OPTIONS}
    validated(options | {"name": name, "max_steps": 1})
    tasks, models, longest = [], set(), 1
    on_progress("Checking the logs", 0)
    for conversation in _conversations(files):
        tasks.append(conversation.episode.task)
        models.add(conversation.model)
        longest = max(longest, len(conversation.episode.steps))
    provenance = {"process": this_process(), "packages": {"sag-tui": VERSION}, "actor": None, "critic": None}
    facts = {"files": [file.name for file in files], "models": sorted(filter(None, models))}
    store = open_store()
    run = store.add_run(
        validated(options | {"name": name, "max_steps": longest}), provenance | {"dataset": {"facts": facts}}, tasks
    )
    try:
        episodes, stored = _numbered(files, run), 0
        while some := list(islice(episodes, _EPISODES_A_TRANSACTION)):
            store.add_whole_episodes(some)
            on_progress("Storing the conversations", (stored := stored + len(some)) / len(tasks))
    except BaseException:
        store.set_status(run.id, "failed")
        delete_runs(store, [store.run(run.id)])
        raise
    store.set_status(run.id, "finished")
    return store, store.run(run.id)


def _numbered(files: Sequence[Path], run: Run) -> Iterator[Episode]:
    """A log that is still being written counts as it was when it was checked."""
    conversations = _conversations(files)
    for number, task in enumerate(run.tasks):
        conversation = next(conversations, None)
        if conversation is None or conversation.episode.task != task:
            raise BadInputError("A log changed while it was read, so nothing was imported. Import a copy of it.")
        conversation.episode.run, conversation.episode.number = run.id, number
        yield conversation.episode


def _conversations(files: Sequence[Path]) -> Iterator[Conversation]:
    for file in files:
        line = 0
        try:
            for start, record in records_in(expanded(file)):
                line = start
                yield read_conversation(record)
        except RecordError as error:
            raise BadInputError(f"{file}, line {error.line or line}: {error} Nothing was imported.") from None
        except OSError as error:
            raise BadInputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
        if not line:
            raise BadInputError(
                f"{file} holds no conversation. Give OpenAI-format messages or ATIF, as JSON or JSON Lines."
            )
