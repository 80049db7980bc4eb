"""Stored runs in the forms that other programs read."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from engine.analysis.atif import trajectory
from engine.analysis.spreadsheet import write_csv
from engine.core.records import Episode, Run, ScoredAction, Step
from engine.core.step_record import CRITIC_FIELDS, step_record
from engine.store import Store
from engine.store.adapters import write_folder
from envs.errors import BadInputError, unknown_name

Record = dict[str, Any]
Writer = Callable[[TextIO], None]
KNOWN_AFTERWARDS = ("next_observation", "ending", "error", "note")
"""The fields that only a stored step has."""


def exporter(
    store: Store,
    runs: Sequence[Run],
    form: str,
    episode: int | None = None,
    *,
    with_prompts: bool = False,
    one_document: bool = False,
) -> Writer:
    """What writes the runs to a stream. Any refusal comes now, before a file has been opened and emptied."""
    for run in runs:
        store.check_place(run.id, episode)
    steps = (record for run in runs for record in step_records(store, run.id, episode, with_prompts=with_prompts))
    match form:
        case "jsonl":
            return partial(_write_lines, steps)
        case "csv":
            return partial(write_csv, map(_flattened, steps))
        case "atif":
            trajectories = (
                trajectory(run, one, records_of(store, one, with_prompts=with_prompts))
                for run in runs
                for one in _episodes(store, run.id, episode)
            )
            several = sum(len(store.episodes(run.id)) if episode is None else 1 for run in runs) != 1
            return partial(_write_array if one_document and several else _write_lines, trajectories)
        case "sft":
            pairs = (pair for run in runs for pair in sft_pairs(store, run.id, episode))
            if first := next(pairs, None):
                return partial(_write_lines, chain([first], pairs))
            which = f"Run {runs[0].id} has" if len(runs) == 1 else "These runs have"
            raise BadInputError(
                f"{which} no pairs to train on. They come from episodes that a local model won, "
                "with nobody steering. Choose such a run, or use --format jsonl."
            )
    raise unknown_name("format", form, ["jsonl", "csv", "atif", "sft"])


def step_records(store: Store, run: int, only: int | None = None, *, with_prompts: bool = False) -> Iterator[Record]:
    """One object a step, ordered by episode and step."""
    for episode in _episodes(store, run, only):
        yield from records_of(store, episode, with_prompts=with_prompts)


def records_of(store: Store, episode: Episode, *, with_prompts: bool = False) -> list[Record]:
    notes = store.annotations(episode.run, episode.number)

    def afterwards(step: Step) -> Record:
        values = answer_to(episode, step), episode.ending, episode.error, notes.get(step.number)
        return dict(zip(KNOWN_AFTERWARDS, values, strict=True))

    return [step_record(episode, step, with_prompts=with_prompts) | afterwards(step) for step in episode.steps]


def answer_to(episode: Episode, step: Step) -> str:
    """What the agent was told after a finished step's action."""
    assert step.outcome is not None and episode.last_observation is not None
    if step.outcome.closing is not None:
        return step.outcome.closing
    is_last = step.number + 1 == len(episode.steps)
    return (episode.last_observation if is_last else episode.steps[step.number + 1].observation).text


def sft_pairs(store: Store, run: int, only: int | None = None) -> Iterator[dict[str, str]]:
    """The context and the executed action of each step of the unsteered successes, as the actor had them.

    A prompt lacks the start token that the model's tokeniser adds, since a trainer's call would make that two.
    """
    provenance = store.run(run).provenance
    end_of_turn, bos = provenance.get("end_of_turn"), provenance.get("added_bos") or ""
    for number in store.success_numbers(run, with_steered=False):
        for step in store.episode(run, number).exemplary_steps if only in (None, number) else ():
            executed = next((action for action in step.scores if action.text == step.action), None)
            if step.prompt and executed:
                yield {"prompt": step.prompt.text.removeprefix(bos), "completion": _completion(executed)}
            elif step.prompt and end_of_turn:
                yield {"prompt": step.prompt.text.removeprefix(bos), "completion": f" {step.action}{end_of_turn}"}


def write_adapter(store: Store, run: int, folder: Path) -> int:
    """Write the run's latest adapter as a PEFT folder, and return its version."""
    write_folder(store.last_adapter(run), folder)
    return len(store.updates(run))


def _episodes(store: Store, run: int, only: int | None) -> Iterator[Episode]:
    return (store.episode(run, one.number) for one in store.episodes(run) if only in (None, one.number))


def _completion(action: ScoredAction) -> str:
    spelled = "".join(action.token_texts)
    # A token that holds only part of a character has no text of its own.
    return f" {action.text}{action.token_texts[-1]}" if "\ufffd" in spelled else spelled


def _flattened(record: Record) -> Record:
    critic = record.pop("critic") or {}
    return record | {f"critic_{name}": critic.get(name) for name in CRITIC_FIELDS}


def _write_lines(records: Iterable[Record], stream: TextIO) -> None:
    for record in records:
        print(json.dumps(record), file=stream)


def _write_array(records: Iterable[Record], stream: TextIO) -> None:
    stream.write("[")
    for number, record in enumerate(records):
        stream.write(",\n" * (number > 0) + json.dumps(record))
    stream.write("]\n")
