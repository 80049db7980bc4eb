"""Time this checkout against another, such as the last release. Both run the same commands, in turns.

memory    the most that is resident while 8 ALFWorld starter games are played at once
episodes  model time of the BabyAI starter's episodes, with thoughts, one at a time
host      the time of a generated token where arithmetic is negligible: 28 tiny layers, and no drafts
teach     the whole command on the expert's play, with loading and the held-out checks
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import safetensors.torch
from transformers import AutoTokenizer

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import at_least, median_ratio, show
from benchmarks.support.random_model import TINY, write_model
from envs.errors import BadInputError, RunError

_HERE = Path(__file__).parents[1]
_BATCHES = (1, 32)
_SHORT, _LONG = 8, 88
_LESSON = "--task-type goto --episodes 48 --held-out 12 --no-think --demos 0 --lora-dropout 0 --sft-pairs 8"


class Checkout:
    def __init__(self, probe: "subprocess.Popen[str]", scratch: Path, *, is_ours: bool) -> None:
        self._probe, self.scratch, self.is_ours, self._numbers = probe, scratch, is_ours, count()

    def run(self, line: str, *more: object) -> float:
        """The seconds that a command takes. It gets a new database, and `teach` a new folder."""
        assert self._probe.stdin and self._probe.stdout
        self._db = self.scratch / f"{next(self._numbers)}.db"
        output = ["--output", self._db.with_suffix("")] if line.startswith("teach") else []
        print(
            json.dumps(list(map(str, [*line.split(), *more, *output, "--db", self._db]))),
            file=self._probe.stdin,
            flush=True,
        )
        if not (figures := self._probe.stdout.readline()):
            raise RunError(f"`{line}` failed:\n{(self.scratch / 'log').read_text(encoding='utf-8')[-1000:]}")
        seconds, self.peak_megabytes = map(float, figures.split())
        return seconds

    def printed(self) -> Any:
        """The last command's JSON."""
        log = (self.scratch / "log").read_text(encoding="utf-8")
        return json.JSONDecoder().raw_decode(log, [*re.finditer("^{", log, re.MULTILINE)][-1].start())[0]

    def query(self, sql: str) -> list[Any]:
        """Rows of the last command's database."""
        with closing(sqlite3.connect(self._db)) as connection:
            return connection.execute(sql).fetchall()


@contextmanager
def checkout(tree: Path, scratch: Path) -> Iterator[Checkout]:
    scratch.mkdir()
    command = [sys.executable, "-P", str(_HERE / "benchmarks/support/probe.py")]
    with (
        (scratch / "log").open("w") as log,
        subprocess.Popen(
            command,
            cwd=tree,
            env=os.environ | {"PYTHONPATH": str(tree)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as probe,
    ):
        yield Checkout(probe, scratch, is_ours=tree == _HERE)


def memory(sides: list[Checkout], options: Namespace) -> None:
    """A process's peak never falls, so this comes first."""
    line = "eval --env alfworld --split starter --episodes 8 --batch 8 --max-steps 2 --gate never --sft-every 0"
    for side in sides:
        side.run(line, "--model", options.model, "--device", options.device, "--dtype", options.dtype, "--no-think")
    compare("memory at batch 8", [sides[0].peak_megabytes], [sides[1].peak_megabytes], "MB", at_least(1))


def episodes(sides: list[Checkout], options: Namespace) -> None:
    line = "eval --gate never --sft-every 0 --task-type goto --max-steps 12 --batch 1 --critic expert --adapter"
    # The other checkout may ship another starter.
    starter = _HERE / "engine/starters/babyai"
    seconds, results = [], []
    for side in sides:
        side.run(line, starter, "--episodes", options.episodes, "--device", options.device, "--dtype", options.dtype)
        seconds.append(side.query("SELECT sum(seconds) FROM episodes")[0][0])
        results.append(
            side.query(
                "SELECT thought, action, tokens FROM steps JOIN episodes USING (run, episode) ORDER BY episode, step"
            )
        )
    if results[0] != results[1] and options.dtype == "float32":
        raise RunError("The two checkouts differ in a thought, an action or `tokens`.")
    same = "the same" if results[0] == results[1] else "NOT the same"
    print(f"{len(results[0])} steps, with {same} thoughts, actions and tokens")
    compare("model time", seconds[:1], seconds[1:], "s", at_least(1))


def host(sides: list[Checkout], options: Namespace) -> None:
    model = endless_model(options.scratch / "deep")
    line = "eval --env benchmarks.support.corridor:Corridor --split 2 --max-steps 1 --gate never --sft-every 0"

    def milliseconds(side: Checkout, batch: int) -> float:
        flags = ["--model", model, "--device", options.device, "--episodes", batch, "--batch", batch, "--no-speculate"]
        flags += ["--always-think"] if side.is_ours else []
        short, long = (side.run(line, *flags, "--thought-tokens", tokens) for tokens in (_SHORT, _LONG))
        return (long - short) / (_LONG - _SHORT) * 1000

    for side in sides:
        milliseconds(side, 1)
    for batch in _BATCHES:
        theirs, ours = zip(
            *([milliseconds(side, batch) for side in sides] for _ in range(options.repeats)), strict=True
        )
        compare(f"a token for each of a batch of {batch}", list(theirs), list(ours), "ms", at_least(1))


def teach(sides: list[Checkout], options: Namespace) -> None:
    line = f"teach --json --model {options.model} --device {options.device} --dtype {options.dtype} {options.teach}"
    other, ours = sides
    seconds = {}
    for name, side, more in [("the other", other, ""), ("this", ours, ""), ("this in 8 bits", ours, "--quantize 8bit")]:
        seconds[name], taught = side.run(f"{line} {more}"), side.printed()
        show(f"{name}: {taught['training_tokens']} training tokens", seconds[name], "s")
        show(f"  agreement on {taught['after']['steps']} held-out steps", 100 * taught["after"]["agreement"], "%")
        show("  their loss", taught["after"]["loss"])
    show("the other over this", seconds["the other"] / seconds["this"], "x")
    show("the other over this in 8 bits", seconds["the other"] / seconds["this in 8 bits"], "x", at_least(1.7))


def endless_model(folder: Path) -> str:
    """A deep tiny model that never ends a line, so that every thought reaches its limit."""
    write_model(folder, TINY | {"num_hidden_layers": 28})
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    ends = [token for token in range(len(tokenizer)) if "\n" in tokenizer.decode([token])]
    weights["lm_head.weight"][[*ends, *tokenizer.added_tokens_decoder]] = 0
    safetensors.torch.save_file({name: one.clone() for name, one in weights.items()}, folder / "new", {"format": "pt"})
    (folder / "new").replace(folder / "model.safetensors")
    return str(folder)


def compare(label: str, theirs: list[float], ours: list[float], unit: str, target: Any) -> None:
    show(f"{label}: the other checkout", median(theirs), unit)
    show("  this one", median(ours), unit)
    show("  the other over this", median_ratio(theirs, ours), "x", target)


MEASURES = {"memory": memory, "host": host, "episodes": episodes, "teach": teach}


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("other", type=Path, help="the other checkout's folder")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES), help="which to take")
    parser.add_argument("--episodes", type=positive, default=8, help="to play")
    parser.add_argument("--repeats", type=positive, default=3, help="turns, for the host's time")
    parser.add_argument("--teach", default=_LESSON, help="teach's options")
    return parser


async def measure(options: Namespace) -> None:
    if not (options.other / "sag_tui").is_dir():
        raise BadInputError(f"{options.other} is no checkout of sag-tui. Make one with `git worktree add`.")
    with ExitStack() as stack:
        trees = {"other": options.other.resolve(), "ours": _HERE}
        sides = [stack.enter_context(checkout(tree, options.scratch / name)) for name, tree in trees.items()]
        for side in sides:
            # Neither side's first measure should pay for importing torch.
            side.run("eval --adapter starter --task-type goto --episodes 1 --max-steps 1 --critic expert --no-think")
        for name in (name for name in MEASURES if name in options.measures):
            MEASURES[name](sides, options)


if __name__ == "__main__":
    launch(measure, flags())
