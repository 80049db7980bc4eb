"""Time the inspector: keys while a model works, pausing, and replay on a database of 100,000 steps.

The installed command runs in a real pseudo-terminal, and each time lasts until the answer is on its screen.
"""

import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pexpect
import pyte

from benchmarks.support.large_run import STEPS_AN_EPISODE, database_flags, large_database

COMMAND = str(Path(sys.executable).with_name("sag-tui"))
COLUMNS, ROWS = 160, 48
RIGHT, LEFT = "\x1b[C", "\x1b[D"


class Terminal:
    def __init__(self, *arguments: str) -> None:
        self._child: pexpect.spawn[bytes] = pexpect.spawn(COMMAND, list(arguments), dimensions=(ROWS, COLUMNS))
        self._child.delaybeforesend = None
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)

    def text(self) -> str:
        return "\n".join("".join(self._screen.buffer[y][x].data for x in range(COLUMNS)) for y in range(ROWS))

    def time(self, keys: str, wanted: str | Callable[[str], bool], started: float | None = None) -> float:
        """Seconds from sending the keys to the arrival of the output that shows what is wanted."""
        shows = (lambda text: wanted in text) if isinstance(wanted, str) else wanted
        started = started or time.perf_counter()
        self._child.send(keys)
        answered = started if shows(self.text()) else None
        while answered is None:
            for arrived, output in self._listen(0.3):
                self._stream.feed(output)
                if answered is None and shows(self.text()):
                    answered = arrived
            if time.perf_counter() - started > 300:
                raise TimeoutError(self.text())
        return answered - started

    def rest(self, seconds: float) -> None:
        for _, output in self._listen(seconds):
            self._stream.feed(output)

    def _listen(self, seconds: float) -> list[tuple[float, bytes]]:
        """Output is only stamped as it comes: emulating the screen meanwhile would hold up the app that is timed."""
        end, heard = time.perf_counter() + seconds, []
        with suppress(pexpect.TIMEOUT):
            while (left := end - time.perf_counter()) > 0:
                output = self._child.read_nonblocking(1 << 20, timeout=left)
                heard.append((time.perf_counter(), output))
        return heard

    def close(self) -> None:
        self._child.send("q")
        self._child.expect(pexpect.EOF)


def report(name: str, seconds: list[float]) -> None:
    median, worst = statistics.median(seconds) * 1e3, max(seconds) * 1e3
    print(f"{name:42} median {median:6.0f} ms, worst {worst:6.0f} ms of {len(seconds)}")


def time_replay(db: Path) -> None:
    opening = []
    for _ in range(5):
        started = time.perf_counter()
        with closing(Terminal("replay", "last", "--db", str(db))) as terminal:
            opening.append(terminal.time("", "✗ step cap", started))
    report("replay opens a run, from the shell", opening)
    with closing(Terminal("replay", "last", "--db", str(db))) as terminal:
        terminal.time("", "✗ step cap")
        report("replay opens an episode", [terminal.time("\r", "Step 0 ·")])
        terminal.rest(1)
        moves = []
        for number in range(1, STEPS_AN_EPISODE):
            terminal.rest(0.1)
            moves.append(terminal.time(RIGHT, f"Step {number} ·"))
        report("replay moves a step", moves)
        report("replay moves tau over the whole run", [terminal.time("]", "call rate")])


def time_live(db: Path, model: str) -> None:
    # The episode has to outlast all the trials.
    flags = ("--task", "test/unlock/1", "--gate", "always", "--max-steps", "200")
    with closing(Terminal("watch", "--model", model, *flags, "--db", str(db))) as terminal:
        terminal.time("", "The gate is open")
        terminal.time("r", "Step 1 ·")
        keys = []
        for _ in range(20):
            for key, shown in [(LEFT, "Looking back"), ("\x1b[F", "Running until")]:
                terminal.rest(0.3)
                keys.append(terminal.time(key, shown))
        report("a key answers while the model works", keys)
        dialogs = []
        for _ in range(5):
            for key, shown in [("?", "esc closes"), ("g", "By the rule")]:
                dialogs.append(terminal.time(key, shown))
                terminal.time("\x1b", "q Quit")
                terminal.rest(0.7)
        report("a dialog opens while the model works", dialogs)
        pauses: list[float] = []
        while len(pauses) < 10:
            terminal.time("", "▌")
            pauses.append(terminal.time("r", lambda text: "Paused" in text or "space " in text.splitlines()[-2]))
            terminal.time("r", "Running until")
            terminal.rest(0.7)
        report("pause takes effect, during generation", pauses)


def main() -> None:
    parser = database_flags(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--replay-only", action="store_true")
    options = parser.parse_args()
    with large_database(options.db) as large, TemporaryDirectory() as folder:
        print(f"A terminal of {COLUMNS}x{ROWS}")
        time_replay(large)
        if not options.replay_only:
            time_live(Path(folder, "live.db"), options.model)


if __name__ == "__main__":
    main()
