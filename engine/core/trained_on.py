"""The tasks that an adapter was trained on. They travel in its weights file as hashes, which show no path or text."""

import hashlib
import json
from collections.abc import Set
from dataclasses import replace

from engine.core.adapter_metadata import METADATA_KEY, read_metadata
from engine.core.records import Adapter
from engine.core.settings import Settings
from envs.protocol import Observation, Task

_FIELD = "trained_on"


def task_hashes(settings: Settings, task: Task, start: Observation) -> set[str]:
    """Two tasks are the same if either hash is. An id alone is not enough, since worlds and splits reuse ids.

    The first knows a task under a wrapper that changes its text. The second knows it in a file that was moved, and in
    a world that gives the same tasks for every split.
    """
    by_place = [task.id, start.goal, settings.benchmark.wraps or settings.env, settings.split]
    by_text = [task.id, start.goal, start.text]
    return {hashlib.blake2b(json.dumps(known).encode(), digest_size=8).hexdigest() for known in (by_place, by_text)}


def trained_on(adapter: Adapter | None) -> frozenset[str]:
    return frozenset(read_metadata(adapter).get(_FIELD, ()) if adapter else ())


def with_trained_on(adapter: Adapter, hashes: Set[str]) -> Adapter:
    import safetensors.numpy

    metadata = {METADATA_KEY: json.dumps(read_metadata(adapter) | {_FIELD: sorted(hashes)})}
    return replace(adapter, weights=safetensors.numpy.save(safetensors.numpy.load(adapter.weights), metadata))
