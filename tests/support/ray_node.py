"""One node of a Ray cluster that stays on loopback. Run as a script, it prints the cluster's address and waits."""

import os
import secrets
import subprocess
import sys
from contextlib import suppress

import psutil

LOOPBACK_ONLY = {
    # Otherwise Ray finds its address by routing to a public DNS server, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # A node that counts any TPU asks the cloud's metadata server about it.
    "RAY_OVERRIDE_RESOURCES": '{"TPU": 0}',
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",
    # At their usual low priority, workers starve on a busy machine.
    "RAY_worker_niceness": "0",
}


class RayNode:
    def __init__(self, folder, ray_folder, *, cpus=1, gpus=0, head=None):
        command = [sys.executable, __file__, ray_folder, str(cpus), str(gpus), head or ""]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = psutil.Popen(command, cwd=folder, env=os.environ | LOOPBACK_ONLY, text=True, **pipes)
        self.address = self._process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")

    def processes(self):
        return [self._process, *self._process.children(recursive=True)] if self._process.poll() is None else []

    def kill(self):
        """All at once, as when a machine is taken away."""
        processes = self.processes()
        for end in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    end(process)
        self._process.wait()


def serve(ray_folder, cpus, gpus, head):
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class QuietNode(Node):
        def start_api_server(self, **_):
            """Even with no dashboard and no usage statistics, that process probes for cloud metadata servers."""

    assert hasattr(Node, "start_api_server")
    options = {"temp_dir": ray_folder, "no_monitor": True} if not head else {"gcs_address": head}
    parameters = RayParams(
        node_ip_address="127.0.0.1",
        num_cpus=int(cpus),
        num_gpus=int(gpus),
        object_store_memory=100 * 2**20,
        include_dashboard=False,
        include_log_monitor=False,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        dashboard_agent_listen_port=0,
        **options,
    )
    print(QuietNode(parameters, head=not head).gcs_address, flush=True)
    # The pipe closes however the test ends, and Ray's exit handler then stops the node.
    sys.stdin.read()


if __name__ == "__main__":
    serve(*sys.argv[1:])
