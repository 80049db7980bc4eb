"""Break up whatever in outside text a tokeniser would read as a control token, such as `<|im_end|>` or `</think>`."""

import re
from collections.abc import Iterable

# It goes into the text and not only into the ids, since servers and trainers tokenise the text again.
_GAP = "\u200b"


class Quoter:
    def __init__(self, pattern: str) -> None:
        self.marks = re.compile(pattern or "(?!)")
        self._starts = re.compile(f"(?={self.marks.pattern})(.)", re.DOTALL)

    @classmethod
    def of(cls, tokens: Iterable[str]) -> "Quoter":
        longest_first = sorted(shapes(tokens), key=len, reverse=True)
        return cls("|".join(re.escape(shape).replace("0", r"\d+") for shape in longest_first))

    def quote(self, text: str, gap: str = _GAP) -> str:
        return self._starts.sub(rf"\1{gap}", text)

    def unquote(self, text: str) -> str:
        """What a model means when it copies quoted text, such as an action's name."""
        plain = text.replace(_GAP, "")
        return plain if self.quote(plain) == text else text


def shapes(tokens: Iterable[str]) -> list[str]:
    """The tokens with 0 for each number, which makes one of the thousands that a vocabulary may reserve."""
    return sorted({re.sub(r"\d+", "0", token) for token in tokens})


_TAGS = (
    r"s|bos|eos|pad|unk|sop|think|thinking|thought|reasoning|tool_calls?|tool_response|arg_key|arg_value"
    r"|(?:start|end)_of_\w+|(?:seed|mm|minimax):\w+|(?:SPECIAL_|extra_id_|unused)\d+"
)
_BRACKETED = r"INST|SYSTEM_PROMPT|THINK|AVAILABLE_TOOLS|TOOL_[A-Z]+|ARGS|CALL_ID|IMG|IMG_[A-Z]+|gMASK"
ANY_MODEL = Quoter(rf"<[|\uff5c][^<>\s]+>|<\w+\|>|</?(?:{_TAGS})>|\[/?(?:{_BRACKETED})\]|◁/?think▷")
"""For a tokeniser that is not to hand: the control tokens of the common chat formats."""
