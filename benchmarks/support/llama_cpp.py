"""Give llama.cpp the same model in float32, and run its own programs on it."""

import json
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedModel

from envs.errors import BadInputError, RunError

_BENCH, _COMPLETION = "llama-batched-bench", "llama-completion"
_SPARE_POSITIONS = 256
# Ours is float32, and llama.cpp's default is float16.
CACHES = {"float32": ("--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"), "float16": ()}


class LlamaCpp:
    def __init__(self, folder: Path | None, model_file: Path) -> None:
        self._model_file = model_file
        self._programs = {name: shutil.which(name, path=folder) for name in (_BENCH, _COMPLETION)}
        for name in (name for name, found in self._programs.items() if not found):
            raise BadInputError(f"{name} is not in {folder or '$PATH'}. Give llama.cpp's folder as --llama-cpp.")

    def instruction_sets(self) -> str:
        """What it was built to use. A portable build can be several times slower than one for this processor."""
        log = self._run(_COMPLETION, "-p", "x", "-n", 1, "-c", _SPARE_POSITIONS, "--no-conversation").stderr
        return ", ".join(re.findall(r"(\w+) = 1 \|", log.partition("CPU :")[2].partition("\n")[0]))

    def greedy_line(self, prompt: str, context: int, tokens: int, variant: Sequence[str]) -> str:
        plainly = ["--temp", 0, "--no-conversation", "--no-display-prompt", "--no-escape"]
        room = context + tokens + _SPARE_POSITIONS
        written = self._run(_COMPLETION, "-p", prompt, "-n", tokens, "-c", room, *plainly, *variant).stdout
        return written.partition("\n")[0].removesuffix("[end of text]").strip()

    def tokens_a_second(self, context: int, tokens: int, batches: Sequence[int], variant: Sequence[str]) -> list[float]:
        """At each batch size. The prompt is read once and copied to each sequence's own cache, untimed."""
        room = max(batches) * (context + tokens + _SPARE_POSITIONS)
        sizes = ["-npp", context, "-ntg", tokens, "-npl", ",".join(map(str, batches)), "-c", room]
        rows = self._run(_BENCH, *sizes, "-pps", "--no-kv-unified", "--output-format", "jsonl", *variant).stdout
        return [json.loads(row)["speed_tg"] for row in rows.splitlines() if row.startswith("{")]

    def _run(self, name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        threads = torch.get_num_threads()
        command = [self._programs[name], "-m", self._model_file, "-t", threads, "-tb", threads, "-ngl", 0, *arguments]
        done = subprocess.run(list(map(str, command)), input="", capture_output=True, errors="replace")
        if done.returncode:
            raise RunError(f"{name} failed:\n{done.stderr[-1000:]}")
        return done


def write_gguf(plain: PreTrainedModel, path: Path) -> None:
    """For models like SmolLM2: Llama's architecture, plain rotary positions and a byte-level tokeniser."""
    try:
        import gguf
    except ImportError:
        raise BadInputError("The gguf package is missing. Install the bench extra, or give a --gguf file.") from None
    config: Any = plain.config
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise BadInputError("Only models like SmolLM2 are converted here. Convert it with llama.cpp, and give --gguf.")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokenizer: Any = AutoTokenizer.from_pretrained(plain.name_or_path)
    ids, special = range(config.vocab_size), tokenizer.added_tokens_decoder
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([gguf.TokenType.CONTROL if index in special else gguf.TokenType.NORMAL for index in ids])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in plain.named_parameters():
        weight = parameter.detach().float().cpu()
        if "q_proj" in name or "k_proj" in name:
            weight = _pair_rotary_halves(weight, config.head_dim)
        writer.add_tensor(str(names.get_name(name, try_suffixes=(".weight", ".bias"))), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _pair_rotary_halves(weight: Tensor, head_size: int) -> Tensor:
    """transformers rotates a head's first half against its second, and llama.cpp each row against its neighbour."""
    return weight.reshape(-1, 2, head_size // 2, *weight.shape[1:]).transpose(1, 2).reshape(weight.shape)
