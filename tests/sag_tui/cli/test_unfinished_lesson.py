"""A lesson under way goes on as it began, and no command costs it its work."""

from contextlib import closing
from pathlib import Path

import pytest

import sag_tui
from engine.teaching.progress import LessonFile
from engine.teaching.unfinished import only_teacher

from commands import objects, sag
from made_up import add_run, won

pytestmark = pytest.mark.slow

WORLD = """
import os
from sag_tui import Advice, Observation, Task
class World:
    def tasks(self): return [Task(str(number), "walk") for number in range(6)]
    def reset(self, task):
        self.steps, self.resets = 0, getattr(self, "resets", 0) + 1
        assert self.resets <= 2 or not os.path.exists("down")
        return self.see()
    def step(self, action):
        self.steps += action == "go"
        return self.see()
    def see(self): return Observation("walk", f"At {self.steps}.", ("go", "wait"), success=self.steps == 3)
    def advice(self): return Advice("go", "On.")
"""
LESSON = Path("a.unfinished.db")


@pytest.fixture
def line(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("world.py").write_text(WORLD)
    Path("said.txt").write_text("Walk.")
    return f"teach --json --env world.py --no-think --device cpu --held-out 0 --model {tiny()} --output"


def begin(line):
    """Stop after two tasks."""
    Path("down").touch()
    sag(line, status=1)
    Path("down").unlink()


def tasks_done():
    with closing(LessonFile(LESSON)) as file:
        return file.tasks_done()


def test_a_command_that_means_anything_else_is_refused_and_costs_nothing(line):
    sag(f"{line} start")
    sag(f"{line} other --seed 1")
    begin(begun := f"{line} a --instruction said.txt --adapter start")
    assert "--epochs is not as it was" in sag(begun, "--epochs", 2, status=2).stderr
    assert "a.unfinished.db" in sag("teach --output a", status=2).stderr
    for path, edited, told in [
        ("said.txt", b"Run.", "--instruction names"),
        ("world.py", WORLD.replace("== 3", "== 20").encode(), "The world is not"),
        ("start/adapter_model.safetensors", Path("other/adapter_model.safetensors").read_bytes(), "--adapter names"),
    ]:
        before = Path(path).read_bytes()
        Path(path).write_bytes(edited)
        assert told in sag(begun, status=2).stderr
        assert told in sag(begun, "--resume", status=2).stderr
        Path(path).write_bytes(before)
    with only_teacher(LESSON.absolute()):
        assert "Another process" in sag(begun, status=2).stderr
    assert tasks_done() == 2
    assert objects(sag(begun))[0]["episodes"] == 6


def test_a_lesson_that_was_given_no_options_counts_as_begun(line):
    begin(f"{line} a")
    with closing(LessonFile(LESSON)) as file:
        file.note("request", {})
    assert objects(sag("teach --json --resume --output a"))[0]["episodes"] == 6


def test_a_database_of_runs_is_not_taken_for_a_lesson(line):
    with closing(LessonFile(LESSON)) as store:
        add_run(store, [won()])
    assert "holds runs" in sag(f"{line} a", status=2).stderr
    assert len(sag_tui.runs(db=LESSON)) == 1


def test_a_lesson_that_cannot_be_finished_does_not_block_the_mended_one(line):
    assert "Raise --max-steps" in sag(f"{line} a --max-steps 1", status=2).stderr
    assert objects(sag(f"{line} a --max-steps 3"))[0]["episodes"] == 6


def test_a_resumed_round_draws_as_an_unbroken_one(line):
    drawing = "--role critic --on-policy 1 --critic expert:0.5 --gate random:0.5 --max-steps 4 --rationale-tokens 2"
    (whole,) = objects(sag(f"{line} whole {drawing}"))
    begin(f"{line} a {drawing}")
    assert tasks_done() == 2
    (resumed,) = objects(sag("teach --json --resume --output a"))
    assert (resumed["pairs"], resumed["training_tokens"]) == (whole["pairs"], whole["training_tokens"])
    assert resumed["losses"] == pytest.approx(whole["losses"], abs=1e-5)
