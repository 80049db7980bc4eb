"""Tell a run that is being written from one whose process was killed before it could say so."""

import os
import socket
from typing import Any

import psutil


def this_process() -> dict[str, Any]:
    return {"host": socket.gethostname(), "pid": os.getpid()}


def has_died(process: dict[str, Any] | None) -> bool:
    """Of a process on another machine nothing is known, so it counts as alive."""
    return process is not None and process["host"] == socket.gethostname() and not psutil.pid_exists(process["pid"])
