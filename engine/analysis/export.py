"""Stored runs in the forms that other programs read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from engine.analysis.atif import trajectory
from engine.analysis.corrections import corrections_of
from engine.analysis.metrics import counted
from engine.analysis.run_data import Metrics, won
from engine.analysis.spreadsheet import write_csv
from engine.core.prompt import Prompt
from engine.core.records import Episode, EpisodeSummary, Run, ScoredAction, Step
from engine.core.step_record import CRITIC_FIELDS, step_record
from engine.core.strict_json import strict_json
from engine.store import Store
from engine.store.adapters import write_folder
from envs.errors import BadInputError, unknown_name
from envs.paths import without_home

Record = dict[str, Any]
Writer = Callable[[TextIO], None]
KNOWN_AFTERWARDS = ("next_observation", "ending", "error", "note")
"""The fields that only a stored step has."""
_AS_STORED = (
    *("goal", "ending", "steps", "repeats", "reward", "critic_calls", "tokens", "computed_tokens", "seconds"),
    *("mean_gate_score", "adapter_version", "attempts", "invalid_actions", "steered"),
)


def exporter(
    store: Store,
    runs: Sequence[Run],
    form: str,
    episode: int | None = None,
    *,
    with_prompts: bool = False,
    one_document: bool = False,
) -> Writer:
    """What writes the runs to a stream. Any refusal comes now, before a file has been opened and emptied.

    With `one_document`, what would be a line each is an array.
    """
    for run in runs:
        store.check_place(run.id, episode)
    steps = (
        _shareable(record) for run in runs for record in step_records(store, run.id, episode, with_prompts=with_prompts)
    )
    write_all = _write_array if one_document else _write_lines
    match form:
        case "jsonl":
            return partial(write_all, steps)
        case "csv":
            return partial(write_csv, map(_flattened, steps))
        case "atif":
            trajectories = (
                trajectory(run, one, list(map(_shareable, records_of(store, one, with_prompts=with_prompts))))
                for run in runs
                for one in _episodes(store, run.id, episode)
            )
            several = sum(len(store.episodes(run.id)) if episode is None else 1 for run in runs) != 1
            return partial(write_all if several else _write_lines, map(without_home, trajectories))
        case "sft":
            pairs = (pair for run in runs for pair in sft_pairs(store, run.id, episode))
            if first := next(pairs, None):
                return partial(write_all, map(without_home, chain([first], pairs)))
            which = f"Run {runs[0].id} has" if len(runs) == 1 else "These runs have"
            raise BadInputError(
                f"{which} no pairs to train on. They come from episodes that a model with exact scores won, "
                "with nobody steering. Choose such a run, or use --format jsonl."
            )
        case "dpo":
            if not (preferences := list(dpo_pairs(store, runs, episode))):
                raise BadInputError(
                    "There are no pairs to train on. They come from the steps, of a model with exact scores, at which "
                    "`why` or a person chose another action and won. Run `sag-tui why` first."
                )
            return partial(write_all, map(without_home, preferences))
    raise unknown_name("format", form, ["jsonl", "csv", "atif", "sft", "dpo"])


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
    return (pair for pair, *_ in _sft_examples(store, run, only))


def _sft_examples(
    store: Store, run: int, only: int | None
) -> Iterator[tuple[dict[str, str], Prompt, ScoredAction | None]]:
    provenance = store.run(run).provenance
    for number in store.success_numbers(run, with_steered=False):
        for step in store.episode(run, number).exemplary_steps if only in (None, number) else ():
            if step.prompt and step.prompt.tokens and (completion := _completion(step, step.action, provenance)):
                pair = {"prompt": _for_a_trainer(step.prompt, provenance), "completion": completion}
                yield pair, step.prompt, next((action for action in step.scores if action.text == step.action), None)


def dpo_pairs(store: Store, runs: Sequence[Run], only: int | None = None) -> Iterator[dict[str, str]]:
    """At each corrected step of a win, the action that ran and the actor's own. A fork's shared steps come once."""
    given = set[tuple[str, ...]]()
    for episode in corrections_of(store, list(runs)).episodes:
        provenance = store.run(episode.run).provenance
        for step in episode.exemplary_steps if only in (None, episode.number) else ():
            if step.is_corrected and step.prompt and step.prompt.tokens:
                sides = (_completion(step, action, provenance) for action in (step.action, step.actor_action))
                if (pair := (_for_a_trainer(step.prompt, provenance), *sides)) not in given and all(pair):
                    given.add(pair)
                    yield dict(zip(("prompt", "chosen", "rejected"), pair, strict=True))


def longest_sft_pair(store: Store, runs: Sequence[Run], only: int | None = None) -> int:
    """How many tokens a trainer must keep, so that no pair loses its completion."""
    return max(
        # The action of a method that scores nothing has no stored tokens, but cannot have more than it has bytes.
        len(prompt.tokens) + (len(executed.token_ids) if executed else len(pair["completion"].encode()))
        for run in runs
        for pair, prompt, executed in _sft_examples(store, run.id, only)
    )


def write_adapter(store: Store, run: int, folder: Path) -> int:
    """Write the run's latest adapter as a PEFT folder, and return its version."""
    write_folder(store.last_adapter(run), folder)
    return len(store.updates(run))


def _episodes(store: Store, run: int, only: int | None) -> Iterator[Episode]:
    return (store.episode(run, one.number) for one in store.episodes(run) if only in (None, one.number))


def _for_a_trainer(prompt: Prompt, provenance: Record) -> str:
    return prompt.text.removeprefix(provenance.get("added_bos") or "")


def _completion(step: Step, action: str | None, provenance: Record) -> str:
    """As the model spells the action. Empty for one with no scores, in a run that did not store its end marker."""
    if not (scored := next((one for one in step.scores if one.text == action and one.token_ids), None)):
        return f" {action}{provenance['end_of_turn']}" if provenance.get("end_of_turn") else ""
    spelled = "".join(scored.token_texts)
    # A token that holds only part of a character has no text of its own.
    return f" {action}{scored.token_texts[-1]}" if "\ufffd" in spelled else spelled


def _shareable(record: Record) -> Record:
    """A step without the home folder's path, and without token ids that would spell it."""
    shared: Record = without_home(record)
    if shared.get("prompt") != record.get("prompt"):
        shared["prompt_ids"] = None
    for action, stored in zip(shared["actions"], record["actions"], strict=True):
        if action["text"] != stored["text"] and "token_ids" in action:
            action["token_ids"] = None
    return shared


def _flattened(record: Record) -> Record:
    critic = record.pop("critic") or {}
    return record | {f"critic_{name}": critic.get(name) for name in CRITIC_FIELDS}


def _write_lines(records: Iterable[Record], stream: TextIO) -> None:
    for record in records:
        print(strict_json(record), file=stream)


def _write_array(records: Iterable[Record], stream: TextIO) -> None:
    stream.write("[")
    for number, record in enumerate(records):
        stream.write(",\n" * (number > 0) + strict_json(record))
    stream.write("]\n")


def episode_records(store: Store, run: int) -> list[Metrics]:
    rescues = {number: rollout.step for number, rollout in store.rescues(run).items()}
    episodes = store.episodes(run)
    in_figures = {episode.number for episode in counted(episodes)}
    return [episode_record(run, one, rescues.get(one.number), counts=one.number in in_figures) for one in episodes]


def episode_record(
    run: int, episode: EpisodeSummary, rescue_step: int | None = None, *, counts: bool = True
) -> Metrics:
    return (
        {"run": run, "episode": episode.number, "task": episode.task.id, "task_type": episode.task.type}
        | {"success": won(episode), **{name: getattr(episode, name) for name in _AS_STORED}}
        | {"rescue_step": rescue_step, "counted": counts}
    )


def search_findings(store: Store, text: str, run: str | int | None = None, limit: int | None = None) -> Metrics:
    if limit is not None and limit < 1:
        raise BadInputError(f"--limit cannot be {limit}: it should be at least 1.")
    hits = store.search(text, None if run is None else store.run(run).id, limit and limit + 1)
    return {"hits": [hit._asdict() for hit in hits[:limit]], "more": limit is not None and len(hits) > limit}
