"""Tiny random models of real architectures, with real tokenisers of both common kinds."""

import string

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

CORPUS = [
    "You see a wall 1 step forward, You carry a red key, green ball, yellow box, grey blue purple door 2 steps",
    "turn left turn right go forward pick up drop toggle go to shelf 12 left and right, so I go to the next one.\n",
    "Task: Thought: Action: Rationale: Observation: user assistant system the after then put open locked",
]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
HEADERS = (
    "<s>{% for m in messages %}<|im_start|>{{ m.role }}\n\n{{ m.content | trim }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n\\n' }}{% endif %}"
)
NO_SYSTEM_ROLE = (
    "<s>{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }}[/INST]"
    "{% elif m.role == 'assistant' %} {{ m.content }}</s>{% else %}{{ raise_exception('no such role') }}{% endif %}"
    "{% endfor %}"
)
SYSTEM_IN_LAST_TURN = (
    "<s>{% for m in messages %}{% if m.role == 'user' %}[INST] {% if loop.last and messages[0].role == 'system' %}"
    "{{ messages[0].content }}\n\n{% endif %}{{ m.content }}[/INST]"
    "{% elif m.role == 'assistant' %} {{ m.content }}</s>{% endif %}{% endfor %}"
)
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
GROUPED = SHAPE | {"intermediate_size": 64, "num_key_value_heads": 2, "max_position_embeddings": 16384}
# Family: architecture, its settings, the chat template, and whether spaces are marked as SentencePiece marks them.
FAMILIES = {
    "llama": ("llama", GROUPED, HEADERS, False),
    "qwen2": ("qwen2", GROUPED, CHATML, False),
    "qwen2-mixed": (
        "qwen2",
        GROUPED | {"use_sliding_window": True, "sliding_window": 24, "max_window_layers": 1},
        CHATML,
        False,
    ),
    "mistral": ("mistral", GROUPED | {"sliding_window": None}, NO_SYSTEM_ROLE, True),
    "mistral-sliding": ("mistral", GROUPED | {"sliding_window": 24}, SYSTEM_IN_LAST_TURN, True),
    "gpt2": ("gpt2", SHAPE | {"n_positions": 4096}, None, False),
    "bloom": ("bloom", SHAPE, CHATML, False),
}


def build_tokenizer(template, sentencepiece=False):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>" if sentencepiece else None))
    if sentencepiece:
        words = [pre_tokenizers.Split("\n", "isolated"), pre_tokenizers.Metaspace(prepend_scheme="first")]
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(words), decoders.Metaspace()
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "[INST]", "[/INST]"],
        initial_alphabet=list(string.printable) if sentencepiece else pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([line.replace("12", "1 2") for line in CORPUS], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def build_model(family, folder):
    architecture, shape, template, sentencepiece = FAMILIES[family]
    tokenizer = build_tokenizer(template, sentencepiece)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, vocab_size=len(tokenizer) + 1, bos_token_id=1, eos_token_id=2, **shape)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder
