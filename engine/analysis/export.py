"""A stored run in the forms that other programs read."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from engine.analysis.spreadsheet import write_csv
from engine.core.records import ScoredAction
from engine.core.step_record import CRITIC_FIELDS, step_record
from engine.store import Store
from engine.store.adapters import write_folder
from envs.errors import BadInputError, unknown_name


def exporter(store: Store, run: int, form: str, *, with_prompts: bool = False) -> Callable[[TextIO], None]:
    """What writes the run to a stream. Any refusal comes now, before a file has been opened and emptied."""
    match form:
        case "jsonl":
            return partial(_write_lines, step_records(store, run, with_prompts=with_prompts))
        case "csv":
            return partial(write_csv, map(_flattened, step_records(store, run, with_prompts=with_prompts)))
        case "sft":
            pairs = sft_pairs(store, run)
            if first := next(pairs, None):
                return partial(_write_lines, chain([first], pairs))
            raise BadInputError(
                f"Run {run} has no pairs to train on. They come from episodes that a local model won, "
                "with nobody steering. Choose such a run, or use --format jsonl."
            )
    raise unknown_name("format", form, ["jsonl", "csv", "sft"])


def step_records(store: Store, run: int, *, with_prompts: bool = False) -> Iterator[dict[str, Any]]:
    """One object a step, ordered by episode and step."""
    for summary in store.episodes(run):
        episode = store.episode(run, summary.number)
        for step in episode.steps:
            yield step_record(episode, step, with_prompts=with_prompts)


def sft_pairs(store: Store, run: int) -> Iterator[dict[str, str]]:
    """The context and the executed action of each step of the unsteered successes, as the actor had them.

    A prompt lacks the start token that the model's tokeniser adds, since a trainer's call would make that two.
    """
    provenance = store.run(run).provenance
    end_of_turn, bos = provenance.get("end_of_turn"), provenance.get("added_bos") or ""
    for summary in store.successes(run, with_steered=False):
        for step in store.episode(run, summary.number).exemplary_steps:
            executed = next((action for action in step.scores if action.text == step.action), None)
            if step.prompt and executed:
                yield {"prompt": step.prompt.text.removeprefix(bos), "completion": _completion(executed)}
            elif step.prompt and end_of_turn:
                yield {"prompt": step.prompt.text.removeprefix(bos), "completion": f" {step.action}{end_of_turn}"}


def write_adapter(store: Store, run: int, folder: Path) -> int:
    """Write the run's latest adapter as a PEFT folder, and return its version."""
    write_folder(store.last_adapter(run), folder)
    return len(store.updates(run))


def _completion(action: ScoredAction) -> str:
    spelled = "".join(action.token_texts)
    # A token that holds only part of a character has no text of its own.
    return f" {action.text}{action.token_texts[-1]}" if "\ufffd" in spelled else spelled


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    critic = record.pop("critic") or {}
    return record | {f"critic_{name}": critic.get(name) for name in CRITIC_FIELDS}


def _write_lines(records: Iterable[dict[str, Any]], stream: TextIO) -> None:
    for record in records:
        print(json.dumps(record), file=stream)
