"""The shapes of the random models that the benchmarks use."""

from pathlib import Path
from typing import Any

from benchmarks.support.recorded import TRANSCRIPTS
from engine.models.local.random_model import write_random_model
from envs.alfworld.briefing import DEMONSTRATIONS_FILE, INSTRUCTION

TINY = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "intermediate_size": 64,
    "initializer_range": 0.2,
}
QWEN_7B = {
    "model_type": "qwen2",
    "num_hidden_layers": 28,
    "hidden_size": 3584,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "intermediate_size": 18944,
    "vocab_size": 152064,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
}
# Like the real shape, the tiny one has more output rows than its tokeniser has tokens.
SHAPES = {"7b": QWEN_7B, "tiny": TINY | {"model_type": "qwen2", "vocab_size": 2048}}


def write_model(folder: Path, shape: dict[str, Any], device: str = "cpu", dtype: str = "float32") -> str:
    """Its tokeniser is trained on ALFWorld's text, so that a prompt has about as many tokens as for a real model."""
    texts = [path.read_text(encoding="utf-8") for path in (TRANSCRIPTS, DEMONSTRATIONS_FILE)]
    return write_random_model(folder, shape, [*texts, INSTRUCTION], device, dtype)
