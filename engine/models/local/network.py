"""A loaded causal model and the LoRA adapter that can be switched on over it."""

import ctypes
import gc
import json
import platform
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers import PreTrainedModel

from engine.core.adapter_metadata import describe
from engine.core.records import Adapter
from engine.core.settings import Settings
from engine.models.local.linear import pack_linear_layers, switched_lora
from envs.errors import BadInputError, first_sentence

if TYPE_CHECKING:
    from peft import LoraConfig

_ATTENTION_PROJECTIONS = ["k_proj", "o_proj", "q_proj", "v_proj"]
BASE_WEIGHTS = 0


class Network:
    """The adapter stays in float32 and is never merged, so switching it off gives back the backbone exactly."""

    def __init__(self, module: PreTrainedModel) -> None:
        self.module = module.eval().requires_grad_(False)
        pack_linear_layers(module)
        self.device = module.device
        self.adapter_version = BASE_WEIGHTS
        """Changes whenever the adapter's weights do. Caches are keyed by it."""
        self._versions_made = 0
        self._peft: Any = None
        self._adapter_on = False

    def tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    @property
    def has_adapter(self) -> bool:
        return self.adapter_version != BASE_WEIGHTS

    def select(self, *, use_adapter: bool) -> int:
        """Switch the adapter on or off, and return the version of the weights now in force."""
        self._adapter_on = use_adapter and self.has_adapter
        return self.adapter_version if use_adapter else BASE_WEIGHTS

    def free_memory(self) -> None:
        """Give the system what training or a failed pass left behind. Replaced adapter layers are in cycles."""
        gc.collect()
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
        # glibc keeps freed memory that lies between blocks in use, so each update would raise the floor.
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)

    def weights_changed(self) -> None:
        self._versions_made += 1
        self.adapter_version = self._versions_made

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
            self.adapter_version = BASE_WEIGHTS
            return
        from peft import LoraConfig, set_peft_model_state_dict

        try:
            config = LoraConfig.from_peft_type(**json.loads(adapter.config))
            if config.modules_to_save or config.bias != "none" or config.trainable_token_indices:
                raise ValueError("it changes more than LoRA's own matrices, so it could not be switched off")
            # Some ways to initialise an adapter rewrite the backbone.
            config.init_lora_weights = True
            self._attach(config)
            result: Any = set_peft_model_state_dict(self._peft, safetensors.torch.load(adapter.weights))
            if result.unexpected_keys or any("lora_" in name for name in result.missing_keys):
                raise ValueError("it was made for other layers")
        except (RuntimeError, ValueError, TypeError, SafetensorError) as error:
            reason = "its matrices have other shapes" if "size mismatch" in str(error) else first_sentence(error)
            raise BadInputError(
                f"The adapter does not fit {self.module.name_or_path}: {reason}. Leave out --model to use its own."
            ) from None

    def save_adapter(self, settings: Settings, dtype: torch.dtype = torch.float32) -> Adapter:
        from peft import get_peft_model_state_dict

        config = json.dumps(self._peft.peft_config["default"].to_dict(), indent=2, default=sorted)
        weights = get_peft_model_state_dict(self._peft, save_embedding_layers=False)
        weights = {name: weight.to(dtype) for name, weight in weights.items()}
        # One entry only: safetensors writes several in any order, and equal adapters should be equal bytes.
        return Adapter(config, safetensors.torch.save(weights, metadata=describe(settings)))

    def _attach(self, config: "LoraConfig") -> None:
        from peft import get_peft_model
        from peft.tuners.lora import LoraLayer

        if self._peft is not None:
            self._peft.unload()
        self._peft = get_peft_model(self.module, config).eval()
        layers: list[Any] = [layer for layer in self.module.modules() if isinstance(layer, LoraLayer)]
        for layer in layers:
            layer.forward = switched_lora(layer, lambda: self._adapter_on)
        self._adapter_on = True
        self.weights_changed()
