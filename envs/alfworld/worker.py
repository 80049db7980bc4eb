"""The program that runs games. It imports the engine once, and forks a worker for each environment.

A worker reads a JSON line on stdin, and answers with one on a descriptor of its own.
The program is run by path and imports nothing of this project, so no `envs` of the user's can stand in for ours.
"""

import json
import os
import socket
import traceback
from contextlib import suppress
from copy import deepcopy
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any


def fork_workers() -> int:
    """Answer the parent's requests, which come over a socket on stdin. Returns in each worker, with its descriptor."""
    with suppress(Exception):  # A worker will meet the same error, and has somewhere to say so.
        import_module("alfworld.agents.environment.alfred_tw_env")
        import_module("textworld.envs.pddl")
    control = socket.socket(fileno=0)
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 64, 3)
        if not request:
            os._exit(0)
        if worker := json.loads(request):
            answer = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        elif not (answer := os.fork()):
            control.detach()
            requests, replies, output = descriptors
            for source, target in [(requests, 0), (output, 1), (output, 2)]:
                os.dup2(source, target)
            return replies
        for descriptor in descriptors:
            os.close(descriptor)
        control.send(str(answer).encode())


def serve(reply_descriptor: int) -> None:
    requests: SimpleQueue[bytes] = SimpleQueue()
    Thread(target=read_until_parent_is_gone, args=(requests,), daemon=True).start()
    memoise_engine()
    # One engine for all games, because each new one maps another copy of the planner's library.
    engine = open_engine()
    with os.fdopen(reply_descriptor, "w", buffering=1) as replies:
        while True:
            print(json.dumps(answer(engine, json.loads(requests.get()))), file=replies)


def read_until_parent_is_gone(requests: SimpleQueue[bytes]) -> None:
    """Stdin ends however the parent dies. A thread notices that even while a game hangs."""
    # Not sys.stdin, whose lock would abort the interpreter if the main thread exited with an error.
    for line in os.fdopen(0, "rb", closefd=False):
        requests.put(line)
    os._exit(0)


def open_engine() -> Any:
    from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
    from textworld import EnvInfos
    from textworld.envs.pddl import PddlEnv

    return AlfredDemangler(PddlEnv(EnvInfos(won=True, admissible_commands=True)))


def answer(engine: Any, request: dict[str, str]) -> dict[str, Any]:
    try:
        if "load" in request:
            engine.load(json.loads(Path(request["load"]).read_bytes()))
            state = engine.reset()
        else:
            state, _, _ = engine.step(request["step"])
    except (Exception, SystemExit) as error:  # The PDDL translator exits on some bad input.
        return {"error": traceback.format_exception_only(error)[0].strip().partition("\n")[0]}
    return {"text": state.feedback, "actions": state.admissible_commands, "won": bool(state.won)}


def memoise_engine() -> None:
    """Spare the engine the parsing and copying that it repeats, without changing a word it says."""
    import fast_downward
    from textworld.envs.pddl import textgen
    from textworld.logic import Rule

    # A load and a reset each translate the game twice: once to play it, once for a planner that we never call.
    translate = lru_cache(maxsize=4)(fast_downward.pddl2sas)
    fast_downward.pddl2sas = lambda domain, problem, **_: translate(domain, problem)

    # Deriving a text writes into the parsed symbols, so each caller gets its own.
    parse = cache(textgen._parse_and_convert)
    textgen._parse_and_convert = lambda *args, **kwargs: deepcopy(parse(*args, **kwargs))
    Rule.parse_conjunctive_query = cache(Rule.parse_conjunctive_query)

    # Entries are added to these two dictionaries, but never changed in place.
    textgen.copy_context = lambda context: {
        **context,
        "variables": dict(context["variables"]),
        "mapping": dict(context["mapping"]),
    }


if __name__ == "__main__":
    serve(fork_workers())
