"""Score under another version of the actor's adapter, and leave no trace of it in the model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from engine.core.prompt import Prompt
from engine.core.records import Adapter
from engine.models.local.adapter_names import named_for
from engine.models.local.loading import LocalModel
from engine.models.local.network import Network
from engine.models.requests import Branch, CacheSlot, Reply, Request


def answer_under(model: LocalModel, adapter: Adapter | None, prompt: Prompt, branches: Sequence[Branch]) -> Reply:
    """The reply of the bare backbone, or of an adapter of the same run as the actor's. Run it on the model's thread."""
    # The model's own backend keeps caches by the weights' version, which does not change here.
    backend = type(model.backend)(model.network)
    with _swapped_in(model.network, adapter) if adapter else nullcontext():
        return backend.answer([Request(prompt, CacheSlot(), "actor" if adapter else None, branches)])[0]


@contextmanager
def _swapped_in(network: Network, adapter: Adapter) -> Iterator[None]:
    """Copy values in and back, since `load_adapter` would end the actor's caches and replace what is being trained."""
    from peft import set_peft_model_state_dict

    kept = [(parameter, parameter.detach().clone()) for parameter in network.adapter_parameters().values()]
    matrices = {name: weight for name, weight in named_for(network.module, adapter)[1].items() if "lora_" in name}
    try:
        result: Any = set_peft_model_state_dict(network.module, matrices)
        assert not result.unexpected_keys, "the actor has an adapter of the same run"
        yield
    finally:
        with torch.no_grad():
            for parameter, values in kept:
                parameter.copy_(values)
