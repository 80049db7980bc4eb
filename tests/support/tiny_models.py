"""Tiny random models of real architectures, with real tokenisers of both common kinds."""

import string
from copy import deepcopy

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedTokenizerFast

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
HARMONY = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{{ '</s>' if loop.last and m.role == 'assistant' else '<|im_end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
GROUPED = SHAPE | {"intermediate_size": 64, "num_key_value_heads": 2, "max_position_embeddings": 16384}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
QWEN35 = GROUPED | {"head_dim": 32, "layer_types": ["linear_attention", "full_attention"]}
QWEN35 |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 4}
QWEN_TOWER = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
PIXTRAL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8}
# Its queries grow with their position, here from the 16th on.
MINISTRAL_ROPE = {"rope_type": "default", "rope_theta": 1e4, "llama_4_scaling_beta": 0.1}
MINISTRAL_ROPE |= {"original_max_position_embeddings": 16}
MINISTRAL = GROUPED | {"model_type": "ministral3", "head_dim": 8, "rope_parameters": MINISTRAL_ROPE}
GPT_OSS = GROUPED | {"head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 24}
GEMMA3 = GROUPED | {"head_dim": 16, "sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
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
    "qwen3": ("qwen3", GROUPED | {"head_dim": 16}, CHATML, False),
    "smollm3": ("smollm3", GROUPED | {"no_rope_layers": [0, 1], "pad_token_id": 0}, CHATML, False),
    "gemma3": ("gemma3_text", GEMMA3, CHATML, False),
    "gpt2": ("gpt2", SHAPE | {"n_positions": 4096}, None, False),
    "bloom": ("bloom", SHAPE, CHATML, False),
    "qwen3.5": ("qwen3_5", {"text_config": QWEN35, "vision_config": QWEN_TOWER}, CHATML, False),
    "qwen3.5-moe": (
        "qwen3_5_moe",
        {"text_config": QWEN35 | EXPERTS | {"shared_expert_intermediate_size": 16}, "vision_config": QWEN_TOWER},
        CHATML,
        False,
    ),
    "qwen3-moe": ("qwen3_moe", GROUPED | EXPERTS | {"head_dim": 8}, CHATML, False),
    "ministral3": ("mistral3", {"text_config": MINISTRAL, "vision_config": PIXTRAL}, NO_SYSTEM_ROLE, False),
    "gpt-oss": ("gpt_oss", GPT_OSS, HARMONY, False),
}


def build_tokenizer(template, sentencepiece=False):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>" if sentencepiece else None))
    if sentencepiece:
        words = [pre_tokenizers.Split("\n", "isolated"), pre_tokenizers.Metaspace(prepend_scheme="first")]
        pieces = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(words), decoders.Sequence(pieces)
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
    vocabulary = {"vocab_size": len(tokenizer) + 1, "bos_token_id": 1, "eos_token_id": 2}
    if "text_config" in shape:
        loader, shape = AutoModelForImageTextToText, shape | {"text_config": shape["text_config"] | vocabulary}
    else:
        loader, shape = AutoModelForCausalLM, shape | vocabulary
    loader.from_config(AutoConfig.for_model(architecture, **deepcopy(shape))).save_pretrained(folder)
    return folder
