"""From `teach`'s options to its adapter folder. The command and the Python API both start here."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from engine.agent.agent import Agent, load_agent
from engine.config.lesson import Lesson, build_lesson
from engine.config.sources import resolve_adapter
from engine.core.references import ADAPTER_OPTIONS
from engine.core.settings import Settings, flag
from engine.run.opening import SlowWork, open_tasks, unreported
from engine.run.teaching_episodes import stored_successes
from engine.store import Store
from engine.store.adapters import write_folder
from engine.store.lesson import LessonFile
from envs.errors import BadInputError, RunError
from envs.paths import expanded

_PROGRESS_SUFFIX = ".unfinished.db"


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
    request: dict[str, Any] = json.loads(json.dumps(options, default=str))
    if going_on := _unfinished(request, path, resume):
        lesson, settings, db = going_on
    else:
        lesson, settings = build_lesson(request, db)
    with ExitStack() as stack:
        environment, successes = None, []
        if lesson.source:
            with closing(Store(db, create=False)) as store:
                lesson = lesson.model_copy(update={"source": str(source := store.run(lesson.source).id)})
                successes = stored_successes(store, source)
            tasks = [episode.task for episode in successes]
        else:
            environment, tasks = stack.enter_context(open_tasks(settings, slow_work))
        if lesson.on_policy > len(tasks):
            raise BadInputError(f"--on-policy {lesson.on_policy} is more rounds than the {len(tasks)} tasks. Lower it.")
        agent = load(settings)
        from engine.run.teaching import Teaching

        if not going_on:
            starts = [
                resolve_adapter(name, settings.env, db, role)[1] if (name := getattr(settings, option)) else None
                for option, role in ADAPTER_OPTIONS.items()
            ]
            # Only now, so that a refused command costs no earlier lesson its work.
            LessonFile.delete(path)
            with closing(LessonFile(path)) as new:
                notes = {"request": request, "lesson": lesson.model_dump(), "db": str(expanded(db).absolute())}
                new.begin(agent.settings, notes, tasks, starts)
        file = stack.enter_context(closing(LessonFile(path)))
        if file.tasks() != tasks:
            raise BadInputError(f"The tasks are no longer those that {path} began with. Delete it to start anew.")
        for episode in successes[file.tasks_done() :]:
            file.add_examples(episode.task, episode.exemplary_steps)
        with slow_work() as on_progress:
            adapter, summary = await Teaching(lesson, agent, file, on_progress).run(environment)
    try:
        write_folder(adapter, folder)
    except OSError as error:
        raise RunError(f"Cannot write {output}: {error.strerror}. Mend that, then add --resume.") from None
    LessonFile.delete(path)
    return {"output": str(folder)} | summary


def progress_file(output: Path) -> Path:
    """Beside the folder or, if that is all that may be written to, in it."""
    folder = expanded(output).absolute()
    if folder.is_dir() and not os.access(folder.parent, os.W_OK):
        return folder / _PROGRESS_SUFFIX
    return folder.with_name(folder.name + _PROGRESS_SUFFIX)


def _unfinished(request: dict[str, Any], path: Path, resume: bool) -> tuple[Lesson, Settings, Path] | None:
    """The lesson to go on with, as it was resolved when it began, and its database. None starts anew.

    The same options give the same adapter, so they go on unasked.
    """
    if path.exists():
        with closing(LessonFile(path)) as file:
            if begun := file.request():
                names = (request.keys() if resume else request.keys() | begun.keys()) - {"device"}
                if not (changed := [name for name in names if request.get(name) != begun.get(name)]):
                    moved = {"device": str(request["device"]).strip().lower()} if "device" in request else {}
                    notes = file.notes()
                    return Lesson(**notes["lesson"]), file.settings().model_copy(update=moved), Path(notes["db"])
                if resume:
                    option = "--from" if changed[0] == "source" else flag(changed[0])
                    raise BadInputError(f"{option} is not as it was when the teaching began. Leave it or --resume out.")
    if resume:
        raise BadInputError(f"There is no {path} to go on from. Give the same --output as before, or no --resume.")
    return None


def _free_folder(output: Path) -> Path:
    """Checked first, since a refusal after the training would waste it."""
    folder = expanded(output).absolute()
    if folder.exists() and (
        not folder.is_dir() or any(not file.name.startswith(_PROGRESS_SUFFIX) for file in folder.iterdir())
    ):
        raise BadInputError(f"{output} already exists. Remove it, or choose another --output.")
    parent = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise BadInputError(f"Cannot write in {parent}. Choose another --output.")
    return folder
