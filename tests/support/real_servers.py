"""llama.cpp's server, llama-cpp-python's and Ollama, each started on a free port of loopback."""

import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

# `make servers` installs them here.
INSTALLED = Path(__file__).parents[2] / ".servers"
PROGRAMS = ("llama.cpp/bin/llama-server", "llama-cpp-python/bin/python", "ollama/bin/ollama")
LLAMA_SERVER, ECHO_PYTHON, OLLAMA = (INSTALLED / program for program in PROGRAMS)


@contextmanager
def running(command, log, variables=None):
    """`{port}` stands for the port. Gives the address, and the process."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(part).format(port=port) for part in command]
    variables = os.environ | {name: str(value).format(port=port) for name, value in (variables or {}).items()}
    base = f"http://127.0.0.1:{port}/v1"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, env=variables) as process:
        try:
            while not _answers(base):
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield base, process
        finally:
            process.terminate()


def llama_server(gguf, log, *more):
    return running([LLAMA_SERVER, "-m", gguf, "--port", "{port}", "-t", 1, "-c", 8192, "--no-webui", *more], log)


def echo_server(gguf, log):
    options = ["--model", gguf, "--host", "127.0.0.1", "--port", "{port}", "--n_ctx", 2048]
    threads = ["--n_threads", 1, "--n_threads_batch", 1]
    return running([ECHO_PYTHON, "-m", "llama_cpp.server", *options, *threads], log)


@contextmanager
def ollama(gguf, folder):
    """It serves the file as `small`."""
    own = {"HOME": folder, "OLLAMA_MODELS": folder / "models", "OLLAMA_NO_CLOUD": 1, "OLLAMA_HOST": "127.0.0.1:{port}"}
    with running([OLLAMA, "serve"], folder / "log", own) as (base, process):
        (folder / "Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_thread 1\n")
        variables = os.environ | {"HOME": str(folder), "OLLAMA_HOST": base.removesuffix("/v1")}
        subprocess.run([OLLAMA, "create", "small"], cwd=folder, env=variables, check=True, capture_output=True)
        yield base, process


def _answers(base):
    try:
        with urllib.request.urlopen(f"{base}/models", timeout=5):
            return True
    except (urllib.error.URLError, OSError):
        return False
