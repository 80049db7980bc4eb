"""What is made for sharing has `~` in place of the home folder's path."""

import json
from pathlib import Path

import pytest

import sag_tui
from engine.core.adapter_metadata import recorded_settings
from engine.store.adapters import read_folder
from envs.paths import without_home
from sag_tui.reporting import FORMATS, PICTURES

from commands import objects, sag
from helpers import reference_model

WORLD = """
import os
from sag_tui import Advice, Observation, Task

class Shell:
    def tasks(self):
        return [Task(f"{os.getcwd()}/{n}", "list") for n in range(3)]

    def reset(self, task):
        self.task = task
        return Observation(f"list {task}", f"\\x1b[1m{os.getcwd()}$", (f"ls {task}", "wait"), 0.0, False, False)

    def step(self, action):
        if self.task.endswith("2"):
            open(self.task)
        return Observation("list", "Done.", (), float(action != "wait"), True, action != "wait")

    def advice(self):
        return Advice(f"ls {self.task}", "It lists.")
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Reached through a link, and with a name that JSON, LaTeX and Markdown each escape."""
    (real := tmp_path / "disk/zoë_secret").mkdir(parents=True)
    (home := tmp_path / "secret").symlink_to(real)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SAG_DB", str(home / "runs.db"))
    monkeypatch.chdir(home)
    Path("shell.py").write_text(WORLD)
    Path("other.py").write_text(WORLD)
    return home


@pytest.mark.slow
def test_no_export_or_report_holds_it(home):
    sag("eval --env shell.py --method expert")
    sag("eval --env shell.py --method random --seed 1")
    sag("eval --env other.py --method expert")
    played = next(sag_tui.steps(1))
    sag_tui.note(1, f"See {home}/log.", episode=played["episode"], step=0)
    lines = [f"export 1 --format {form}" for form in ("jsonl", "csv", "atif")]
    lines += [f"export 1 --format {form} --episode {n}" for form in ("html", "markdown") for n in range(3)]
    lines += [f"report 1 2 3 --baseline 1 --format {form}" for form in FORMATS if form not in PICTURES]
    assert [line for line in lines if "secret" in sag(line).stdout] == []
    first = objects(sag("export 1"))[0]
    assert (first["action"], first["note"]) == (f"ls ~/{played['task'][-1]}", "See ~/log.")
    assert sag_tui.report(1) == json.loads(sag("report 1 --json").stdout)
    assert "secret" in played["action"]


@pytest.mark.slow
def test_no_adapter_or_prompt_holds_it_and_the_adapter_still_finds_its_model(home, tiny):
    (model := home / "model").symlink_to(tiny())
    sag("eval --env shell.py --no-think --gate always --critic expert --sft-every 1 --model", model)
    sag("export 1 --adapter-dir adapter")
    assert not any(b"secret" in file.read_bytes() for file in Path("adapter").iterdir())
    assert recorded_settings(read_folder(Path("adapter")))["model"] == str(model)
    assert any(weight.any() for name, weight in reference_model(model, "adapter").named_parameters() if "_B" in name)
    assert "secret" not in sag("export 1 --format sft").stdout
    step = objects(sag("export 1 --prompts"))[0]
    assert ("~/" in step["prompt"], step["prompt_ids"]) == (True, None)
    assert [action["token_ids"] is None for action in step["actions"]] == [True, False]


@pytest.mark.parametrize(
    ("home", "text", "shared"),
    [
        ("/home/al", "in /home/al. Or '/home/al/x', -I/home/al/y", "in ~. Or '~/x', -I~/y"),
        ("/home/al/", "/home/alice /home/al-2 /home/al.old", "/home/alice /home/al-2 /home/al.old"),
        ("/root", "/root/x /srv/root/x", "~/x /srv/root/x"),
        ("/", "/etc and 1/2", "/etc and 1/2"),
    ],
)
def test_only_the_home_folder_is_shortened(monkeypatch, home, text, shared):
    monkeypatch.setenv("HOME", home)
    assert without_home(text) == shared
