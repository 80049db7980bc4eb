"""Store logs that were made elsewhere as a run: an episode a conversation, and a step for each call or reply."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from engine.agent.agent import Agent, load_agent
from engine.analysis.metrics import summarise
from engine.config.defaults import DEFAULTS
from engine.core.daemon import all_or_none
from engine.core.method_table import IMPORTED
from engine.core.records import Run
from engine.core.release import VERSION
from engine.core.settings import STAND_IN_OPTIONS, Settings
from engine.core.validation import validated
from engine.run.importing.conversations import Conversation, read_conversation
from engine.run.importing.records import RecordError, records_in
from engine.run.importing.stand_in import SeenTools, score_log, stand_in_settings, with_reply
from engine.run.opening import SlowWork, unreported
from engine.run.starting import recording_status
from engine.store import Store
from engine.store.liveness import this_process
from engine.store.upkeep import delete_runs
from envs.errors import BadInputError, BudgetSpentError
from envs.paths import expanded

# Others may write to the database between transactions.
_EPISODES_A_TRANSACTION = 100
_OPTIONS: dict[str, Any] = {"env": IMPORTED, "method": IMPORTED, "split": "logs", "delta": 0, **DEFAULTS}
Progress = Callable[[str, float], None]


async def import_logs(
    files: Sequence[Path],
    db: Path,
    name: str | None,
    given: Mapping[str, Any],
    *,
    load: Callable[[Settings], Agent] = load_agent,
    slow_work: SlowWork = unreported,
) -> dict[str, Any]:
    """Returns what `import --json` prints. `given` are the options of a model that is to score the steps.

    The files are read twice, once to check them, so that a bad record imports nothing and few are ever held.
    """
    options: dict[str, Any] = _OPTIONS | {"name": name, "max_steps": 1}
    scorer = stand_in_settings(given, db)
    validated(options)
    tasks, models, seen = [], set(), SeenTools()
    with slow_work() as on_progress:
        on_progress("Checking the logs", 0)
        for conversation in _conversations(files, checks_tools=scorer is not None):
            tasks.append(conversation.episode.task)
            models.add(conversation.model)
            options["max_steps"] = max(options["max_steps"], len(conversation.episode.steps))
            if scorer:
                seen.add(conversation.episode)
    facts = {"files": [file.name for file in files], "models": sorted(filter(None, models))}
    provenance: dict[str, Any] = {"process": this_process(), "packages": {"sag-tui": VERSION}, "actor": None}
    provenance |= {"critic": None, "dataset": {"facts": facts}}
    with closing(Store(db)) as store:
        store.check_name_is_free(name)
        if agent := load(scorer) if scorer else None:
            options |= agent.settings.model_dump(include=set(STAND_IN_OPTIONS))
            provenance["stand_in"] = agent.provenance("actor")
        run = store.add_run(validated(options), provenance, tasks)
        with slow_work() as on_progress, suppress(BudgetSpentError):
            if agent:
                await _store_scored(store, run, _numbered(files, run), agent, seen, on_progress)
            else:
                await _store_all(store, run, _numbered(files, run), on_progress)
        return summarise(store, store.run(run.id))


async def _store_all(store: Store, run: Run, conversations: Iterator[Conversation], on_progress: Progress) -> None:
    """All of them or none."""
    try:
        while some := [one.episode for one in islice(conversations, _EPISODES_A_TRANSACTION)]:
            store.add_whole_episodes(some)
            on_progress("Storing the conversations", (some[-1].number + 1) / len(run.tasks))
            # Ctrl-C takes effect here.
            await asyncio.sleep(0)
    except BaseException:
        store.set_status(run.id, "failed")
        delete_runs(store, [store.run(run.id)])
        raise
    store.set_status(run.id, "finished")


async def _store_scored(
    store: Store, run: Run, conversations: Iterator[Conversation], agent: Agent, seen: SeenTools, on_progress: Progress
) -> None:
    """Scores cost time or money, so the conversations that have theirs stay if this is cut short."""

    async def work() -> None:
        for one in conversations:
            await score_log(one.episode, with_reply(one.tools) if one.tools else usual, agent)
            store.add_whole_episodes([one.episode])
            on_progress("Scoring the conversations", one.episode.number / len(run.tasks))

    usual = with_reply(seen.tools())
    on_progress("Scoring the conversations", 0)
    with recording_status(store, run.id):
        agent.charge_to(
            store.bills(run.id), partial(store.add_to_bill, run.id, "episodes"), partial(store.add_notice, run.id)
        )
        if adapter := agent.settings.adapter:
            await agent.activate("actor", store.named_adapter(adapter, agent.settings.env)[1])
        async with aclosing(agent):
            await all_or_none([work() for _ in range(agent.batch())])


def _numbered(files: Sequence[Path], run: Run) -> Iterator[Conversation]:
    """A log that is still being written counts as it was when it was checked."""
    conversations = _conversations(files)
    for number, task in enumerate(run.tasks):
        conversation = next(conversations, None)
        if conversation is None or conversation.episode.task != task:
            raise BadInputError("A log changed while it was read. Import a copy of it.")
        conversation.episode.run, conversation.episode.number = run.id, number
        yield conversation


def _conversations(files: Sequence[Path], *, checks_tools: bool = False) -> Iterator[Conversation]:
    for file in files:
        line = 0
        try:
            for start, record in records_in(expanded(file)):
                line = start
                conversation = read_conversation(record)
                if checks_tools and conversation.tools:
                    with_reply(conversation.tools)
                yield conversation
        except RecordError as error:
            raise BadInputError(f"{file}, line {error.line or line}: {error} Nothing was imported.") from None
        except OSError as error:
            raise BadInputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
        if not line:
            raise BadInputError(
                f"{file} holds no conversation. Give OpenAI-format messages or ATIF, as JSON or JSON Lines."
            )
