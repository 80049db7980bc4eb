"""Actions as people and other programs hand them to `play`."""

import subprocess

import pytest

from envs.errors import BadInputError
from envs.protocol import Observation
from envs.registry import BENCHMARKS, find_benchmark
from sag_tui.typed_actions import as_offered

from commands import COMMAND, objects, sag

SHOP = "play --env webshop --task starter/14 --split starter --json"
PURCHASE = "Search[body lotion that is firming, in the cedar scent]\rCLICK[S8656PM]\rClick[Cedar]\rClick[Buy  Now]\r"


@pytest.fixture(params=["file", "pipe"])
def play(request, tmp_path):
    def playing(content, status=0):
        (tmp_path / "actions.txt").write_bytes(content)
        if request.param == "pipe":
            return sag(SHOP, typed=content, status=status)
        return sag(f"{SHOP} --actions", tmp_path / "actions.txt", status=status)

    return playing


def test_capitals_play_as_lower_case_does(play):
    assert objects(play(PURCHASE.encode("utf-8-sig")))[-1]["success"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(PURCHASE.encode("utf-16"), "not UTF-8", id="utf-16"),
        pytest.param(PURCHASE.encode("utf-16-le"), "not UTF-8", id="utf-16 with no mark"),
        pytest.param("search[café]".encode("cp1252"), "not UTF-8", id="cp1252"),
        pytest.param(b"x" * 1_000_001, "more than 1,000,000 characters", id="one long line"),
        pytest.param((b" " * 999 + b"\n") * 1001, "more than 1,000,000 characters", id="many lines"),
    ],
)
def test_a_file_and_a_pipe_are_refused_alike(play, content, message):
    assert message in play(content, status=2).stderr


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf \r\n\r\n"])
def test_with_no_actions_it_shows_the_start_and_says_so(play, content):
    result = play(content)
    assert [state["action"] for state in objects(result)] == [None]
    assert "No action was played" in result.stderr


@pytest.mark.slow
def test_a_closed_input_is_an_empty_one():
    ended = subprocess.run(["sh", "-c", f'"$0" {SHOP} <&-', COMMAND], capture_output=True, text=True, check=True)
    assert "No action was played" in ended.stderr


def test_actions_past_the_end_are_not_dropped_in_silence(tmp_path):
    (file := tmp_path / "actions.txt").write_text(PURCHASE + "\r\r")
    assert sag(f"{SHOP} --actions", file).stderr == ""
    file.write_text(PURCHASE + "click[back to search]")
    assert "ended at line 4" in sag(f"{SHOP} --actions", file).stderr


def test_what_was_typed_becomes_what_was_offered():
    seen = Observation("", "", ("click[men's]", "Go", "go"), blank=("say[", "]"))
    own = find_benchmark("mine.py")
    assert as_offered("\x1b[32mClick[Men\u2019s]\x1b[0m", seen, BENCHMARKS["webshop"]) == "click[men's]"
    assert [as_offered(typed, seen, own) for typed in ("go", "Say[Hi Bob]")] == ["go", "say[Hi Bob]"]
    with pytest.raises(BadInputError, match="Unknown action"):
        as_offered("shout[Hi]", seen, own)
