"""Choose a device and a model, and load it."""

import warnings
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import huggingface_hub
import torch
import transformers
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from safetensors import SafetensorError
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedConfig,
)

from engine.core.records import Adapter, Role
from engine.core.settings import PAPER_MODEL, Settings
from engine.core.validation import changed
from engine.models.chat import ChatFormat
from engine.models.drafts import Drafter
from engine.models.local.checkpoint import CheckpointError, check_tokeniser, check_vocabulary, load_whole, other_kind
from engine.models.local.devices import default_dtype, free_bytes, placement, resolve_device
from engine.models.local.fast import FastBackend
from engine.models.local.hub import located, revision
from engine.models.local.network import Network
from engine.models.local.plain import PlainBackend
from engine.models.local.quantising import check_quantisation, keep_quantised_layout, quantisation
from engine.models.local.trial import enable_fast_path
from engine.models.scheduled import ScheduledSession
from engine.models.scheduler import Scheduler
from envs.errors import BadInputError, RunError, first_sentence

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The free GPU memory that each needs to act and train, in bytes.
_GPU_MODELS = {PAPER_MODEL: 22e9, "HuggingFaceTB/SmolLM2-1.7B-Instruct": 10e9}


class LocalModel:
    """A Hugging Face causal model in this process."""

    def __init__(self, name: str, device: str, dtype: str, quantize: str | None = None) -> None:
        self.name = name
        loader, config = check_model(name)
        options = {"dtype": getattr(torch, dtype), **placement(device)}
        with _explaining_failure(name):
            options |= quantisation(loader, config, quantize, dtype)
            # Where mistral-common is installed, as beside vLLM, Mistral's would be of a kind that has no template.
            tokenizer = AutoTokenizer.from_pretrained(located(name), trust_remote_code=False, mistral_format=False)
            check_tokeniser(tokenizer)
            self.chat, module = ChatFormat(tokenizer), load_whole(loader, name, **options)
            check_vocabulary(tokenizer, self.chat, module)
            self._revision = revision(name)
        if {"disk", "meta"} & set(getattr(module, "hf_device_map", {}).values()):
            raise RunError(f"{name} does not fit on {device}. Add a card, or try --quantize 4bit.")
        keep_quantised_layout(module)
        self.parameter_count: int = module.num_parameters()
        # OpenMP keeps workers for each thread that has computed, and lets them sleep between operators once they
        # outnumber the cores, which slows a small pass by a third. So only the model's thread ever computes.
        thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="model")
        self.network = thread.submit(Network, module, eight_bit=quantize == "8bit").result()
        self.slow_because = thread.submit(enable_fast_path, self.network).result()
        if self.slow_because and quantize == "8bit":
            raise BadInputError(f"--quantize 8bit does not suit {name}: {self.slow_because}. Leave it out.")
        self.backend = PlainBackend(self.network) if self.slow_because else FastBackend(self.network)
        self.scheduler, self._thread = Scheduler(self.backend, thread), thread

    def session(self, role: Role, max_context: int, drafter: Drafter | None = None) -> ScheduledSession:
        """The plain path pays a pass for each drafted token, so it drafts none."""
        positions = getattr(self.network.module.config.get_text_config(), "max_position_embeddings", None)
        return ScheduledSession(
            role,
            self.scheduler,
            self.chat,
            min(max_context, positions or max_context),
            None if self.slow_because else drafter,
        )

    async def trial_session(self, adapter: Adapter | None, max_context: int) -> ScheduledSession:
        """An actor under another adapter or none, which leaves no trace in the model's caches or random draws."""

        def load() -> None:
            with torch.random.fork_rng(range(torch.cuda.device_count()) if self.network.device.type == "cuda" else ()):
                self.network.activate(adapter, "trial")

        await self.scheduler.work(load)
        apart = Scheduler(type(self.backend)(self.network), self._thread)
        return replace(self.session("actor", max_context), scheduler=apart, is_trial=True)

    def caches_that_fit(self, positions: int) -> int:
        """How many contexts of this length would take half of the memory that is free."""
        module = self.network.module
        config = module.config.get_text_config()
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        width = head_size * (getattr(config, "num_key_value_heads", None) or heads)
        each = 2 * config.num_hidden_layers * width * module.dtype.itemsize * positions
        return int(free_bytes(str(module.device)) / 2 / each)

    def provenance(self) -> dict[str, Any]:
        return {"name": self.name, "revision": self._revision, "fast_path": not self.slow_because}


def quieten_libraries(*, progress_bars: bool) -> None:
    """Their advice is for programmers, and a progress bar of theirs breaks a full-screen app."""
    transformers.logging.set_verbosity_error()
    huggingface_hub.logging.set_verbosity_error()
    warnings.filterwarnings("ignore", module="peft")
    if progress_bars:
        transformers.logging.enable_progress_bar()
    else:
        transformers.logging.disable_progress_bar()


def resolve_choices(settings: Settings, loaded: Collection[tuple[str, str]] = ()) -> Settings:
    """The settings with the device, dtype and model spelled out. A model that is `loaded` on a device needs no room."""
    device = resolve_device(settings.device)
    critic_device = settings.critic_device and resolve_device(settings.critic_device)
    on_cuda = device.startswith("cuda")
    dtype = settings.dtype if settings.dtype != "auto" else default_dtype(device)
    for used in filter(None, (device, critic_device)):
        check_quantisation(settings.quantize, used, dtype)
    model = settings.model
    if model is None:
        free = free_bytes(device) * (2.5 if settings.quantize else 1) if on_cuda else 0
        model = next(
            (name for name, needs in _GPU_MODELS.items() if free >= needs or (name, device) in loaded), SMALL_MODEL
        )
    return changed(settings, device=device, critic_device=critic_device, dtype=dtype, model=model)


def check_model(name: str) -> tuple[Any, PreTrainedConfig]:
    """The model's loader and config. A name that will not load is refused here, before any weights are fetched."""
    with _explaining_failure(name):
        config = AutoConfig.from_pretrained(located(name), trust_remote_code=False)
    causal: Any = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
    named_causal = causal and causal.__name__ in (config.architectures or ())
    # TRL and vLLM load a model with its vision tower, and an adapter's layers must have the names that they have there.
    if type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not (named_causal or config.is_encoder_decoder):
        return AutoModelForImageTextToText, config
    if causal is None:
        raise BadInputError(f"{name} is a {config.model_type} model, not a causal one. Try {SMALL_MODEL}.")
    return AutoModelForCausalLM, config


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise RunError(f"{name} does not fit in the device's memory. Try --quantize 4bit.") from None
    except Exception as error:  # The loaders raise many types, all meaning that this name gives no usable model.
        raise BadInputError(f"Cannot load the model {name!r}: {_reason_and_fix(name, error)}.") from error


def _reason_and_fix(name: str, error: Exception) -> str:
    cause = error.__cause__ or error.__context__
    fix = f"Give a Hugging Face model's name, such as {SMALL_MODEL}, or a folder with its config and weights"
    if isinstance(error, CheckpointError):
        return str(error)
    if isinstance(cause, GatedRepoError):
        return "it is gated. Ask for access on its Hugging Face page, then run `hf auth login`"
    if isinstance(error, SafetensorError | FileNotFoundError):
        return f"a file is missing or damaged ({first_sentence(error)}). Download it again; in a clone, `git lfs pull`"
    if not isinstance(cause, RepositoryNotFoundError) and (kind := other_kind(name)):
        return kind
    if isinstance(cause, RepositoryNotFoundError | HFValidationError):
        return f"there is no such folder, and no such model on Hugging Face. {fix}"
    return f"{first_sentence(error)}. {fix}"
