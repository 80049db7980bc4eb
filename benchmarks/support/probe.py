"""Run `sag-tui` commands in one warm process: a JSON list of arguments in, the seconds and the peak megabytes out.

It is run by path, with another checkout first on the import path, so it uses nothing but the command.
"""

import json
import resource
import sys
import time
from contextlib import redirect_stdout

from sag_tui.cli import app

for line in sys.stdin:
    started = time.perf_counter()
    with redirect_stdout(sys.stderr):
        status = app(json.loads(line), standalone_mode=False)
    if status:
        sys.exit(status)
    print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, flush=True)
