"""A lesson under way: where it is kept, and when a command may go on with it. No command replaces it."""

import os
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NoReturn

from filelock import FileLock, Timeout

from engine.agent.agent import Agent
from engine.config.sources import resolve_adapter
from engine.core.records import Adapter, Role
from engine.core.references import ADAPTER_OPTIONS
from engine.core.settings import Settings, flag
from engine.core.validation import changed
from engine.store import Store
from engine.teaching.options import Lesson, build_lesson
from engine.teaching.progress import LessonFile
from envs.errors import BadInputError
from envs.paths import expanded
from envs.protocol import Task

PROGRESS_SUFFIX = ".unfinished.db"
Request = dict[str, Any]
# The options that name a file or a folder, each with the setting that holds what it meant.
_MEANINGS = {
    "instruction": "instruction_text",
    "critic_prompt": "critic_role",
    "gate": "gate_fit",
    "env": "env",
    "data": "data",
}


def progress_file(output: Path) -> Path:
    """Beside the folder or, if that is all that may be written to, in it."""
    folder = expanded(output).absolute()
    if folder.is_dir() and not os.access(folder.parent, os.W_OK):
        return folder / PROGRESS_SUFFIX
    return folder.with_name(folder.name + PROGRESS_SUFFIX)


@contextmanager
def only_teacher(path: Path) -> Iterator[None]:
    """Be the one process that works on this lesson."""
    lock = FileLock(f"{path}.lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise BadInputError(f"Another process is teaching {path}. Wait for it, or choose another --output.") from None
    try:
        yield
    finally:
        if not path.exists():
            Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


def unfinished(request: Request, path: Path, db: Path, *, resume: bool) -> tuple[Lesson, Settings, Path] | None:
    """The lesson to go on with, as it was resolved when it began, and its database. None if there is none.

    The same options give the same adapter, so they go on unasked. With `resume`, any of them may be left out.
    """
    if path.exists():
        with closing(LessonFile(path)) as file:
            if (begun := file.request()) is not None:
                for name in sorted((request.keys() if resume else request.keys() | begun.keys()) - {"device"}):
                    if request.get(name) != begun.get(name):
                        _refuse(file, f"{_flag(name)} is not as it was", "leave the options out and add --resume")
                for name in _with_new_meanings(file, request, db):
                    _refuse(
                        file, f"What {_flag(name)} names is not as it was", "leave the options out and add --resume"
                    )
                moved = {"device": str(request["device"]).strip().lower()} if "device" in request else {}
                notes = file.notes()
                return Lesson(**notes["lesson"]), changed(file.settings(), **moved), Path(notes["db"])
    if resume:
        raise BadInputError(f"There is no {path} to go on from. Give the same --output as before, or no --resume.")
    return None


def starting_adapters(settings: Settings, db: Path) -> dict[Role, Adapter | None]:
    return {
        role: resolve_adapter(name, settings.env, db, role)[1] if (name := getattr(settings, option)) else None
        for option, role in ADAPTER_OPTIONS.items()
    }


def check_same_materials(file: LessonFile, agent: Agent, tasks: list[Task]) -> None:
    """Refuse other tasks, weights or code than the examples came from. Until there are any, a world may be mended."""
    if file.tasks() != tasks:
        _refuse(file, "The tasks are not as they were", "put their data back")
    world = agent.settings.benchmark.fingerprint()
    now = {"world": world and world.parts, "model": agent.actor and agent.actor.provenance()["revision"]}
    for name, then in file.notes().get("materials", {}).items() if file.tasks_done() else ():
        if then != now[name]:
            _refuse(file, f"The {name} is not as it was", "put it back")
    file.note("materials", now)


def _with_new_meanings(file: LessonFile, request: Request, db: Path) -> Iterator[str]:
    """The options that read as before, but name a file that was edited, or another file or run."""
    notes, may_name_runs = file.notes(), request.keys() & {"source", *ADAPTER_OPTIONS}
    db = expanded(db).absolute() if may_name_runs else Path(notes["db"])
    if "source" in request:
        with closing(Store(db, create=False)) as store:
            named_runs = Lesson.model_validate({"source": request["source"]}).source
            now_named = tuple(dict.fromkeys(str(store.run(one).id) for one in named_runs))
            if (str(db), now_named) != (notes["db"], Lesson(**notes["lesson"]).source):
                yield "source"
    if may_name_runs or request.keys() & _MEANINGS:
        then, (_, now) = file.settings(), build_lesson(notes["request"] | request, db)
        changed = [name for name, held in _MEANINGS.items() if getattr(now, held) != getattr(then, held)]
        kept, named = file.starting_adapters(), starting_adapters(now, db)
        changed += [name for name, role in ADAPTER_OPTIONS.items() if kept[role] != named[role]]
        yield from filter(request.__contains__, changed)


def _refuse(file: LessonFile, change: str, to_go_on: str) -> NoReturn:
    raise BadInputError(
        f"{change} when the unfinished training of this --output began. To go on with that, {to_go_on}. "
        f"To start anew, choose another --output or delete {shlex.quote(str(file.path))}"
    )


def _flag(name: str) -> str:
    return "--from" if name == "source" else flag(name)
