import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from importlib.util import find_spec

import pytest

from engine.store import Store

from commands import sag
from ray_node import LOOPBACK_ONLY, RayNode
from sweeping import LEARNING, TAUGHT_THEN_TESTED, first_scores, results, sweep_file

pytestmark = pytest.mark.skipif(not (find_spec("ray") or os.environ.get("CI")), reason="needs the ray extra")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A head that plays nothing, and a way to add nodes. Each has a folder of its own."""
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as ray_folder:
        head = RayNode(tmp_path_factory.mktemp("head"), ray_folder, cpus=0)
        yield head, lambda **size: RayNode(tmp_path_factory.mktemp("node"), ray_folder, head=head.address, **size)
        head.kill()


@pytest.fixture
def add_node(cluster):
    with ExitStack() as nodes:

        def add(**size):
            node = cluster[1](**size)
            nodes.callback(node.kill)
            return node

        yield add


@pytest.fixture
def start_sweep(cluster, tmp_path):
    """As a real process, in a folder with an `engine.py` of its own, and with a database that no node can name."""
    (tmp_path / "engine.py").write_text("raise SystemError('the research repo was imported')")
    with ExitStack() as drivers:

        def start(file, *flags):
            command = [sys.executable, "-m", "sag_tui", "sweep", file, "--db", "ray.db", "--ray", cluster[0].address]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            driver = subprocess.Popen(
                [*command, *flags], cwd=tmp_path, env=os.environ | LOOPBACK_ONLY, text=True, **pipes
            )
            drivers.enter_context(driver)
            drivers.callback(driver.kill)
            return driver

        yield start


def wait_for(driver, words):
    said = ""
    while words not in said:
        line = driver.stderr.readline()
        assert line, said
        said += line


def finish(driver, status=0):
    printed, said = driver.communicate(timeout=600)
    assert driver.returncode == status, said
    return printed, said


@pytest.mark.slow
def test_two_nodes_give_the_local_results_though_the_driver_is_stopped_and_a_run_fails(tmp_path, add_node, start_sweep):
    text = 'method = "random"\nepisodes = 4\n[grid]\nseed = [0, 1]\n[[arm]]\nname = "fine"\n'
    file = sweep_file(tmp_path, text)
    sag("sweep", file)
    nodes = [add_node(), add_node()]

    driver = start_sweep(file)
    wait_for(driver, " 1/4")
    listening = [
        connection.laddr.ip.removeprefix("::ffff:")
        for process in nodes[0].processes()
        for connection in process.net_connections("tcp")
        if connection.status == "LISTEN"
    ]
    driver.terminate()
    assert "repeat the command" in finish(driver, status=130)[1]
    assert set(listening) == {"127.0.0.1"}
    assert {status for status, _ in results(tmp_path / "ray.db").values()} == {"interrupted"}

    file.write_text(text + '[[arm]]\nname = "broken"\nseed = 0\ntask = "no/such/task"')
    printed, said = finish(start_sweep(file, "--json"), status=1)
    assert "Resuming on" in said
    assert [failed["name"] for failed in json.loads(printed)["failed"]] == ["s/broken"]
    assert results(tmp_path / "ray.db") == results(tmp_path / "runs.db")


@pytest.mark.slow
def test_a_run_that_kills_every_worker_is_given_up(tmp_path, add_node, start_sweep):
    (tmp_path / "fatal.py").write_text("import os\nclass Fatal:\n    tasks = reset = step = lambda *_: os._exit(1)")
    add_node()
    _, said = finish(start_sweep(sweep_file(tmp_path, 'method = "random"\nenv = "fatal.py"')), status=1)
    assert said.count("Its worker was lost") == 2
    assert "3 workers in a row were lost" in said


@pytest.mark.slow
def test_a_run_that_trains_goes_on_elsewhere_when_its_node_is_killed(tmp_path, tiny, store, add_node, start_sweep):
    import safetensors.torch
    import torch

    # The nodes' GPUs exist only in Ray's books, so `auto` still comes to the CPU.
    learning = LEARNING.replace('device = "cpu"', 'dtype = "float32"').replace("episodes = 2", "episodes = 5")
    file = sweep_file(tmp_path, f'model = "{tiny()}"{learning}{TAUGHT_THEN_TESTED}')
    sag("sweep", file)

    doomed = add_node(gpus=1)
    add_node()
    driver = start_sweep(file, "--gpus-per-run", "0.5")
    wait_for(driver, "s/taught: 2/5")
    doomed.kill()
    wait_for(driver, "s/taught: Its worker was lost")
    with closing(Store(tmp_path / "ray.db")) as distant:
        assert distant.run("s/taught").status == "interrupted"
        assert 0 < len(distant.updates(1)) < len(store.updates(1))
        add_node(gpus=1)
        finish(driver)
        assert results(distant.path) == results(store.path)
        here, there = (safetensors.torch.load(side.last_adapter(1).weights) for side in (store, distant))
        torch.testing.assert_close(there, here, atol=1e-4, rtol=0)
        assert first_scores(distant, "s/tested") == pytest.approx(first_scores(store, "s/tested"), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "flags", "told"),
    [
        ('method = "random"', "--ray 127.0.0.1:{port}", "No Ray cluster answers"),
        ('method = "random"', "--ray local", "is not an address"),
        ('method = "random"', "--gpus-per-run 0.5", "Add --ray"),
        ('method = "random"', "--ray 127.0.0.1:{port} --gpus-per-run 1.5", "or a whole number"),
        ('method = "sag"', "--ray 127.0.0.1:{port}", "names no model"),
    ],
)
def test_bad_input_is_refused_before_ray_is_called(tmp_path, options, flags, told):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        line = f"sweep {flags.format(port=unanswered.getsockname()[1])}"
        assert told in sag(line, sweep_file(tmp_path, options), status=2).stderr
