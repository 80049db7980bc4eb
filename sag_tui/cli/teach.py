"""`sag-tui teach`."""

import asyncio
import os
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.config.options import build_settings
from engine.config.sources import resolve_adapter
from engine.core.records import Episode
from engine.core.settings import Settings
from engine.store.adapters import write_folder
from envs.errors import BadInputError
from envs.paths import expanded
from sag_tui.cli.completion import run_references
from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import print_json, say, say_loading, slow_work_bar
from sag_tui.cli.run_options import with_settings
from sag_tui.database import DEFAULT_DB
from sag_tui.text import abbreviated, plural

if TYPE_CHECKING:
    from engine.agent.agent import Agent
    from engine.training.offline import Lesson

_TASK_OPTIONS = ("env", "data", "task_type", "episodes", "max_steps", "goals", "all_actions")
_PROMPT_OPTIONS = ("model", "think", "thought_tokens", "demos", "max_context")
_TRAINING_OPTIONS = ("sft_pairs", "max_grad_norm", "lora_rank", "lora_alpha", "lora_dropout")
_LEARNING_RATE = 5e-4


@with_settings(
    *(*_TASK_OPTIONS, "seed", *_PROMPT_OPTIONS, "adapter", "device", "dtype", "quantize", *_TRAINING_OPTIONS),
    split="train, or starter_train, which needs no data. Default: train.",
    sft_target="action or thought+action. Default: an expert's thoughts too, a run's actions only.",
    learning_rate=f"AdamW's peak learning rate. Default: {_LEARNING_RATE}.",
)
def teach(
    given: dict[str, Any],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The PEFT folder to write.")] = Path("adapter"),
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="RUN",
            help="Learn this run's successes, not the expert's play.",
            autocompletion=run_references,
        ),
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, metavar="N", help="Passes over the episodes.")] = 1,
    held_out: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Episodes kept for the check. Default: a tenth, up to 20.")
    ] = None,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    folder = _free_folder(output)
    given = {"learning_rate": _LEARNING_RATE} | given
    agent, episodes = _from_run(source, given, db) if source else _from_expert(given, db)
    held_out = min(20, (len(episodes) + 8) // 10) if held_out is None else held_out
    if held_out >= len(episodes):
        raise BadInputError(f"--held-out {held_out} leaves none of the {len(episodes)} successes to train on.")
    from engine.training.offline import OfflineSFT

    settings = agent.settings
    assert agent.actor is not None
    start = resolve_adapter(settings.adapter, settings.env, db)[1] if settings.adapter else None
    with slow_work_bar() as on_progress:
        lesson = asyncio.run(OfflineSFT(agent.actor, settings, on_progress).teach(episodes, start, epochs, held_out))
    write_folder(lesson.adapter, folder)
    if as_json:
        print_json({"output": str(folder)} | {key: value for key, value in asdict(lesson).items() if key != "adapter"})
    else:
        print(_summary(lesson, output))


def _free_folder(output: Path) -> Path:
    """Checked first, since a refusal after the training would lose it."""
    folder = expanded(output).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInputError(f"{output} already exists. Remove it, or choose another --output.")
    parent = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise BadInputError(f"Cannot write in {parent}. Choose another --output.")
    return folder


def _from_expert(given: dict[str, Any], db: Path) -> tuple["Agent", list[Episode]]:
    from engine.agent.actor import attach_prompts
    from engine.run.examples import expert_successes
    from sag_tui.cli.opening import environment_and_tasks

    given = {"split": "train"} | given
    thinks = build_settings(given, db=db).think
    settings = build_settings({"sft_target": "thought+action" if thinks else "action"} | given, db=db)
    if settings.benchmark.built_in and not settings.split.endswith("train"):
        raise BadInputError(f"The {settings.split} split is for testing. Teach on a training split, such as train.")
    with environment_and_tasks(settings) as (environment, tasks):
        agent = _load(settings)
        with slow_work_bar() as on_progress:
            successes = asyncio.run(expert_successes(settings, environment, tasks, on_progress))
    actor = agent.episode_models().actor
    assert actor is not None
    return agent, [attach_prompts(episode, briefing, settings, actor) for episode, briefing in successes]


def _from_run(source: str, given: dict[str, Any], db: Path) -> tuple["Agent", list[Episode]]:
    from engine.run.examples import stored_successes
    from engine.store import Store

    for name in given.keys() & {*_TASK_OPTIONS, *_PROMPT_OPTIONS, "split"}:
        raise BadInputError(f"--from takes the run's own tasks and prompts. Leave out --{name.replace('_', '-')}.")
    with closing(Store(db, create=False)) as store:
        run = store.run(source)
        episodes = stored_successes(store, run.id)
    return _load(build_settings(run.settings.model_dump(include={"env", *_PROMPT_OPTIONS}) | given, db=db)), episodes


def _load(settings: Settings) -> "Agent":
    from engine.agent.agent import load_agent

    agent = load_agent(settings, say_loading, progress_bars=sys.stderr.isatty())
    for warning in agent.warnings:
        say(warning)
    return agent


def _summary(lesson: "Lesson", output: Path) -> str:
    lines = [
        f"Trained on {plural(lesson.pairs, 'step')} of {plural(lesson.episodes, 'episode')}: "
        f"{plural(len(lesson.losses), 'optimiser step')}, {abbreviated(lesson.training_tokens)} tokens."
    ]
    if (before := lesson.before) and (after := lesson.after):
        lines.append(
            f"On {plural(after.steps, 'held-out step')}, agreement with the teacher went from {before.agreement:.0%} "
            f"to {after.agreement:.0%}, and the loss from {before.loss:.2f} to {after.loss:.2f}."
        )
    return "\n".join([*lines, f"Use it with --adapter {output}"])
