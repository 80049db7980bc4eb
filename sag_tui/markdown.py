"""Text that stays text in GitHub's Markdown."""

import re

# An underscore inside a word is harmless, and task types are full of them. The last three would make a link.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")


def escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)
