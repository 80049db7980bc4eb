"""With --json, standard output is JSON whoever else prints."""

import json
import math
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from commands import COMMAND, sag
from helpers import run_with

NOISY = """
import atexit, ctypes, os, subprocess, sys
from sag_tui import Observation, Task

def shout():
    print("python")
    print("original", file=sys.__stdout__)
    os.write(1, b"descriptor\\n")
    ctypes.CDLL(None).puts(b"buffered in C")
    subprocess.run(["echo", "child"], check=True)

shout()
atexit.register(print, "at exit")

class Noisy:
    def tasks(self):
        return [Task("0", "build")]

    def reset(self, task):
        shout()
        return Observation("build it", "A prompt.", ("make", "wait"), 0.0, False, False)

    def step(self, action):
        return Observation("build it", "Broken.", (), 0.0, True, False)
"""
NOISES = ("python", "original", "descriptor", "buffered in C", "child", "at exit")
EVAL = "eval --env noisy.py --method random"


@pytest.fixture(autouse=True)
def noisy_world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("noisy.py").write_text(NOISY)
    Path("grid.toml").write_text('env = "noisy.py"\nmethod = "random"\n[grid]\nseed = [1, 2]')


def shell(line):
    return subprocess.run(f"{COMMAND} {line}", shell=True, input="", capture_output=True, text=True)


@pytest.mark.slow
def test_all_that_a_world_prints_goes_to_standard_error():
    for line in (EVAL, "why 1", "play --env noisy.py", "sweep grid.toml"):
        ended = shell(f"{line} --json")
        assert ended.returncode == 0, ended.stderr
        assert json.loads(ended.stdout)
        assert all(noise in ended.stderr for noise in NOISES)


@pytest.mark.slow
def test_it_holds_with_a_stream_closed_or_full():
    assert json.loads(shell(f"{EVAL} --json 2>&- <&-").stdout)["episodes"] == 1
    closed = shell("runs --json >&-")
    assert (closed.returncode, closed.stderr) == (0, "")
    if Path("/dev/full").exists():
        full = shell("runs --json >/dev/full")
        assert (full.returncode, len(full.stderr.splitlines())) == (1, 1)


async def test_a_number_that_is_not_finite_is_null(store):
    (episode,), _ = await run_with(store, method="expert", max_steps=1)
    source, step = store.run(1), episode.steps[0]
    run = store.add_run(source.settings, source.provenance, [episode.task])
    endless = replace(step, outcome=replace(step.outcome, reward=-math.inf))
    store.add_step(store.add_episode(run.id, episode.task, step.observation, 0), endless, step.observation, "failure")
    assert json.loads(sag("export 2").stdout)["reward"] is None
