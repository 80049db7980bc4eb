"""Find the thought and the action in a whole reply, whatever a chat model has put around them."""

import re

from engine.core.actions import is_admissible, parse_action
from engine.core.prompt import ACTION_CUE, RATIONALE_CUE, THOUGHT_CUE
from envs.protocol import Observation


def sections(reply: str, *cues: str) -> list[tuple[str, str]]:
    """The reply cut at its cues, as pairs of a cue and its text. The first is what precedes them, under "".

    A cue begins a line or a sentence. It may be in any case, in bold, a heading or an item of a list.
    """
    words = {cue.removesuffix(":").lower(): cue for cue in cues}
    cue = rf"(?:^|(?<=[.!?] ))(?:\d[.)])?[-*_#>` \t]*({'|'.join(words)})[*_]*:(?:[*_]+(?=\s|$))?"
    preamble, *parts = re.split(cue, reply, flags=re.IGNORECASE | re.MULTILINE | re.ASCII)
    found = [(words[word.lower()], text.strip()) for word, text in zip(parts[::2], parts[1::2], strict=True)]
    return [("", preamble.strip()), *found]


def lines_of(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def parse_thought_and_action(reply: str, observation: Observation) -> tuple[str | None, str]:
    """An actor's thought, if it has one, and its action. Any further turns that it imagines are left out."""
    parts = sections(reply, THOUGHT_CUE, ACTION_CUE)
    start = next((index for index, (cue, _) in enumerate(parts) if cue == THOUGHT_CUE), 0)
    uncued = lines_of(parts[start][1])
    thought = (uncued.pop(0) if uncued else "") if start else None
    stated = next((text for cue, text in parts[start:] + parts[:start] if cue == ACTION_CUE), None)
    lines = [_undecorated(line, observation) for line in (uncued if stated is None else lines_of(stated)[:1])]
    named = [line for line in lines if is_admissible(line, observation) or parse_action(line, observation.actions)]
    return thought, named[0] if len(named) == 1 else lines[-1] if lines else ""


def _undecorated(line: str, observation: Observation) -> str:
    return line if line in observation.actions else line.strip("`* ")


def states_action(reply: str) -> bool:
    return any(cue and text for cue, text in sections(reply, ACTION_CUE))


def concludes(reply: str) -> bool:
    """An action before the rationale may be the proposal, quoted."""
    cues = [cue for cue, text in sections(reply, RATIONALE_CUE, ACTION_CUE) if text]
    return cues[-2:] == [RATIONALE_CUE, ACTION_CUE]


def split_reply(reply: str) -> tuple[str, str]:
    """The rationale and the stated action of a whole reply. Without a cue, its last line is taken as the action."""
    parts = sections(reply, RATIONALE_CUE, ACTION_CUE)
    # A critic may quote the proposal before it gives its own, so the last of each counts.
    latest = dict(parts)
    answer = lines_of(latest[ACTION_CUE])[:1] if ACTION_CUE in latest else lines_of(parts[-1][1])[-1:]
    return latest.get(RATIONALE_CUE, latest[""]), "".join(answer)
