"""The `sag-tui` command."""

import gc
import logging
import os
import signal
import sys
from io import TextIOWrapper

from sag_tui.namespace import claim_names


def main() -> None:
    claim_names()
    # Imports make objects that last, so collecting after every 700 of them only slows the start.
    gc.set_threshold(50_000)
    # A job may be started with any of them closed. In this order, each gets its own descriptor back.
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Both warn of a missing kernel as bitsandbytes is imported, which peft does whether or not anything is quantised.
    for library in ("bitsandbytes", "kernels"):
        logging.getLogger(library).setLevel(logging.ERROR)
    from sag_tui.cli import app, output

    try:
        app(prog_name="sag-tui")
    except OSError as error:
        if error.errno not in output.NO_ROOM:
            raise
        output.discard_standard_output()
        output.say_error(output.no_room(error.filename or "the output", error))
        sys.exit(output.FAILED)
    finally:
        # Python still waits for a model's last pass. A second Ctrl-C should cut that short, with no traceback.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.SIG_DFL)


if __name__ == "__main__":
    main()
