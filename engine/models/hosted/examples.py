"""Take out of a reply the examples that it quotes, so that none of their actions is played."""

import re

_ACTION = re.compile(r"\baction[*_]*:", re.IGNORECASE)
_QUOTED = r"```.*?(?:```|\Z)|(?:^>[^\n]*\n?)+"
_TO_ITS_ACTION = r"(?:[*_]*(?:thought|rationale)[*_]*:[^\n]*\s+)?[*_]*action[*_]*:[^\n]*"
_FLAGS = re.IGNORECASE | re.MULTILINE | re.DOTALL
_CALLED_AN_EXAMPLE = re.compile(rf"(?:for (?:example|instance)|e\.g\.)[:,]\s*(?:{_QUOTED}|{_TO_ITS_ACTION})", _FLAGS)
# The surest signs come first.
_LIKELY_EXAMPLES = [
    re.compile(pattern, _FLAGS)
    for pattern in [
        r"^[^\n]*?\b(?:thought|rationale|action)[*_]*:[*_ `]*(?:<[^\n]*>|\[[^\n]*\]|\.\.\.)[*_ `]*$",
        rf"\b(?:examples?|demonstrations?|format|form)\b[^\n]{{0,80}}:[ \t]*\n\s*(?:{_QUOTED}|{_TO_ITS_ACTION})",
        _QUOTED,
    ]
]


def without_examples(reply: str) -> str:
    """A block that only looks like an example stays if no other holds an action: models fence their answers too."""
    reply = _CALLED_AN_EXAMPLE.sub(_blank_if_cued, reply)
    for example in _LIKELY_EXAMPLES:
        if _ACTION.search(rest := example.sub(_blank_if_cued, reply)):
            reply = rest
    return reply


def _blank_if_cued(block: re.Match[str]) -> str:
    return "\n" if re.search(r"\b(?:thought|rationale|action)[*_]*:", block[0], re.IGNORECASE) else block[0]
