"""One line on what a live session is doing, and which keys move it on."""

from engine.core.events import Training
from sag_tui.inspector.debugger import Debugger, Hold
from sag_tui.inspector.lines import Span, column
from sag_tui.inspector.session import Session
from sag_tui.inspector.views.transcript import ending_tone
from sag_tui.step_words import ending_words


def live_status(session: Session) -> tuple[Span, str]:
    """The state with its tone, and a hint."""
    debugger, episode = session.debugger, session.debugger.episode
    if session.error:
        return (f"Error: {session.error}", "bad bold"), "esc goes back" if session.origin else "n tries the next task"
    if episode is None:
        return ("Setting up the task…", ""), ""
    if episode.ending:
        onward = "v compares" if session.origin else "n next task" if session.next_task else "p picks a task"
        may_learn = (
            session.origin
            and any(step.is_corrected for step in episode.steps)
            and session.agent
            and session.agent.actor
        )
        onward += " · w why" if episode.ending != "success" else " · t trains on it" if may_learn else ""
        trained = ""
        if update := debugger.update:
            trained = (
                f" Adapter {update.version}, {'diverged' if update.diverged else f'loss {update.losses[-1]:.3f}'}."
            )
        return (ending_words(episode) + trained, f"{ending_tone(episode)} bold"), f"{onward} · ← looks back"
    if debugger.paused:
        return ("Paused.", "bold"), "space goes on"
    if debugger.hold:
        return _decision(debugger)
    if debugger.until:
        return (f"Running until {debugger.until.value}…", ""), "r pauses"
    hint = "r pauses · x stops it" if debugger.consulting else "r pauses"
    return (f"The {debugger.writing[0] if debugger.writing else 'agent'} is working…", ""), hint


def waiting_status(session: Session, seconds: float) -> tuple[Span, str]:
    training = session.debugger.training
    doing = _training(training) if training else session.loader.progress or session.preparing
    return (f"{'◐◓◑◒'[int(seconds * 4) % 4]} {doing}", ""), f"{seconds:.0f}s"


def _decision(debugger: Debugger) -> tuple[Span, str]:
    step = debugger.draft
    assert step is not None
    reason = f"Stopped: {debugger.stopped_because.value}. " if debugger.stopped_because else ""
    if debugger.hold is Hold.GATE and step.gate and step.gate.open:
        return (
            reason or f"The gate is open{': a repeat' * (step.gate.verdict.reason == 'stuck')}.",
            "critic bold",
        ), "space asks the critic · x shuts it"
    action = step.action or step.actor_action
    if action != step.actor_action:
        return (f"{reason}Next: {action}", "critic bold"), "space accepts · x rejects"
    return (f"{reason}Next: {action}", "actor bold"), "space runs it"


def _training(training: Training) -> str:
    losses = training.losses[-30:]
    curve = "".join(column(loss / (max(losses) or 1), 1)[0] for loss in losses)
    loss = f" · loss {losses[-1]:.3f} {curve}" if losses else ""
    return f"Training adapter {training.version}: step {len(training.losses)} of {training.total_steps}{loss}"
