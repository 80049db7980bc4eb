"""A loaded causal model and the LoRA adapter that can be switched on over it."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import safetensors.torch
import torch
from torch import Tensor
from transformers import PreTrainedModel

from engine.records import Adapter
from engine.settings import Settings

if TYPE_CHECKING:
    from peft import LoraConfig

_ATTENTION_PROJECTIONS = ["k_proj", "o_proj", "q_proj", "v_proj"]
BASE_WEIGHTS = 0


class Network:
    """The adapter stays in float32 and is never merged, so switching it off gives back the backbone exactly."""

    def __init__(self, module: PreTrainedModel) -> None:
        self.module = module.eval().requires_grad_(False)
        self.device = module.device
        self.tuned_version = BASE_WEIGHTS
        """Changes whenever the adapter's weights do. Caches are keyed by it."""
        self._versions_made = 0
        self._peft: Any = None
        self._adapter_on = False

    def tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def select(self, *, tuned: bool) -> int:
        """Switch the adapter on or off, and return the version of the weights now in force."""
        version = self.tuned_version if tuned else BASE_WEIGHTS
        wanted = version != BASE_WEIGHTS
        if wanted != self._adapter_on:
            layers = self._peft.base_model
            layers.enable_adapter_layers() if wanted else layers.disable_adapter_layers()
            self._adapter_on = wanted
        return version

    def weights_changed(self) -> None:
        self._versions_made += 1
        self.tuned_version = self._versions_made

    def adapter_parameters(self) -> dict[str, torch.nn.Parameter]:
        return {name: parameter for name, parameter in self.module.named_parameters() if "lora_" in name}

    def start_adapter(self, settings: Settings) -> None:
        """Attach a new adapter, which changes nothing until it is trained."""
        from peft import LoraConfig

        names = {name.rpartition(".")[2] for name, _ in self.module.named_modules()}
        self._attach(
            LoraConfig(
                r=settings.lora_rank,
                lora_alpha=settings.lora_alpha,
                lora_dropout=settings.lora_dropout,
                target_modules=_ATTENTION_PROJECTIONS if names.issuperset(_ATTENTION_PROJECTIONS) else "all-linear",
                task_type="CAUSAL_LM",
            )
        )

    def load_adapter(self, adapter: Adapter | None) -> None:
        if adapter is None:
            self.tuned_version = BASE_WEIGHTS
            return
        from peft import LoraConfig, set_peft_model_state_dict

        self._attach(LoraConfig.from_peft_type(**json.loads(adapter.config)))
        set_peft_model_state_dict(self._peft, safetensors.torch.load(adapter.weights))

    def save_adapter(self) -> Adapter:
        from peft import get_peft_model_state_dict

        config = json.dumps(self._peft.peft_config["default"].to_dict(), indent=2, default=sorted)
        weights = get_peft_model_state_dict(self._peft, save_embedding_layers=False)
        return Adapter(config, safetensors.torch.save(weights, metadata={"format": "pt"}))

    def _attach(self, config: "LoraConfig") -> None:
        from peft import get_peft_model

        if self._peft is not None:
            self._peft.unload()
        self._peft = get_peft_model(self.module, config).eval()
        self._adapter_on = True
        self.weights_changed()
