"""Wait out a server's rate limit, with all the episodes in play."""

import asyncio
import re
import time
from collections.abc import Mapping

from envs.errors import RunHaltedError

_PATIENCE = 300.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = r"(\d+(?:\.\d+)?) ?(ms|s|m|h)"
_WAIT_IN_BODY = re.compile(rf"(?:retry_?delay\W+|(?:retry|try again) (?:in|after) )((?:{_SPAN})+)", re.IGNORECASE)


def named_wait(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds that a refusal asks for. Gemini and Groq name them in its body alone."""
    for header, unit in [("retry-after-ms", "ms"), ("retry-after", "s")]:
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(header, "")):
            return float(value) * _SECONDS[unit]
    if found := _WAIT_IN_BODY.search(body):
        return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, found[1].lower()))
    return None


def pause_after(failures: int) -> float:
    return min(_LONGEST_PAUSE, _FIRST_PAUSE * 2.0**failures)


class RateLimit:
    def __init__(self) -> None:
        self._opens_at = 0.0
        self._refused_since: float | None = None
        self._pauses = 0

    async def wait(self) -> None:
        while (left := self._opens_at - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def refused(self, seconds: float | None, error: str) -> None:
        now = time.monotonic()
        if self._refused_since is None:
            self._refused_since = now
        # The other requests that were already under way belong to the same pause.
        if now >= self._opens_at:
            self._opens_at, self._pauses = now + pause_after(self._pauses), self._pauses + 1
        self._opens_at = max(self._opens_at, now + (seconds or 0))
        if self._opens_at - self._refused_since > _PATIENCE:
            self._opens_at, self._refused_since, self._pauses = 0.0, None, 0
            raise RunHaltedError(
                f"The server's rate limit lasts over {_PATIENCE / 60:g} minutes: {error} "
                "Resume the run later, perhaps with a lower --batch."
            )

    def answered(self) -> None:
        self._refused_since, self._pauses = None, 0
