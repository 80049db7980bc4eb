"""Start workers by forking one process that has imported the engine, since each would take seconds to import it."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock

import psutil

WORKER = Path(__file__).with_name("worker.py")
_TIMEOUT_SECONDS = 120.0


class _ForkServer:
    """It runs for as long as any of its workers has not been waited for."""

    def __init__(self) -> None:
        self.workers = 0
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_TIMEOUT_SECONDS)
        with theirs:
            self.process = subprocess.Popen(
                # -P keeps this folder's modules off the import path.
                [sys.executable, "-P", str(WORKER)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Out of reach of the terminal's Ctrl-C.
                start_new_session=True,
                # Importing alfworld creates its data folder, so it is told of one that exists.
                env={**os.environ, "ALFWORLD_DATA": tempfile.gettempdir(), "PYTHONHASHSEED": "0"},
            )

    def ask(self, request: int | None, descriptors: Sequence[int] = ()) -> int:
        """None forks a worker and gives its id. An id waits for that worker and gives its exit status."""
        socket.send_fds(self._control, [json.dumps(request).encode()], descriptors)
        if not (answer := self._control.recv(64)):
            raise ConnectionError("the process that starts workers has ended")
        return int(answer)

    def stop_if_idle(self) -> None:
        if not self.workers:
            self._control.close()
            self.process.kill()
            self.process.wait()


class ForkedWorker:
    """A worker process, with the methods of a `Popen`. Its id stays its own until `wait` is called."""

    _server: _ForkServer | None = None
    _asking = Lock()

    def __init__(self, requests: int, replies: int, output: int) -> None:
        self._status: int | None = None
        with self._asking:
            if ForkedWorker._server is None or ForkedWorker._server.process.poll() is not None:
                ForkedWorker._server = _ForkServer()
            self._own_server = ForkedWorker._server
            try:
                self.pid = self._own_server.ask(None, [requests, replies, output])
                self._own_server.workers += 1
            finally:
                self._own_server.stop_if_idle()

    def poll(self) -> int | None:
        with suppress(psutil.NoSuchProcess):
            if self._status is None and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE:
                return None
        return self.wait()

    def wait(self) -> int:
        """The exit status of a worker that has ended or was killed."""
        with self._asking:
            if self._status is None:
                self._status = -signal.SIGKILL
                with suppress(OSError):  # Without the server, the status is lost.
                    self._status = self._own_server.ask(self.pid)
                self._own_server.workers -= 1
                self._own_server.stop_if_idle()
        return self._status

    def send_signal(self, number: int) -> None:
        if self._status is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
