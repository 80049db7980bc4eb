"""From `teach`'s options to its adapter folder. The command and the Python API both start here."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from engine.agent.agent import Agent, load_agent
from engine.config.lesson import build_lesson
from engine.config.sources import resolve_adapter
from engine.core.references import ADAPTER_OPTIONS
from engine.core.settings import Settings
from engine.run.opening import SlowWork, open_tasks, unreported
from engine.run.teaching_episodes import stored_successes
from engine.store import Store
from engine.store.adapters import write_folder
from engine.store.lesson import LessonFile
from envs.errors import BadInputError, RunError
from envs.paths import expanded


async def teach_adapter(
    options: Mapping[str, Any],
    output: Path,
    db: Path,
    *,
    resume: bool = False,
    load: Callable[[Settings], Agent] = load_agent,
    slow_work: SlowWork = unreported,
) -> dict[str, Any]:
    """Teach an adapter, write it to `output`, and return what `teach --json` prints."""
    folder = _free_folder(output)
    path = progress_file(folder)
    request = _request(options, path, resume)
    lesson, settings = build_lesson(request, db)
    with ExitStack() as stack:
        environment, successes = None, []
        if lesson.source:
            with closing(Store(db, create=False)) as store:
                successes = stored_successes(store, store.run(lesson.source).id)
            tasks = [episode.task for episode in successes]
        else:
            environment, tasks = stack.enter_context(open_tasks(settings, slow_work))
        if lesson.on_policy > len(tasks):
            raise BadInputError(f"--on-policy {lesson.on_policy} is more rounds than the {len(tasks)} tasks. Lower it.")
        agent = load(settings)
        from engine.run.teaching import Teaching

        file = stack.enter_context(closing(LessonFile(path)))
        if file.request() is None:
            file.begin(agent.settings, request, tasks)
        if file.tasks() != tasks:
            raise BadInputError(f"The tasks are no longer those that {path} began with. Delete it to start anew.")
        for episode in successes[file.tasks_done() :]:
            file.add_examples(episode.task, episode.exemplary_steps)
        starts = {
            role: resolve_adapter(name, settings.env, db, role)[1] if (name := getattr(settings, option)) else None
            for option, role in ADAPTER_OPTIONS.items()
        }
        with slow_work() as on_progress:
            adapter, summary = await Teaching(lesson, agent, starts, file, on_progress).run(environment)
    try:
        write_folder(adapter, folder)
    except OSError as error:
        raise RunError(f"Cannot write {output}: {error.strerror}. Mend that, then add --resume.") from None
    LessonFile.delete(path)
    return {"output": str(folder)} | summary


def progress_file(output: Path) -> Path:
    folder = expanded(output).absolute()
    return folder.with_name(f"{folder.name}.unfinished.db")


def _request(options: Mapping[str, Any], path: Path, resume: bool) -> dict[str, Any]:
    """The options to go by. The same ones give the same adapter, so they go on from an unfinished lesson unasked."""
    asked: dict[str, Any] = json.loads(json.dumps(options, default=str))
    begun = None
    if path.exists():
        with closing(LessonFile(path)) as file:
            begun = file.request()
    if not resume:
        if begun not in (None, asked):
            LessonFile.delete(path)
        return asked
    if begun is None:
        raise BadInputError(
            f"There is no {path} to go on from. Give the same --output as before, or leave out --resume."
        )
    for name in asked.keys() - {"device"}:
        if asked[name] != begun.get(name):
            flag = "--from" if name == "source" else f"--{name.replace('_', '-')}"
            raise BadInputError(
                f"{flag} is not as it was when the teaching began. Leave it out, or leave out --resume."
            )
    return begun | asked


def _free_folder(output: Path) -> Path:
    """Checked first, since a refusal after the training would waste it."""
    folder = expanded(output).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInputError(f"{output} already exists. Remove it, or choose another --output.")
    parent = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise BadInputError(f"Cannot write in {parent}. Choose another --output.")
    return folder
