"""The thought and the critic's rationale."""

from engine.records import Critique, Step
from sag_tui.inspector.lines import Line, paragraph
from sag_tui.inspector.moment import Moment

_CARET = "▌"
_ACTOR, _CRITIC, _UNDER = ("actor  ", "actor bold"), ("critic ", "critic bold"), ("       ", "")


def reasoning_lines(moment: Moment, step: Step, width: int) -> list[Line]:
    lines: list[Line] = []
    if (thinking := moment.written_by("actor")) is not None:
        lines += paragraph(thinking + _CARET, width, "", _ACTOR)
    elif step.actor_action or step.thought:
        lines += paragraph(step.thought or "(no thought)", width, "" if step.thought else "muted", _ACTOR)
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
    return lines


def verdict(step: Step, critique: Critique) -> str:
    if critique.error:
        words = f"The call failed: {critique.error}"
    elif not critique.parsed:
        words = f"Could not be parsed: “{critique.answer}”" if critique.answer is not None else "Named no action"
    else:
        words = "Agreed" if critique.action == step.actor_action else f"Overruled: {critique.action}"
    return f"{words} (simulated)" if critique.simulated else words
