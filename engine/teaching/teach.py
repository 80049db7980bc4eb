"""From `teach`'s options to its adapter folder. The command and the Python API both start here."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from engine.agent.agent import Agent, load_agent
from engine.core.records import Adapter, Episode
from engine.core.settings import Settings
from engine.run.opening import SlowWork, open_tasks, unreported
from engine.store import Store
from engine.store.adapters import write_folder
from engine.teaching.options import Lesson, NothingToTeachError, build_lesson
from engine.teaching.progress import LessonFile
from engine.teaching.rollouts import retold
from engine.teaching.sources import corrective_steps, stored_examples
from engine.teaching.unfinished import (
    PROGRESS_SUFFIX,
    Request,
    check_same_materials,
    only_teacher,
    progress_file,
    starting_adapters,
    unfinished,
)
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
    request: Request = json.loads(json.dumps(options, default=str))
    with only_teacher(path):
        going_on = unfinished(request, path, db, resume=resume)
        lesson, settings, db = going_on or (*build_lesson(request, db), db)
        try:
            adapter, summary = await _teach(request, lesson, settings, db, path, load, slow_work)
        except NothingToTeachError:
            # No command could finish this lesson, and it must not stand in the way of the mended one.
            LessonFile.delete(path)
            raise
        try:
            write_folder(adapter, folder)
        except OSError as error:
            raise RunError(f"Cannot write {output}: {error.strerror}. Mend that, then add --resume.") from None
        LessonFile.delete(path)
    return {"output": str(folder)} | summary


async def _teach(
    request: Request,
    lesson: Lesson,
    settings: Settings,
    db: Path,
    path: Path,
    load: Callable[[Settings], Agent],
    slow_work: SlowWork,
) -> tuple[Adapter, dict[str, Any]]:
    with ExitStack() as stack:
        environment, briefer, episodes, account = None, None, list[Episode](), dict[str, Any](used={}, left_out={})
        if lesson.source:
            with closing(Store(db, create=False)) as store:
                runs = list({run.id: run for run in map(store.run, lesson.source)}.values())
                lesson = Lesson.model_validate(lesson.model_dump() | {"source": [run.id for run in runs]})
                with store.reading(*(run.id for run in runs)):
                    episodes, account = stored_examples(store, runs, with_corrections=lesson.corrections)
            if "actor" in runs[0].settings.hosted_roles:
                briefer, _ = stack.enter_context(open_tasks(settings, slow_work))
            tasks = [episode.task for episode in episodes]
        else:
            environment, tasks = stack.enter_context(open_tasks(settings, slow_work))
        if lesson.on_policy > len(tasks):
            raise BadInputError(f"--on-policy {lesson.on_policy} is more rounds than the {len(tasks)} tasks. Lower it.")
        agent = load(settings)
        from engine.teaching.rounds import Teaching

        file = stack.enter_context(closing(LessonFile(path)))
        if file.request() is None:
            notes = {"request": request, "lesson": lesson.model_dump(), "db": str(expanded(db).absolute())}
            file.begin(agent.settings, notes, tasks, [*starting_adapters(settings, db).values()])
        check_same_materials(file, agent, tasks)
        for episode in episodes[file.tasks_done() :]:
            steps = retold(episode, briefer, agent).steps if briefer else episode.exemplary_steps
            steps = corrective_steps(episode, steps) if lesson.corrections else steps
            file.add_examples(episode.task, steps, episode.steps[0].observation, won=episode.ending == "success")
        with slow_work() as on_progress:
            adapter, summary = await Teaching(lesson, agent, file, on_progress).run(environment)
        return adapter, summary | account | {"started_from": agent.settings.adapter}


def _free_folder(output: Path) -> Path:
    """Checked first, since a refusal after the training would waste it."""
    folder = expanded(output).absolute()
    if folder.exists() and (
        not folder.is_dir() or any(not file.name.startswith(PROGRESS_SUFFIX) for file in folder.iterdir())
    ):
        raise BadInputError(f"{output} already exists. Remove it, or choose another --output.")
    parent = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise BadInputError(f"Cannot write in {parent}. Choose another --output.")
    return folder
