"""Join a Ray cluster that is already running."""

import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from urllib.parse import urlsplit

from envs.errors import BadInputError

_FIX = "Give the address that `ray start --head` printed, as HOST:PORT, or auto on one of the cluster's nodes."


@contextmanager
def joined(address: str, worker_setup: str) -> Iterator[None]:
    """`worker_setup` is the dotted name of a function that each worker calls before it imports anything of ours."""
    if find_spec("ray") is None:
        raise BadInputError('--ray needs Ray. Run `pip install ".[ray]"` in the checkout, on every node.')
    if address != "auto":
        _check_listening(address)
    import ray

    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(
            address,
            runtime_env={"worker_process_setup_hook": worker_setup},
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise BadInputError(f"Cannot join the Ray cluster at {address}: {str(error).rstrip('.')}. {_FIX}") from None
    # Ray installs a handler of its own, which would exit without a word.
    signal.signal(signal.SIGTERM, on_terminate)
    try:
        yield
    finally:
        ray.shutdown()


def _check_listening(address: str) -> None:
    """Ray tries a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host, port = None, None
    if not host or not port:
        raise BadInputError(f"--ray {address} is not an address. {_FIX}")
    try:
        socket.create_connection((host, port), timeout=5).close()
    except (OSError, UnicodeError) as error:
        raise BadInputError(f"No Ray cluster answers at {address}: {error}. {_FIX}") from None
