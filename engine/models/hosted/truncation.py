"""Tell from a server's token counts that it dropped part of a prompt, as Ollama does with status 200."""

from engine.models.hosted.quirks import Messages

_PADDING = "Read all of what follows with care, please. "
_NOISE_TOKENS = 4
_LOW_RATE = 0.75
# No server's context is smaller, and each is a multiple of it.
_CONTEXT_UNIT = 512


def padded(messages: Messages) -> Messages:
    """With a few more words at the start of the conversation, which is what a server drops first."""
    first = next(index for index, (role, _) in enumerate(messages) if role == "user")
    return [(role, _PADDING * (index == first) + text) for index, (role, text) in enumerate(messages)]


class PromptCounts:
    """Counts that stop keeping up with the prompts raise a suspicion, and a padded prompt settles it."""

    def __init__(self) -> None:
        self._longest_whole = 0
        self._tokens_per_estimate = _LOW_RATE
        self._seen: set[int] = set()

    def looks_cut(self, estimated: int, counted: int) -> bool:
        """`estimated` is our count of the prompt, and `counted` the server's."""
        if len(self._seen) < 2:
            self._seen.add(counted)
        # Until two counts differ, they may be a proxy's placeholder.
        least, rate = (0.9, self._tokens_per_estimate) if len(self._seen) > 1 else (2, _LOW_RATE)
        if estimated <= self._longest_whole or counted < least * _CONTEXT_UNIT:
            return False
        if counted % _CONTEXT_UNIT == 0 or counted < 0.98 * rate * estimated:
            return True
        self._read_whole(estimated, counted)
        return False

    def was_cut(self, estimated: int, counted: int, counted_with_padding: int) -> bool:
        if counted_with_padding <= counted + _NOISE_TOKENS:
            return True
        self._read_whole(estimated, counted)
        return False

    def _read_whole(self, estimated: int, counted: int) -> None:
        self._longest_whole, self._tokens_per_estimate = estimated, counted / estimated
