"""The installed command in a real pseudo-terminal."""

import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pexpect
import psutil
import pytest

pytestmark = pytest.mark.slow

COMMAND = str(Path(sys.executable).with_name("sag-tui"))


@pytest.fixture(autouse=True)
def capable_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")


@contextmanager
def terminal(*arguments):
    child = pexpect.spawn(COMMAND, list(map(str, arguments)), dimensions=(30, 100), encoding="utf-8", timeout=120)
    try:
        yield child
    finally:
        child.close(force=True)


def finish(child):
    child.expect(pexpect.EOF)
    child.wait()
    assert "Traceback" not in child.before
    return child.exitstatus


@pytest.mark.parametrize(
    ("leave", "status"),
    [(lambda child: child.send("q"), 0), (lambda child: child.kill(signal.SIGTERM), 130)],
    ids=["q", "TERM"],
)
def test_quitting_mid_run_keeps_the_steps_and_leaves_no_process(store, tiny, alfworld_games, leave, status):
    flags = ["--env", "alfworld", "--split", "train", "--data", alfworld_games, "--gate", "never", "--demos", 0]
    with terminal("watch", "--model", tiny(), *flags) as child:
        child.expect("Next: ")
        workers = psutil.Process(child.pid).children(recursive=True)
        child.send("r")
        child.expect("1 ▸ ")
        leave(child)
        assert finish(child) == status
    (episode,) = store.episodes(1)
    assert (episode.steps >= 2, episode.ending, store.run(1).status) == (True, "interrupted", "interrupted")
    assert workers
    assert not any(worker.is_running() for worker in workers)


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "drawing"])
@pytest.mark.parametrize("parent", ["exec", "trap '' HUP;"], ids=["with SIGHUP", "without"])
def test_it_ends_with_its_terminal_and_keeps_the_steps(store, parent, busy):
    line = f"{parent} {COMMAND} watch --method random --task test/putnext/1 --max-steps 5000; true"
    with pexpect.spawn("sh", ["-c", line], dimensions=(30, 100), encoding="utf-8", timeout=120) as child:
        child.expect("Next: ")
        processes = [shell := psutil.Process(child.pid), *shell.children()]
        child.send("r" if busy else " ")
        child.expect("Step [1-9]|End · ", timeout=20)
        child.ptyproc.fileobj.close()
        _, left = psutil.wait_procs(processes, timeout=60)
        for process in left:
            process.kill()
        child.ptyproc.terminated = child.ptyproc.closed = True
    assert left == []
    assert store.episodes(1)[0].steps > 0
    assert store.query("SELECT status FROM runs") == [{"status": "interrupted"}]


def test_replay_never_loads_torch():
    with terminal("replay", "--demo") as child:
        for shown in ("Demo", "Episodes"):
            child.expect(shown)
            child.send("\r")
        child.expect("entropy")
        libraries = [mapped.path for mapped in psutil.Process(child.pid).memory_maps()] if psutil.LINUX else []
        child.send("q")
        assert finish(child) == 0
    if not libraries:
        pytest.skip("only Linux lists a process's libraries")
    assert not any("libtorch" in path for path in libraries)


def test_watch_refuses_an_unknown_model_before_the_screen_opens():
    with terminal("watch", "--model", "./no/such/folder") as child:
        assert finish(child) == 2
        assert "no such folder" in child.before


@pytest.mark.parametrize(("term", "command"), [("dumb", ["replay", "--demo"]), ("unknown", [])])
def test_a_terminal_that_cannot_draw_is_refused(monkeypatch, term, command):
    monkeypatch.setenv("TERM", term)
    with terminal(*command) as child:
        assert finish(child) == 2
        assert f"TERM is {term}" in child.before
        assert "\x1b" not in child.before


def test_playing_by_hand():
    with terminal("play", "--task", "test/goto/3") as child:
        for typed, answer in [("fly", "turn left"), ("?", ": "), ("1", "You see")]:
            child.expect("> ")
            child.sendline(typed)
            child.expect(answer)
        child.sendeof()
        assert finish(child) == 0
