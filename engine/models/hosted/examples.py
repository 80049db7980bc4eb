"""Take out of a reply the examples that it quotes, so that none of their actions is played."""

import re

_ACTION = re.compile(r"\baction[*_]*:", re.IGNORECASE)
_CUE = r"\b(?:thought|rationale|action)[*_]*:"
_QUOTED = r"```.*?(?:```|\Z)|(?:^>[^\n]*\n?)+"
_TO_ITS_ACTION = r"(?:[*_]*(?:thought|rationale)[*_]*:[^\n]*\s+)?[*_]*action[*_]*:[^\n]*"
_FLAGS = re.IGNORECASE | re.MULTILINE | re.DOTALL
_CALLED_AN_EXAMPLE = re.compile(rf"(?:for (?:example|instance)|e\.g\.)[:,]\s*(?:{_QUOTED}|{_TO_ITS_ACTION})", _FLAGS)
_PLACEHOLDER = re.compile(rf"^[^\n]*?{_CUE}[*_ `]*(?:<[^\n]*>|\[[^\n]*\]|\.\.\.)[*_ `]*$", _FLAGS)
_INTRODUCED = re.compile(
    rf"\b(?:examples?|demonstrations?|format|form)\b[^\n]{{0,80}}:[ \t]*\n\s*(?:{_QUOTED}|{_TO_ITS_ACTION})", _FLAGS
)
_SET_APART = re.compile(_QUOTED, _FLAGS)


def without_placeholders(reply: str) -> str:
    """Lines such as `Thought: <reasoning>`, which would otherwise be taken for the start of hidden reasoning."""
    return _without(_PLACEHOLDER, reply)


def without_examples(reply: str) -> str:
    return _without(_SET_APART, _without(_INTRODUCED, _CALLED_AN_EXAMPLE.sub(_blank_if_cued, reply)))


def _without(example: re.Pattern[str], reply: str) -> str:
    """What only looks like an example stays if nothing else holds an action: models fence their answers too."""
    rest = example.sub(_blank_if_cued, reply)
    return rest if _ACTION.search(rest) else reply


def _blank_if_cued(block: re.Match[str]) -> str:
    return "\n" if re.search(_CUE, block[0], re.IGNORECASE) else block[0]
