"""Write a model as a float32 GGUF file, for llama.cpp and the servers that are built on it."""

import json
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import AutoTokenizer, PreTrainedModel

from envs.errors import BadInputError


def write_gguf(plain: PreTrainedModel, path: Path) -> None:
    """For models like SmolLM2: Llama's architecture, plain rotary positions and a byte-level tokeniser."""
    try:
        import gguf
    except ImportError:
        raise BadInputError("The gguf package is missing. Install the bench extra.") from None
    config: Any = plain.config
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise BadInputError("Only models like SmolLM2 are converted here.")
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
    writer.add_bos_token_id(tokenizer.bos_token_id or 0)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)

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
