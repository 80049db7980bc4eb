"""The parent's end of a worker process. The engine is not thread-safe, swaps `sys.stdout`, and can hang."""

import json
import os
import signal
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Timer
from typing import Any

from envs.alfworld.catalogue import damaged_game
from envs.alfworld.fork_server import ForkedWorker
from envs.errors import RunError

TIMEOUT_SECONDS = 120.0
# The engine grows by about 1 MB with each game, which would come to gigabytes over the training split.
GAMES_PER_PROCESS = 200


@dataclass(frozen=True)
class Feedback:
    text: str
    actions: tuple[str, ...]
    won: bool

    @classmethod
    def of_reply(cls, reply: dict[str, Any]) -> "Feedback":
        return cls(reply["text"], tuple(reply["actions"]), reply["won"])


class GameProcess:
    """Plays one game after another until anything goes wrong, and is then closed for good."""

    def __init__(self) -> None:
        self._games = 0
        self._pipes_in_use = Lock()
        self._killed_because: str | None = None
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        try:
            self._process = ForkedWorker(their_requests, their_replies, self._output.fileno())
        except OSError as error:
            self._close_streams()
            raise RunError(f"The ALFWorld worker could not start: {error}") from error
        finally:
            os.close(their_requests)
            os.close(their_replies)

    @property
    def takes_another_game(self) -> bool:
        return self._killed_because is None and self._process.poll() is None and self._games < GAMES_PER_PROCESS

    def load(self, game: Path) -> Feedback:
        self._games += 1
        reply = self._ask({"load": str(game.absolute())})
        if "error" in reply:
            self.close()
            raise damaged_game(game, reply["error"])
        return Feedback.of_reply(reply)

    def step(self, action: str) -> Feedback:
        reply = self._ask({"step": action})
        if "error" in reply:
            self.close()
            raise RunError(f"The ALFWorld engine failed on {action!r}: {reply['error']}")
        return Feedback.of_reply(reply)

    def close(self) -> None:
        # Killing first wakes a call that is blocked on the pipes in another thread.
        self._kill("was closed")
        with self._pipes_in_use:
            self._process.wait()
            self._close_streams()

    def _close_streams(self) -> None:
        for stream in (self._requests, self._replies, self._output):
            with suppress(BrokenPipeError):
                stream.close()

    def _ask(self, request: dict[str, str]) -> dict[str, Any]:
        deadline = Timer(TIMEOUT_SECONDS, self._kill, [f"gave no answer in {TIMEOUT_SECONDS:g} s and was stopped"])
        deadline.daemon = True
        try:
            deadline.start()
            with self._pipes_in_use:
                return self._exchange(request)
        except BaseException:
            # After an interrupt the reply is still on its way, and would be taken for the next one.
            self.close()
            raise
        finally:
            deadline.cancel()

    def _exchange(self, request: dict[str, str]) -> dict[str, Any]:
        line = b""
        if self._killed_because is None:
            with suppress(BrokenPipeError):
                self._requests.write(json.dumps(request).encode() + b"\n")
                self._requests.flush()
                line = self._replies.readline()
        if not line.endswith(b"\n"):
            raise RunError(f"The ALFWorld worker {self._killed_because or self._cause_of_death()}.")
        reply: dict[str, Any] = json.loads(line)
        return reply

    def _kill(self, because: str) -> None:
        self._killed_because = self._killed_because or because
        self._process.kill()

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        if status < 0:
            return f"died of signal {-status} ({signal.strsignal(-status)})"
        self._output.seek(0)
        last_words = self._output.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"exited with status {status}", *last_words])
