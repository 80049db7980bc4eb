"""Models with random weights and a tokeniser of their own, which need no download."""

from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from benchmarks.support.recorded import TRANSCRIPTS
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
_END_OF_TURN = "<|im_end|>"
_TEMPLATE = (
    "{% for turn in messages %}{{ '<|im_start|>' + turn.role + '\\n' + turn.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def write_model(folder: Path, shape: dict[str, Any]) -> str:
    write_config(folder, shape)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder)).save_pretrained(folder)
    return str(folder)


def write_config(folder: Path, shape: dict[str, Any]) -> None:
    """Everything but the weights."""
    tokenizer = _tokenizer()
    tokenizer.save_pretrained(folder)
    defaults = {"vocab_size": len(tokenizer), "max_position_embeddings": 32768, "eos_token_id": tokenizer.eos_token_id}
    AutoConfig.for_model(**defaults | shape).save_pretrained(folder)


def _tokenizer() -> PreTrainedTokenizerFast:
    """Trained on ALFWorld's text, so that a prompt has about as many tokens as it has for a real model."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|endoftext|>", "<|im_start|>", _END_OF_TURN],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [path.read_text(encoding="utf-8") for path in (TRANSCRIPTS, DEMONSTRATIONS_FILE)]
    tokenizer.train_from_iterator([*texts, INSTRUCTION, "system\nuser\nassistant\nTask:\nThought:\nAction:"], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=_END_OF_TURN, chat_template=_TEMPLATE)
