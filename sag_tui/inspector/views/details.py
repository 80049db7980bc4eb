"""What opens on demand: each token's log-probability, and the exact prompts."""

from collections.abc import Sequence

from engine.core.prompt import Prompt
from engine.core.records import ScoredAction, Step
from sag_tui.inspector.lines import BLANK, Line, bar, fit, paragraph
from sag_tui.text import plural, share, spelled_out


def token_lines(step: Step, width: int) -> list[Line]:
    lines = _tokens(step.scores, "actor", width)
    if step.critique and step.critique.scores:
        lines += [BLANK, [("The critic's scores", "critic bold")], *_tokens(step.critique.scores, "critic", width)]
    return lines


def _tokens(scores: Sequence[ScoredAction], tone: str, width: int) -> list[Line]:
    lines: list[Line] = []
    for action in sorted(scores, key=lambda action: -action.score):
        total = f"{'≤' * (action.bound is not None)}{action.logprob:.3f}"
        lines += paragraph(
            action.text, width, "bold", (f"{total:>9} {share(action.prob, action.bound):>6}  ", f"{tone} bold")
        )
        tokens = zip(action.token_texts, action.token_ids, action.token_logprobs, strict=True)
        for text, token, logprob in tokens if action.bound is None else ():
            surprise = bar(min(1, -logprob / 10), 10)
            lines.append([(f"{logprob:9.3f} {token:6}  ", "muted"), (fit(repr(text), 22), ""), (surprise, "muted")])
    return lines


def prompt_lines(step: Step, width: int) -> list[Line]:
    dropped = f", without the first {plural(step.dropped_turns, 'turn')}" if step.dropped_turns else ""
    lines = _prompt("The actor's prompt", step.prompt, dropped, "actor", width)
    for note in step.deliberation:
        lines += _prompt(
            f"{note.kind.capitalize()}{f' ({note.action})' if note.action else ''}", note.prompt, "", "actor", width
        )
    for critique in step.critiques:
        lines += _prompt("The critic's prompt", critique.prompt, "", "critic", width)
    return lines


def _prompt(title: str, prompt: Prompt | None, remark: str, tone: str, width: int) -> list[Line]:
    if prompt is None:
        return []
    heading = f"{title}: {plural(len(prompt.tokens), 'token')}{remark}" if prompt.tokens else title
    return [*paragraph(heading, width, f"{tone} bold"), *paragraph(spelled_out(prompt.text), width), BLANK]
