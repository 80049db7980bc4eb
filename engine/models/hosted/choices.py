"""A distribution over actions from a server that scores no text: the actions are listed, and it picks a label."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase

from engine.core.actions import parse_action
from engine.core.gate import softmax
from engine.core.prompt import ACTION_CUE
from engine.core.records import ScoredAction
from engine.models.hosted.replies import TokenChoice
from envs.tool_calls import Tool, same_choice, valid_call

LABELS = ascii_uppercase + ascii_lowercase
"""Each is one token in any vocabulary."""
# An action that no sample chose needs a finite score.
_NEVER_CHOSEN = 1e-6
_CUE = re.compile(rf"^\W*(?:{ACTION_CUE}|answer:)", re.IGNORECASE)
_AROUND_A_LABEL = " \t\n*_`\"'([.:)]"


def question(actions: Sequence[str]) -> str:
    """Past the last label, actions are listed without one."""
    marks = [*(f"{label}." for label in LABELS), *"-" * len(actions)]
    listed = "".join(f"{mark} {' '.join(action.split())}\n" for mark, action in zip(marks, actions, strict=False))
    return f"The admissible actions:\n{listed}Which do you take? This time, reply with its letter and nothing else."


def label_logprobs(tokens: Sequence[TokenChoice], count: int) -> tuple[dict[int, float], float]:
    """The log-probability of each label that the server listed, by its number, and the most that any other can have.

    They are read where the answer has its label or, if it has none, at its start.
    """
    at_label = next((one for one in tokens if _number(one.token, count) is not None), tokens[0])
    listed = {top.token: top.logprob for top in [at_label, *at_label.top_logprobs]}
    found: dict[int, float] = {}
    for spelling, logprob in listed.items():
        if (number := _number(spelling, count)) is not None:
            found[number] = math.log(math.exp(found.get(number, -math.inf)) + math.exp(max(logprob, -700)))
    return found, min(listed.values())


def from_labels(actions: Sequence[str], found: dict[str, float], ceilings: dict[str, float]) -> list[ScoredAction]:
    """The actions whose labels were not listed share what one of them could have."""
    scores = [found[one] if one in found else ceilings[one] - math.log(len(ceilings) + 1) for one in actions]
    known = sum(map(math.exp, found.values()))
    bounds = {action: 1 / (1 + known / math.exp(max(ceiling, -700))) for action, ceiling in ceilings.items()}
    return [
        ScoredAction(action, (), (), (), score, prob, bounds.get(action))
        for action, score, prob in zip(actions, scores, softmax(scores), strict=True)
    ]


def chosen(answer: str, actions: Sequence[str]) -> str | None:
    """The action that an answer names, by its label or in words."""
    lines = answer.strip().splitlines()
    stated = [line for line in lines if _CUE.match(line)]
    for line in (_CUE.sub("", line).strip() for line in [*stated[:1], *lines[:1], *lines[-1:]]):
        label = re.match(r"\W*([A-Za-z])(?:[.):*\]]|\W*$)", line)
        number = _number(label[1], len(actions)) if label else None
        if action := parse_action(line, actions) if number is None else actions[number]:
            return action
    return None


def merged_calls(answers: Sequence[str], tools: Sequence[Tool], listed: Sequence[str]) -> Counter[str]:
    """How often each admissible action was given. Calls that are one choice count as the first of them."""
    votes = Counter[str]()
    for answer in answers:
        if action := answer if answer in listed else valid_call(answer, tools):
            votes[same_choice(action, [*listed, *votes])] += 1
    return votes


def from_samples(actions: Sequence[str], votes: Counter[str]) -> list[ScoredAction]:
    scores = [math.log(votes[action] / votes.total() if votes[action] else _NEVER_CHOSEN) for action in actions]
    return [
        ScoredAction(action, (), (), (), score, prob)
        for action, score, prob in zip(actions, scores, softmax(scores), strict=True)
    ]


def _number(spelling: str, count: int) -> int | None:
    label = spelling.strip(_AROUND_A_LABEL)
    return LABELS.index(label) if len(label) == 1 and label in LABELS[:count] else None
