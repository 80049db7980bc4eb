"""What was seen and done, up to the moment."""

from engine.core.records import Episode, Step
from sag_tui.inspector.lines import Line, paragraph
from sag_tui.inspector.moment import Moment
from sag_tui.step_words import ending_words

_BY = {"actor": "", "critic": " (critic)", "human": " (person)", "search": " (changed)"}


def transcript_lines(moment: Moment, width: int) -> tuple[list[Line], int]:
    """The lines, and the one on which the present observation starts."""
    lines: list[Line] = []
    for step in moment.episode.steps[: moment.index]:
        lines += [*paragraph(step.observation.text, width, "muted"), *_action(step, width)]
    present = len(lines)
    lines += paragraph(moment.observation.text, width)
    if moment.step and moment.step.outcome:
        lines += _action(moment.step, width)
    elif moment.episode.ending:
        lines += paragraph(ending_words(moment.episode), width, f"bold {ending_tone(moment.episode)}")
    return lines, present


def ending_tone(episode: Episode) -> str:
    return {"success": "good", None: "", "interrupted": "", "unknown": ""}.get(episode.ending, "bad")


def _action(step: Step, width: int) -> tuple[Line, ...]:
    chooser = "actor" if step.action == step.actor_action and step.chosen_by == "critic" else step.chosen_by
    words = f"{step.action}{_BY[chooser]}{' (invalid)' if step.invalid else ''}"
    lines = paragraph(words, width, f"bold {'bad' if step.invalid else chooser}", (f"{step.number} ▸ ", chooser))
    if step.outcome and step.outcome.closing is not None:
        again = f"↺ Attempt {step.attempt + 1} failed, so the task starts again."
        lines += paragraph(step.outcome.closing, width, "muted") + paragraph(again, width, "bold bad")
    return lines
