"""The marks that reasoning models put around what they write before their answer."""

import re

_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
_BLOCKS = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {
    "[THINK]": "[/THINK]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command
    "<|channel>": "<channel|>",  # Gemma 4
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
}
_OPENING = "|".join(map(re.escape, _BLOCKS))
# A server that drops special tokens leaves only the last of these of gpt-oss's marks.
_CLOSING = "|".join(map(re.escape, [*_BLOCKS.values(), "assistantfinal"]))


def without_reasoning(text: str) -> str:
    """The text less its reasoning blocks, including one that the prompt opened and one that was cut off."""
    outside = re.sub(f"(?:{_OPENING}).*?(?:{_CLOSING}|$)", "\n", text, flags=re.DOTALL)
    return re.split(_CLOSING, outside)[-1]


def closing_mark(text: str) -> str:
    """What closes the reasoning block that the text leaves open. Empty if it leaves none."""
    marks = re.findall(f"{_OPENING}|{_CLOSING}", text)
    return _BLOCKS.get(marks[-1], "") if marks else ""
