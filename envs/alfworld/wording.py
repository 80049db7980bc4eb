"""The two sets of commands and replies that game files use."""

from enum import StrEnum


class Wording(StrEnum):
    NEW = "new"
    """Since alfworld 0.4.0."""
    OLD = "old"

    @classmethod
    def of_grammar(cls, grammar: str) -> "Wording":
        return cls.OLD if cls.OLD.put("{o}", "{r}") in grammar else cls.NEW

    def put(self, thing: str, receptacle: str) -> str:
        """The command that puts a thing down."""
        return f"move {thing} to {receptacle}" if self is Wording.NEW else f"put {thing} in/on {receptacle}"
