"""A loaded causal model and the LoRA adapters, one a role, that can be switched on over it."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers import PreTrainedModel

from engine.core.adapter_metadata import MERGE_IT, describe, recorded_settings, why_unusable
from engine.core.records import Adapter, AdapterSlot
from engine.core.settings import Settings
from engine.models.local.adapter_names import named_for
from engine.models.local.architecture import suits_decoder
from engine.models.local.checkpoint import outside_text
from engine.models.local.cpu.decoder import KernelDecoder, has_room_for_panels, suits_kernels
from engine.models.local.decoder import Decoder
from engine.models.local.linear import keep_logits_in_float32, pack_linear_layers
from engine.models.local.lora import switched_forward
from envs.errors import BadInputError, first_sentence

if TYPE_CHECKING:
    from peft import LoraConfig

_ATTENTION_PROJECTIONS = ["k_proj", "o_proj", "q_proj", "v_proj"]
BASE_WEIGHTS = 0
_PEFT_NAMES: dict[AdapterSlot, str] = {"actor": "default", "critic": "critic", "trial": "trial"}


class Network:
    """Adapters stay in float32 and are never merged, so switching them off gives back the backbone exactly."""

    def __init__(self, module: PreTrainedModel, *, eight_bit: bool = False) -> None:
        # cuDNN's attention plans anew for each length, and lengths rarely repeat. It is switched off for the process
        # and not for each pass, since a checkpointed layer must meet the same kernel again in the backward pass.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self.module, self.device = module.eval().requires_grad_(False), module.device
        keep_logits_in_float32(module)
        self.decoder = _lean_decoder(module, eight_bit)
        self.precision = torch.int8 if eight_bit else module.dtype
        """The coarsest type that its arithmetic rounds to."""
        if self.decoder is None:
            pack_linear_layers(module)
        self.selected: str | None = None
        """PEFT's name for the adapter that is switched on."""
        self._versions: dict[AdapterSlot | None, int] = {}
        self._versions_made = 0
        self._loaded: dict[AdapterSlot, tuple[Adapter | None, int]] = {}
        self._peft: Any = None

    def tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def weights_version(self, role: AdapterSlot | None) -> int:
        """A number that changes whenever the role's weights do. Caches are keyed by it."""
        return self._versions.get(role, BASE_WEIGHTS)

    def select(self, role: AdapterSlot | None) -> int:
        """Switch on the role's adapter, or none if it has none, and return the version of the weights in force."""
        self.selected = _PEFT_NAMES[role] if role and role in self._versions else None
        return self.weights_version(role)

    def set_checkpointing(self, wanted: bool) -> None:
        """Whether the model's own layers are computed again in the backward pass, which gives the same gradient."""
        if self.module.is_activation_checkpointing:
            self.module.activation_checkpointing_disable()
        if wanted and self.module.supports_gradient_checkpointing:
            self.module.activation_checkpointing_enable()
            self.module.disable_input_require_grads()

    def weights_changed(self, role: AdapterSlot) -> None:
        self._versions_made += 1
        self._versions[role] = self._versions_made

    def adapter_parameters(self, role: AdapterSlot = "actor") -> dict[str, torch.nn.Parameter]:
        named = self.module.named_parameters()
        return {name: one for name, one in named if "lora_" in name and _PEFT_NAMES[role] in name.split(".")}

    def start_adapter(self, settings: Settings, role: AdapterSlot = "actor") -> None:
        """Attach a new adapter, which changes nothing until it is trained."""
        from peft import LoraConfig

        outside = outside_text(self.module)
        text_model = self.module.get_decoder() if outside else self.module
        names = {name.rpartition(".")[2] for name, _ in text_model.named_modules()}
        self._attach(
            LoraConfig(
                r=settings.lora_rank,
                lora_alpha=settings.lora_alpha,
                lora_dropout=settings.lora_dropout,
                target_modules=_ATTENTION_PROJECTIONS if names.issuperset(_ATTENTION_PROJECTIONS) else "all-linear",
                exclude_modules=outside,
                task_type="CAUSAL_LM",
            ),
            role,
        )

    def activate(self, adapter: Adapter | None, role: AdapterSlot) -> None:
        """`load_adapter`, unless the role has these very weights already, so that its caches are kept."""
        if self._loaded.get(role) != (adapter, self.weights_version(role)):
            self.load_adapter(adapter, role)
            self._loaded[role] = adapter, self.weights_version(role)

    def load_adapter(self, adapter: Adapter | None, role: AdapterSlot = "actor") -> None:
        if adapter is None:
            self._versions.pop(role, None)
            return
        from peft import LoraConfig, set_peft_model_state_dict

        if reason := why_unusable(adapter):
            raise BadInputError(f"Cannot use the adapter: {reason}.")
        try:
            config, weights = named_for(self.module, adapter)
            weights = self._low_rank_weights(weights)
            # The saved matrices replace the initial ones, so the cheapest way to draw those will do.
            self._attach(LoraConfig.from_peft_type(**config | {"init_lora_weights": True}), role)
            result: Any = set_peft_model_state_dict(self._peft, weights, _PEFT_NAMES[role])
            own = tuple(self.adapter_parameters(role))
            if result.unexpected_keys or any(name.endswith(own) for name in result.missing_keys):
                raise ValueError("it was made for other layers")
            if self.precision == torch.int8 and self.decoder and self.decoder.projections(_PEFT_NAMES[role]) is None:
                self._versions.pop(role)
                raise BadInputError("--quantize 8bit takes only plain LoRA adapters of a model's layers. Leave it out.")
        except (RuntimeError, ValueError, TypeError, SafetensorError) as error:
            self._versions.pop(role, None)
            reason = "its matrices have other shapes" if "size mismatch" in str(error) else first_sentence(error)
            name, base = self.module.name_or_path, recorded_settings(adapter)["model"]
            fix = MERGE_IT if base in (None, name) else f"Use it with its own base, {base}"
            raise BadInputError(f"The adapter does not fit {name}: {reason}. {fix}.") from None

    def _low_rank_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """An adapter's own matrices. PEFT may save embeddings beside them, and would load those over the model's."""
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise BadInputError("The adapter has weights that are not finite numbers. Train it again.")
        backbone = {_bare(name): one for name, one in self.module.named_parameters(remove_duplicate=False)}
        for name in [name for name in weights if "lora_" not in name]:
            saved, own = weights.pop(name), backbone.get(_bare(name))
            if own is None or own.shape != saved.shape:
                raise ValueError(f"its {_bare(name)} is not of the model's size, as when tokens were added")
            rounding = max(torch.finfo(saved.dtype).eps, torch.finfo(own.dtype).eps)
            if not torch.allclose(saved.to(own), own, rtol=rounding, atol=1e-7):
                raise ValueError(f"it replaces all of {_bare(name)}, which could not be switched off for another role")
        return weights

    def save_adapter(
        self, settings: Settings, role: AdapterSlot = "actor", dtype: torch.dtype = torch.float32
    ) -> Adapter:
        from peft import get_peft_model_state_dict

        config = json.dumps(self._peft.peft_config[_PEFT_NAMES[role]].to_dict(), indent=2, default=sorted)
        weights = get_peft_model_state_dict(self._peft, adapter_name=_PEFT_NAMES[role], save_embedding_layers=False)
        weights = {name: weight.to(dtype) for name, weight in weights.items()}
        # One entry only: safetensors writes several in any order, and equal adapters should be equal bytes.
        return Adapter(
            config,
            safetensors.torch.save(weights, metadata=describe(settings, "critic" if role == "critic" else "actor")),
        )

    def _attach(self, config: "LoraConfig", role: AdapterSlot) -> None:
        """Put a new adapter in place of the role's, leaving the other role's as it is."""
        from peft import get_peft_model
        from peft.tuners.lora import LoraLayer

        name = _PEFT_NAMES[role]
        self._versions.pop(role, None)
        if self._versions:
            if name in self._peft.peft_config:
                self._peft.delete_adapter(name)
            self._peft.add_adapter(name, config)
        else:
            if self._peft is not None:
                self._peft.unload()
            self._peft = get_peft_model(self.module, config, name)
        self._peft.eval()
        layers: list[Any] = [layer for layer in self.module.modules() if isinstance(layer, LoraLayer)]
        for layer in layers:
            layer.forward = switched_forward(layer, lambda: self.selected)
        self.weights_changed(role)
        self.select(role)


def _lean_decoder(module: PreTrainedModel, eight_bit: bool) -> Decoder | None:
    is_lean = suits_decoder(module)
    if is_lean and suits_kernels(module) and (eight_bit or has_room_for_panels(module)):
        return KernelDecoder(module, eight_bit=eight_bit)
    if eight_bit:
        raise BadInputError(f"--quantize 8bit does not suit the sizes of {module.name_or_path}'s layers. Leave it out.")
    return Decoder(module) if is_lean else None


def _bare(name: str) -> str:
    """A weight's name as it is without PEFT."""
    return name.removeprefix("base_model.model.").replace(".base_layer", "")
