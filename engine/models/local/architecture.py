"""Which models the lean decoder takes, and what it needs to know of each one's layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

_ACTIVATIONS = dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "smollm3"), "silu")
_ACTIVATIONS["gemma3_text"] = "gelu_pytorch_tanh"
FAMILIES = "Llama, Mistral, Qwen2, Qwen3, SmolLM or Gemma 3"
_JOINED = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)


class Heads(NamedTuple):
    """A row of a layer's first product holds the queries' heads, then the keys', and then the values'."""

    queries: int
    keys: int
    size: int
    scale: float

    @property
    def group(self) -> int:
        return self.queries // self.keys

    @property
    def width(self) -> int:
        return (self.queries + 2 * self.keys) * self.size


@dataclass(frozen=True)
class Layer:
    """A layer's norms, as the factors that follow them, and how it attends."""

    before_attention: Tensor
    before_mlp: Tensor
    of_heads: Tensor | None
    """For each query head and key head."""
    after_attention: Tensor | None
    after_mlp: Tensor | None
    window: int | None
    rotation: str | None
    """The kind of its rotary positions, if it has any."""


def is_known(config: Any) -> bool:
    text = config.get_text_config()
    activation = getattr(text, "hidden_activation", None) or getattr(text, "hidden_act", "")
    unusual = ("attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention")
    return _ACTIVATIONS.get(text.model_type) == activation and not any(getattr(text, one, None) for one in unusual)


def suits_decoder(module: Any) -> bool:
    """Whether the model is of a known architecture, unquantised and on one device."""
    if not is_known(module.config) or len({parameter.device for parameter in module.parameters()}) > 1:
        return False
    return all(type(one) is nn.Linear for layer in projections(module) for group in layer for one in group)


def projections(module: Any) -> list[list[list[Any]]]:
    """Each layer's linear layers, in four groups that share an input. Any with an adapter are in PEFT's wrapper."""
    return [[list(map(layer.get_submodule, group)) for group in _JOINED] for layer in module.get_decoder().layers]


class Architecture:
    def __init__(self, module: Any) -> None:
        self._model, self._config = module.get_decoder(), module.config.get_text_config()
        config, attention = self._config, self._model.layers[0].self_attn
        self.is_gemma: bool = config.model_type == "gemma3_text"
        self.heads = Heads(
            config.num_attention_heads, config.num_key_value_heads, attention.head_dim, attention.scaling
        )
        self.width, self.mlp_width, self.epsilon = config.hidden_size, config.intermediate_size, config.rms_norm_eps
        self.layers: Sequence[Layer] = list(map(self._layer, self._model.layers))
        self.cache_shape = (len(self.layers), 2 * self.heads.keys, self.heads.size)
        self.final_norm = self._factors(self._model.norm)
        self.rotations = {layer.rotation for layer in self.layers if layer.rotation}

    def embed(self, tokens: Tensor) -> Tensor:
        states: Tensor = self._model.embed_tokens(tokens)
        return states

    def turns(self, rotation: str, positions: Tensor) -> Tensor:
        """For each position, the cosines of its rotary angles and then their sines, each half as long as a head."""
        kind = [rotation] if self.is_gemma else []
        cos, sin = self._model.rotary_emb(self._model.norm.weight, positions[None], *kind)
        return torch.cat([cos[0], sin[0]], 1)[:, self.heads.size // 2 : -self.heads.size // 2]

    def _layer(self, layer: Any) -> Layer:
        attention, of_heads = layer.self_attn, None
        if hasattr(attention, "q_norm"):
            norms = {attention.q_norm: self.heads.queries, attention.k_norm: self.heads.keys}
            of_heads = torch.cat([self._factors(norm).expand(count, -1) for norm, count in norms.items()])
        first, second = self._factors(layer.input_layernorm), self._factors(layer.post_attention_layernorm)
        if self.is_gemma:
            before, after = map(self._factors, (layer.pre_feedforward_layernorm, layer.post_feedforward_layernorm))
            return Layer(first, before, of_heads, second, after, attention.sliding_window, attention.layer_type)
        window = self._config.sliding_window if self._config.model_type == "mistral" else None
        rotation = "default" if getattr(attention, "use_rope", True) else None
        return Layer(first, second, of_heads, None, None, getattr(attention, "sliding_window", window), rotation)

    def _factors(self, norm: Any) -> Tensor:
        """Gemma stores each less one, and applies them in float32."""
        factors: Tensor = norm.weight.float() + 1 if self.is_gemma else norm.weight
        return factors.detach()
