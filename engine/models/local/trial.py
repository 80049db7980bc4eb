"""Decide at load time whether a model can take the fast path, by trying it against the plain one."""

import torch
from torch import Tensor

from engine.core.prompt import Fragment, Prompt
from engine.models.local.attention import TREE_ATTENTION, Layout, PackedSequence
from engine.models.local.fast import FastBackend
from engine.models.local.network import Network
from engine.models.local.plain import PlainBackend
from engine.models.requests import Backend, Branch, CacheSlot, Request
from envs.errors import RunError, first_sentence

# For the mean difference in a token's log-probability. In 16 or 8 bits, a few times what rounding gives on SmolLM2.
_TOLERANCES = {torch.float32: 1e-4, torch.float16: 0.05, torch.bfloat16: 0.3, torch.int8: 0.3}


def tolerance(network: Network) -> float:
    return _TOLERANCES[network.precision]


def enable_fast_path(network: Network) -> str | None:
    """Switch the model to tree attention if that gives its plain scores. Otherwise leave it, and say why not."""
    module = network.module
    config = module.config.get_text_config()
    layer_types = set(getattr(config, "layer_types", None) or ())
    if unusual := layer_types - {"full_attention", "sliding_attention"}:
        return f"it has {', '.join(sorted(unusual))} layers"
    if "longrope" in str(getattr(config, "rope_parameters", "")):
        return "its position encoding changes with the length of the text"
    slides = "sliding_attention" in layer_types if layer_types else bool(getattr(config, "sliding_window", None))

    original, expected = module.config._attn_implementation, _trial_scores(PlainBackend(network))
    if not expected.isfinite().all():
        raise RunError(f"{module.name_or_path} gives scores that are not finite numbers. Try --dtype float32.")
    try:
        module.set_attn_implementation(TREE_ATTENTION)
        obstacle = _misses_windows(network, slides) or _disagreement(network, expected)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # An architecture that does not fit can fail in any way; the plain path has just worked.
        obstacle = f"its attention cannot take a tree mask ({type(error).__name__}: {first_sentence(error)})"
    if obstacle:
        module.set_attn_implementation(original)
    return obstacle


@torch.inference_mode()
def _misses_windows(network: Network, slides: bool) -> str | None:
    """The trial's text is shorter than any window, so this checks apart that the layers tell us of theirs."""
    layout = Layout([PackedSequence((1, 2))])
    network.module(input_ids=network.tensor(layout.tokens)[None], use_cache=False, layout=layout)
    if not layout.windows:
        return "its attention cannot take a tree mask"
    return None if slides == any(layout.windows) else "its layers do not name their sliding window"


def _disagreement(network: Network, expected: Tensor) -> str | None:
    error = (_trial_scores(FastBackend(network)) - expected).abs().mean().item()
    if error <= (allowed := tolerance(network)):
        return None
    return f"its scores under a tree mask are off by {error:.2g}, where rounding explains {allowed:g}"


def _trial_scores(backend: Backend) -> Tensor:
    """Score a small tree twice, the second time after one of its branches, so that the cache takes part."""
    slot, continuations = CacheSlot(), [(20, 21, 22), (20, 23, 24), (25, 26, 27)]
    first = Prompt((Fragment("", tuple(range(10, 18))),))
    prompts = [first, first.then(Fragment("", (*continuations[1], 28)))]
    replies = [backend.answer([Request(prompt, slot, None, [Branch((), continuations)])])[0] for prompt in prompts]
    return torch.tensor([reply.predictions[0].logprobs for reply in replies])
