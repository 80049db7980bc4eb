"""The arithmetic of one update, in pieces small enough to stop between. All of it runs on the model's thread."""

import io
import math
from dataclasses import replace

import torch
from torch.nn.functional import cross_entropy

from engine.buffer import Segment
from engine.models.fast import FastBackend
from engine.models.network import Network
from engine.models.plain import PlainBackend
from engine.records import Adapter
from engine.settings import Settings
from envs.errors import RunError

_ACTIVATION_BUDGET_BYTES = 4e9
# Roughly how many values of the model's width a layer keeps for the backward pass, for each position.
_KEPT_WIDTHS = 32


class Trainer:
    def __init__(
        self,
        network: Network,
        backend: FastBackend | PlainBackend,
        settings: Settings,
        start: Adapter | None,
        seed: int,
    ) -> None:
        self._network, self._backend, self._settings = network, backend, settings
        torch.manual_seed(seed)
        network.load_adapter(start) if start else network.start_adapter(settings)
        self._parameters = list(network.adapter_parameters().values())
        self._optimiser = torch.optim.AdamW(self._parameters, lr=settings.learning_rate)
        if start and start.optimiser:
            self._optimiser.load_state_dict(torch.load(io.BytesIO(start.optimiser), "cpu", weights_only=True))

    def accumulate(self, segment: Segment, batch_targets: int) -> float:
        """Add one segment's gradient, and return its share of the batch's mean loss over target tokens."""
        network, module = self._network, self._network.module
        network.select(tuned=True)
        for parameter in self._parameters:
            parameter.requires_grad_(True)
        self._enter_training(len(segment.tokens))
        try:
            logits = self._backend.logits_at(segment.tokens[:-1], [target - 1 for target in segment.targets])
            labels = network.tensor([segment.tokens[target] for target in segment.targets])
            loss = cross_entropy(logits.float(), labels, reduction="sum") / batch_targets
            loss.backward()
        finally:
            module.eval()
        return loss.item()

    def step(self) -> None:
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._settings.max_grad_norm)
        if not math.isfinite(norm):
            raise RunError("Training diverged, so the update was not kept. Lower --learning-rate.")
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._network.weights_changed()

    def save(self) -> Adapter:
        optimiser = io.BytesIO()
        torch.save(self._optimiser.state_dict(), optimiser)
        return replace(self._network.save_adapter(), optimiser=optimiser.getvalue())

    def _enter_training(self, length: int) -> None:
        module = self._network.module
        config = module.config.get_text_config()
        activations = length * config.num_hidden_layers * config.hidden_size * _KEPT_WIDTHS * module.dtype.itemsize
        if module.is_activation_checkpointing:
            module.activation_checkpointing_disable()
        if activations > _ACTIVATION_BUDGET_BYTES and module.supports_gradient_checkpointing:
            module.activation_checkpointing_enable()
            module.disable_input_require_grads()
        module.train()
        # The backbone must compute what it computes when it scores, so only the adapter's dropout is on.
        for name, part in module.named_modules():
            if isinstance(part, torch.nn.Dropout) and "lora_" not in name:
                part.eval()
