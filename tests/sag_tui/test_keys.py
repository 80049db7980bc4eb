"""The user's key goes to the servers that they name, and into no file."""

import pytest

from engine.models.hosted import keys

from commands import objects, sag
from fake_server import answer, serving

KEY = "sk-test-0123456789"
PLAY = "eval --method react --model api:m --task test/unlock/1 --max-steps 2 --demos 0"
SHELL = """
import os
from sag_tui import Observation, Task

class Shell:
    def tasks(self): return [Task("1", "env")]
    def reset(self, task): return self.step("env")
    def step(self, action): return Observation("Look.", "OPENAI_API_KEY=" + os.environ["OPENAI_API_KEY"], ("env",))
"""


@pytest.fixture
def received(monkeypatch):
    """The server of runs that someone else made, and the reader's own key."""
    with serving() as server:
        server.respond = lambda request: answer("Action: turn left")
        for _ in range(3):
            sag(f"{PLAY} --api-base {server.base}")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        server.keys.clear()
        yield server


@pytest.mark.slow
def test_a_stored_server_gets_the_key_only_once_it_is_named(received, monkeypatch):
    sag("why 1 --rollouts 1")
    assert set(received.keys) == {"Bearer none"}
    sag(f"why 2 --rollouts 1 --api-base {received.base}")
    assert received.keys[-1] == f"Bearer {KEY}"
    monkeypatch.setattr(keys, "_named", set())
    received.keys.clear()
    sag("why 3 --rollouts 1")
    assert set(received.keys) == {f"Bearer {KEY}"}


@pytest.mark.slow
def test_a_server_that_wants_the_key_says_how_to_name_it(received):
    received.respond = lambda request: (401, {"error": "Who are you?"})
    assert f"--api-base {received.base}" in " ".join(sag("why 1 --rollouts 1", status=1).stderr.split())


@pytest.mark.parametrize(
    "flags",
    [
        f"--api-base http://127.0.0.1:9/{KEY}/v1",
        f"--api-base {KEY}",
        "--api-base http://127.0.0.1:9/v1 --name sk-proj-abcdefghijklmnopqrstuvwxyz",
        f"--api-base http://127.0.0.1:9/v1#key={KEY}",
    ],
)
def test_a_key_that_is_typed_in_an_option_is_refused_unshown(flags, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    said = sag(f"{PLAY} {flags}", status=2).output
    assert ("OPENAI_API_KEY" in said, "sk-" in said, list(tmp_path.glob("*.db"))) == (True, False, [])


def test_a_key_that_a_world_prints_is_not_stored(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (world := tmp_path / "shell.py").write_text(SHELL)
    sag(f"eval --env {world} --method random --max-steps 1")
    assert objects(sag("export last"))[0]["observation"] == "OPENAI_API_KEY=[key]"
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob("runs.db*"))
