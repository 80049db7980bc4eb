"""The arithmetic of fine-tuning, in pieces small enough to stop between. All of it runs on the model's thread."""

import io
import math
from collections.abc import Sequence
from dataclasses import replace

import psutil
import torch
from torch.nn.functional import cross_entropy

from engine.core.records import Adapter, AdapterSlot
from engine.core.segments import Pack
from engine.core.settings import Settings
from engine.models.local.loading import LocalModel
from engine.training.objective import Objective, supervised
from envs.errors import RunError

_GPU_ACTIVATION_BYTES = 4e9
# Roughly how many values of the model's width a layer keeps for the backward pass, for each position.
_KEPT_WIDTHS = 32
_LOSS_SCALE = 2.0**10


class DivergedError(RunError):
    """The loss or its gradient is no longer a finite number."""

    def __str__(self) -> str:
        return "Training diverged. Lower --learning-rate."


class Trainer:
    """Create it on the model's thread."""

    def __init__(
        self, model: LocalModel, settings: Settings, start: Adapter | None, seed: int, role: AdapterSlot = "actor"
    ) -> None:
        self._role: AdapterSlot = role
        self._model, self._network, self._settings = model, model.network, settings
        self.training_tokens = 0
        self.seed(seed)
        if start:
            self._network.load_adapter(start, role)
        else:
            self._network.start_adapter(settings, role)
        self._parameters = list(self._network.adapter_parameters(role).values())
        self._optimiser = torch.optim.AdamW(self._parameters)
        # In float16, small gradients would round to zero on their way back through the backbone.
        is_half = self._network.module.dtype == torch.float16
        self._scaler = torch.amp.GradScaler(self._network.device.type, init_scale=_LOSS_SCALE, enabled=is_half)
        if start and start.optimiser:
            self._optimiser.load_state_dict(torch.load(io.BytesIO(start.optimiser), "cpu", weights_only=True))

    def seed(self, seed: int) -> None:
        """Fix the draws that follow: a new adapter's weights, and dropout."""
        torch.manual_seed(seed)

    async def learn(self, batch: Sequence[Pack], learning_rate: float, objective: Objective = supervised) -> float:
        """Take one optimiser step, and return the batch's loss before it."""
        work = self._model.scheduler.work
        loss = sum([await work(self.accumulate, pack, batch, objective) for pack in batch])
        await work(self.step, learning_rate)
        if not math.isfinite(loss):
            raise DivergedError
        return loss

    def accumulate(self, pack: Pack, batch: Sequence[Pack], objective: Objective = supervised) -> float:
        """Add one pass's gradient, and return its share of the batch's loss."""
        network = self._network
        network.select(self._role)
        for parameter in self._parameters:
            parameter.requires_grad_(True)
        self._enter_training()
        try:
            logits, computed = self._model.backend.predict(pack, checkpointed=self._needs_checkpoints(pack))
            labels = network.tensor([segment.tokens[target] for segment in pack.segments for target in segment.targets])
            loss = objective(-cross_entropy(logits.float(), labels.to(logits.device), reduction="none"), pack, batch)
            self._scaler.scale(loss).backward()
        finally:
            network.module.eval()
        self.training_tokens += computed
        return loss.item()

    def step(self, learning_rate: float) -> None:
        self._scaler.unscale_(self._optimiser)
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._settings.max_grad_norm)
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._optimiser.zero_grad()
        self._network.weights_changed(self._role)
        # The scaler skips a step whose gradient overflowed and lowers its scale, which cannot help below 1.
        overflowed = not math.isfinite(norm) and self._scaler.get_scale() <= 1
        if overflowed or not math.isfinite(torch.nn.utils.get_total_norm(self._parameters)):
            raise DivergedError

    def save(self) -> Adapter:
        optimiser = io.BytesIO()
        torch.save(self._optimiser.state_dict(), optimiser)
        return replace(self._network.save_adapter(self._settings, self._role), optimiser=optimiser.getvalue())

    def _needs_checkpoints(self, pack: Pack) -> bool:
        module = self._network.module
        config = module.config.get_text_config()
        values = pack.positions * config.num_hidden_layers * config.hidden_size * _KEPT_WIDTHS
        return bool(values * module.dtype.itemsize > _activation_budget(module.device))

    def _enter_training(self) -> None:
        module = self._network.module.train()
        # The backbone must compute what it computes when it scores, so only the adapter's dropout is on.
        for name, part in module.named_modules():
            if isinstance(part, torch.nn.Dropout) and "lora_" not in name:
                part.eval()


def _activation_budget(device: torch.device) -> float:
    """Past this many bytes, layers are computed again in the backward pass, which gives the same gradient."""
    return psutil.virtual_memory().available / 2 if device.type == "cpu" else _GPU_ACTIVATION_BYTES
