"""Load a checkpoint whole or not at all. transformers fills whatever is missing with random values, and only logs."""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from huggingface_hub import list_repo_files
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from engine.models.chat import ChatFormat
from engine.models.local.hub import located

_ONLY_SAFETENSORS = "Give the model in transformers' own format, with config.json and safetensors weights"
_OTHER_FORMATS = {
    "*.gguf": "it is GGUF. Serve it, and give that server's address:\n  llama-server {source} --alias served\n"
    "  sag-tui watch --model api:served --api-base http://localhost:8080/v1\nOr give the model that it was made from",
    "*.onnx": f"it is ONNX. {_ONLY_SAFETENSORS}",
    "consolidated*": f"it is in its maker's own format. {_ONLY_SAFETENSORS}",
    "*.msgpack": f"its weights are for Flax. {_ONLY_SAFETENSORS}",
    "*.h5": f"its weights are for TensorFlow. {_ONLY_SAFETENSORS}",
    "*.distcp": "it is a distributed training checkpoint. Join it with `accelerate merge-weights`",
}
_AN_ADAPTER = "it holds a PEFT adapter. Give that with --adapter or --critic-adapter, apart from its base model"


class CheckpointError(Exception):
    """The files give no model, or not the one that they claim. The message has the reason and the fix."""


def load_whole(loader: Any, name: str, **options: Any) -> Any:
    """`loader.from_pretrained`, refusing a checkpoint that does not set every weight which text passes through."""
    # By default, on CUDA, transformers would fetch kernels from the Hub: unpinned code, and none offline.
    options |= {"trust_remote_code": False, "use_kernels": False}
    module, report = loader.from_pretrained(
        located(name), output_loading_info=True, ignore_mismatched_sizes=True, **options
    )
    if getattr(module, "peft_config", None):
        raise CheckpointError(_AN_ADAPTER)
    unread, unexpected = outside_text(module) or r"pooler\..*", sorted(report["unexpected_keys"])
    if missing := [key for key in report["missing_keys"] if not re.fullmatch(unread, key)]:
        instead = f", and has others such as {unexpected[0]}" if unexpected else ""
        raise CheckpointError(
            f"its checkpoint lacks {_some(missing)}{instead}. Download it again, "
            "or save the model itself with save_pretrained, outside any wrapper and with any adapter merged"
        )
    if reshaped := [key for key, *_ in report["mismatched_keys"]]:
        raise CheckpointError(
            f"config.json gives another shape to {_some(reshaped)}. Use the config that was saved with the weights, "
            "and no weights that another program, such as MLX, has quantised"
        )
    # Another head does no harm, but a bias or a quantiser's scale is part of what its layer computes.
    linear = {path for path, layer in module.named_modules() if type(layer) is nn.Linear}
    if dropped := [key for key in unexpected if key.rpartition(".")[0] in linear]:
        raise CheckpointError(
            f"config.json has no place for {_some(dropped)}. Use the config that was saved with the weights"
        )
    return module


def outside_text(module: PreTrainedModel) -> str | None:
    """A pattern for the names of a multimodal model's parts that text never reaches. None for a model of text alone."""
    if module.config.get_text_config() is module.config:
        return None
    used = (module.get_decoder(), module.get_output_embeddings())
    paths = [re.escape(path) for path, part in module.named_modules() if part in used]
    return rf"(?!({'|'.join(paths)})(\.|$)).*" if paths and all(paths) else None


def check_tokeniser(tokenizer: PreTrainedTokenizerBase) -> None:
    """Without its files, transformers may make a tokeniser that knows only the special tokens."""
    if not set(tokenizer.encode("go", add_special_tokens=False)) - set(tokenizer.all_special_ids):
        raise CheckpointError("it has no tokeniser. Copy tokenizer.json and tokenizer_config.json from its base model")


def check_vocabulary(tokenizer: PreTrainedTokenizerBase, chat: ChatFormat, module: PreTrainedModel) -> None:
    """Refuse tokens that have no embedding, unless no prompt can hold them, as with some models' image marks."""
    rows = len(module.get_input_embeddings().weight)  # type: ignore[arg-type]
    template = chat.encode(chat.opening("") + chat.to_assistant + chat.end_of_turn + chat.to_user, "").tokens
    unused = chat.special_ids - set(template)
    if past := [token for token, index in tokenizer.get_vocab().items() if index >= rows and index not in unused]:
        raise CheckpointError(
            f"its {rows:,} embeddings leave out the tokeniser's {_some(list(map(repr, past)))}. "
            "Save the model after resize_token_embeddings, or use its own tokeniser"
        )


def other_kind(name: str) -> str | None:
    """What a name that did not load is instead, and what to do about it, if its files tell."""
    path, files = Path(located(name)), []
    if path.exists():
        files = [file.name for file in path.glob("*")] if path.is_dir() else [path.name]
    else:
        with suppress(Exception):  # Whatever keeps the listing away, the loader's own reason still stands.
            files = list_repo_files(name)
    if "adapter_config.json" in files:
        return _AN_ADAPTER
    if any(fnmatch(file, "model*.safetensors") or fnmatch(file, "pytorch_model*.bin") for file in files):
        found = None
    else:
        found = next((why for form, why in _OTHER_FORMATS.items() if any(fnmatch(file, form) for file in files)), None)
    if found:
        file = path if path.is_file() else min(path.glob("*.gguf"), default=None)
        found = found.replace("{source}", f"-m {shlex.quote(str(file))}" if file else f"-hf {shlex.quote(name)}")
    return found or ("it is one file. Give the folder that has config.json and the weights" if path.is_file() else None)


def _some(names: Collection[str]) -> str:
    return min(names) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
