"""Run `sag-tui eval` and resume it until it ends, with SIGKILL at random moments. Prints what each kill followed.

Each life is a fork of this process, after a rehearsal that has imported all that a run needs.
"""

import gc
import itertools
import os
import random
import signal
import sys
import tempfile
import threading

from engine.core.events import Training
from sag_tui.cli import app
from sag_tui.cli.progress import ProgressDriver


def doom(life):
    draw, in_training = random.Random(life), life % 5 == 2
    seen, wanted = itertools.count(1), 2 if in_training else draw.randint(1, 30)

    async def notice(self, event):
        if (isinstance(event, Training) or not in_training) and next(seen) == wanted:
            print(type(event).__name__, file=sys.__stdout__, flush=True)
            threading.Timer(draw.uniform(0, 0.01), os.kill, [os.getpid(), signal.SIGKILL]).start()

    ProgressDriver.notice = notice


kills, options = int(sys.argv[1]), sys.argv[2:]
with tempfile.TemporaryDirectory() as folder:
    rehearsal = ["--db", f"{folder}/runs.db", "--episodes", "1", "--gate", "always", "--sft-every", "1"]
    app(["eval", *options, *rehearsal, "--critic", "expert", "--max-steps", "30"], standalone_mode=False)
gc.freeze()
for life in range(kills + 1):
    if (child := os.fork()) == 0:
        if life < kills:
            doom(life)
        os._exit(app(["eval", *(["--resume", "last"] if life else options)], standalone_mode=False) or 0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == (-signal.SIGKILL if life < kills else 0), f"life {life} ended with {status}"
