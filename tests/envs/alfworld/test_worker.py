import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import psutil
import pytest

from envs.alfworld import game_process
from envs.alfworld.fork_server import ForkedWorker
from envs.errors import RunError

pytestmark = pytest.mark.slow

needs_proc = pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads a process's state from /proc")

PLAIN_ENGINE = """
import json, sys
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
from textworld import EnvInfos
from textworld.envs.pddl import PddlEnv

path, actions = json.load(sys.stdin)
engine = AlfredDemangler(PddlEnv(EnvInfos(won=True, admissible_commands=True)))
engine.load(path)
states = [engine.reset()] + [engine.step(action)[0] for action in actions]
print(json.dumps([[state.feedback.strip(), state.admissible_commands, state.won] for state in states]))
"""

PARENT = """
import sys, time
from pathlib import Path
from envs.alfworld.environment import Alfworld
from envs.protocol import EnvOptions

env = Alfworld(EnvOptions("train", data=Path(sys.argv[1])))
env.reset(sys.argv[2]), env.advice(), env.briefing()
assert not {"alfworld", "textworld", "fast_downward"} & set(sys.modules)
try:
    print(env._process._process.pid, flush=True)
    while True:
        time.sleep(0.01)
except KeyboardInterrupt:
    print(env.step("inventory").text)
"""


def worker_of(env):
    return env._process._process


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture(autouse=True)
def no_server_from_other_tests(monkeypatch):
    monkeypatch.setattr(ForkedWorker, "_server", None)


@pytest.fixture
def env(open_env, made_root):
    return open_env(made_root)


@pytest.fixture
def parent(made_root, make_game):
    """A program that has started a game, in a process group of its own like a terminal's foreground job."""
    command = [sys.executable, "-c", PARENT, made_root, make_game()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("games", "split", "task", "hash_seed"),
    [("games", "train", "simple", "1"), ("old_games", "valid_unseen", "look_at", "2")],
)
def test_the_worker_says_what_the_unpatched_engine_says(request, open_env, games, split, task, hash_seed):
    data = request.getfixturevalue(f"alfworld_{games}")
    env = open_env(data, split)
    task_id = next(listed.id for listed in env.tasks() if task in listed.type)
    env.reset(task_id)
    env.step(env.advice().action)
    # The second reset is served from the caches.
    seen, actions, random = [env.reset(task_id)], [], Random(0)
    while not seen[-1].done:
        detours = ["look", "inventory", "help", *random.choices(seen[-1].actions, k=3)]
        actions.append(env.advice().action if len(actions) % 2 or len(actions) > 16 else random.choice(detours))
        seen.append(env.step(actions[-1]))
        assert len(actions) < 70

    plain = subprocess.check_output(
        [sys.executable, "-c", PLAIN_ENGINE],
        input=json.dumps([str(data / "json_2.1.1" / task_id / "game.tw-pddl"), actions]),
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        text=True,
    )
    ours = [[observation.text, list(observation.actions), observation.success] for observation in seen]
    ours[0][0] = f"-= Welcome to TextWorld, ALFRED! =-\n\n{seen[0].text}\n\nYour task is to: {seen[0].goal}"
    assert ours == json.loads(plain)


@needs_proc
def test_one_worker_and_one_library_copy_serve_many_games_until_renewal(env, make_game, monkeypatch):
    monkeypatch.setattr(game_process, "GAMES_PER_PROCESS", 3)
    env.reset(make_game())
    worker = worker_of(env)
    for seed in (1, 2):
        env.reset(make_game(seed=seed))
    mappings = Path(f"/proc/{worker.pid}/maps").read_text().splitlines()
    assert len({line.split(maxsplit=5)[5] for line in mappings if "libdownward" in line}) == 1
    env.reset(make_game())
    assert worker.poll() is not None


def test_the_users_own_modules_and_folders_are_left_alone(env, make_game, tmp_path, monkeypatch, capfd):
    for folder in ("envs", "alfworld"):
        (tmp_path / folder).mkdir()
    for module in ("envs/__init__.py", "engine.py"):
        (tmp_path / module).write_text("raise SystemExit('imported the wrong module')")
    (tmp_path / "sitecustomize.py").write_text("import os; os.write(1, b'noise'); os.write(2, b'noise')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert env.reset(make_game()).actions
    assert capfd.readouterr() == ("", "")
    assert not Path(os.environ["ALFWORLD_DATA"]).exists()


def test_a_broken_install_is_reported_in_its_own_words(env, make_game, tmp_path, monkeypatch):
    (tmp_path / "fast_downward.py").write_text("raise ImportError('wrong architecture')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(RunError, match="status 1: ImportError: wrong architecture"):
        env.reset(make_game())


def test_a_dead_worker_is_reported_and_replaced(env, make_game):
    first = env.reset(make_game())
    worker_of(env).kill()
    with pytest.raises(RunError, match="died of signal 9"):
        env.step("look")
    assert env.reset(make_game()) == first


def test_workers_come_from_one_server_which_ends_with_the_last_of_them(open_env, made_root, make_game):
    first, second = open_env(made_root), open_env(made_root)
    assert first.reset(make_game()) == second.reset(make_game())
    (server,) = {psutil.Process(worker_of(env).pid).parent() for env in (first, second)}
    first.close()
    assert second.step("inventory").text == "You are not carrying anything."
    second.close()
    assert not server.is_running()


def test_a_dead_server_costs_no_game(env, make_game, monkeypatch):
    monkeypatch.setattr(game_process, "GAMES_PER_PROCESS", 1)
    first = env.reset(make_game())
    psutil.Process(worker_of(env).pid).parent().kill()
    assert env.step("inventory").text == "You are not carrying anything."
    assert env.reset(make_game()) == first


def test_a_hung_worker_is_reported_and_replaced(env, make_game, monkeypatch):
    first = env.reset(make_game())
    worker = worker_of(env)
    worker.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"no answer in 0\.1 s"):
        patch.setattr(game_process, "TIMEOUT_SECONDS", 0.1)
        env.step("x" * 200_000)
    assert worker.poll() is not None
    assert env.reset(make_game()) == first


def test_close_from_another_thread_ends_a_blocked_call(env, make_game):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(env.reset, make_game()).result()
        worker_of(env).send_signal(signal.SIGSTOP)
        call = thread.submit(env.step, "look")
        wait_until(env._process._pipes_in_use.locked)
        env.close()
        with pytest.raises(RunError, match="was closed"):
            call.result()
    assert worker_of(env).poll() is not None
    env.close()


def test_ctrl_c_does_not_reach_the_worker(parent):
    assert parent.stdout.readline(), parent.stderr.read()
    os.killpg(parent.pid, signal.SIGINT)
    assert parent.communicate(timeout=30) == ("You are not carrying anything.\n", "")


@needs_proc
def test_the_worker_ends_when_its_parent_is_killed(parent):
    worker_pid = int(parent.stdout.readline())
    assert not has_ended(worker_pid)
    parent.kill()
    wait_until(lambda: has_ended(worker_pid))
