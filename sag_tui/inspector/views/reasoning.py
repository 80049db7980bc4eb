"""The thought, the method's deliberation and the critic's rationale."""

from engine.core.records import Note, Step
from sag_tui.inspector.lines import Line, paragraph
from sag_tui.inspector.moment import Moment
from sag_tui.step_words import verdict

_CARET = "▌"
_ACTOR, _CRITIC, _UNDER = ("actor  ", "actor bold"), ("critic ", "critic bold"), ("       ", "")


def reasoning_lines(moment: Moment, step: Step, width: int) -> tuple[list[Line], int]:
    """The lines, and the one to scroll to: the last note on the actor's choice, or else the end."""
    lines: list[Line] = []
    decisive = None
    if (thinking := moment.written_by("actor")) is not None:
        lines += paragraph(thinking + _CARET, width, "", _ACTOR)
    elif step.actor_action or step.thought:
        lines += paragraph(step.thought or "(no thought)", width, "" if step.thought else "muted", _ACTOR)
    label_width = max((len(note.kind) + 1 for note in step.deliberation), default=0)
    for note in step.deliberation:
        if chosen := note.action is not None and note.action == step.actor_action:
            decisive = len(lines)
        lines += _note_lines(note, max(label_width, len(_UNDER[0])), width, chosen=chosen)
    for critique in step.critiques:
        if critique.hint:
            lines += paragraph(critique.hint, width, "", ("hint   ", "human bold"))
        lines += paragraph(critique.rationale or "(no rationale)", width, "", _CRITIC)
        lines += paragraph(verdict(step, critique), width, "critic bold", _UNDER)
    if (reviewing := moment.written_by("critic")) is not None:
        lines += paragraph(reviewing + _CARET, width, "", _CRITIC)
    if step.chosen_by == "human":
        lines += paragraph(
            f"ran {step.action} in place of {step.proposed_action}", width, "", ("person ", "human bold")
        )
    if written := moment.notes.get(step.number):
        lines += paragraph(written, width, "", ("note   ", "human bold"))
    return lines, len(lines) if decisive is None or step.chosen_by == "human" or written else decisive


def _note_lines(note: Note, label_width: int, width: int, *, chosen: bool) -> list[Line]:
    """Its action and figures on one line, and its text below."""
    figures = [f"{name} {value:.3g}" for name, value in note.values.items()]
    heading = " · ".join([note.action, *figures] if note.action else figures)
    parts = [(heading, "actor bold" if chosen else "bold"), (note.text, "muted" if heading else "")]
    lines: list[Line] = []
    for text, tone in [part for part in parts if part[0]] or [("(nothing)", "muted")]:
        lines += paragraph(text, width, tone, (("" if lines else note.kind).ljust(label_width), "muted bold"))
    return lines
