"""Other ways to score a step's actions. A peer that is given a sample scales its time up to all of them."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer, DynamicCache, PreTrainedModel

from benchmarks.support.figures import clock
from benchmarks.support.ours import Trial
from benchmarks.support.plain import full_pass, summed_logprob
from benchmarks.support.recorded import RecordedStep, evenly_spaced
from envs.errors import BadInputError


def full_passes(plain: PreTrainedModel, sample: int, step: RecordedStep) -> Trial:
    """The authors' way: no cache, and logits at every position."""
    places, started = evenly_spaced(range(len(step.actions)), sample), clock()
    logprobs = {place: full_pass(plain, step.prompt.tokens, step.continuations[place].tokens) for place in places}
    return Trial((clock() - started) * len(step.actions) / len(places), logprobs)


class LmEval:
    """lm-eval's Hugging Face `loglikelihood`, at whichever batch size is fastest on the first step it is given."""

    def __init__(self, plain: PreTrainedModel, sample: int, batch_sizes: Sequence[int]) -> None:
        try:
            from lm_eval.models.huggingface import HFLM
        except ImportError:
            raise BadInputError("lm-eval is missing. Install the bench extra, or leave it out of --peers.") from None
        tokenizer, self._sample = AutoTokenizer.from_pretrained(plain.name_or_path), sample
        self._harnesses = {
            size: HFLM(plain, backend="causal", tokenizer=tokenizer, batch_size=size, add_bos_token=False)
            for size in batch_sizes
        }

    def __call__(self, step: RecordedStep) -> Trial:
        trials = {size: self._time(harness, size, step) for size, harness in self._harnesses.items()}
        best = min(trials, key=lambda size: trials[size].seconds)
        if len(trials) > 1:
            tried = ", ".join(f"{size}: {trial.seconds:.3g} s" for size, trial in trials.items())
            print(f"    lm-eval by batch size ({tried}) goes on with {best}")
        self._harnesses = {best: self._harnesses[best]}
        return trials[best]

    def _time(self, harness: Any, size: int, step: RecordedStep) -> Trial:
        from lm_eval.api.instance import Instance

        places = evenly_spaced(range(len(step.actions)), ceil(self._sample / size) * size)
        requests = [Instance("loglikelihood", {}, (step.prompt.text, step.continuations[at].text), at) for at in places]
        started = clock()
        answers = harness.loglikelihood(requests, disable_tqdm=True)
        seconds = (clock() - started) * len(step.actions) / len(places)
        return Trial(seconds, {place: logprob for place, (logprob, _) in zip(places, answers, strict=True)})


class CachedPeers:
    """These start with as much of the context in transformers' own cache as the engine has in its."""

    def __init__(self, plain: PreTrainedModel) -> None:
        self._plain = plain
        self._tokens: tuple[int, ...] = ()
        self._layers: list[tuple[Tensor, Tensor]] = []

    @torch.inference_mode()
    def padded_batch(self, step: RecordedStep) -> Trial:
        """One pass for the rest of the context, and one for the actions as a padded batch."""
        cache = self._cache(step)
        started = clock()
        new = self._tensor(step.prompt.tokens[step.cached :])[None]
        first = self._plain(input_ids=new, cache=cache, logits_to_keep=1).logits[0]
        for layer in _layers(cache):
            # Views are cheaper than the copies that `batch_repeat_interleave` would make.
            layer.keys = layer.keys.expand(len(step.actions), -1, -1, -1)
            layer.values = layer.values.expand(len(step.actions), -1, -1, -1)
        # Padding comes last, where causal attention hides it without a mask.
        padded = pad_sequence([self._tensor(action.tokens[:-1]) for action in step.continuations], batch_first=True)
        rest = self._plain(input_ids=padded, cache=cache).logits
        logprobs = {
            place: summed_logprob(torch.cat([first, rest[place]]), action.tokens)
            for place, action in enumerate(step.continuations)
        }
        return Trial(clock() - started, logprobs)

    @torch.inference_mode()
    def bare_pass(self, step: RecordedStep) -> Trial:
        """Only the forward pass is timed. It has no tree mask, so only the first action's score is a true one."""
        cache, tree = self._cache(step), step.tree
        new = self._tensor([*step.prompt.tokens[step.cached :], *tree])[None]
        started = clock()
        logits = self._plain(input_ids=new, cache=cache, logits_to_keep=len(tree) + 1).logits[0]
        return Trial(clock() - started, {0: summed_logprob(logits, step.continuations[0].tokens)})

    def _cache(self, step: RecordedStep) -> DynamicCache:
        if self._tokens != (tokens := step.prompt.tokens[: step.cached]):
            read = DynamicCache()
            self._plain(input_ids=self._tensor(tokens)[None], cache=read, logits_to_keep=1)
            self._tokens, self._layers = tokens, [(layer.keys, layer.values) for layer in _layers(read)]
        cache = DynamicCache()
        for index, (keys, values) in enumerate(self._layers):
            cache.update(keys, values, index)
        return cache

    def _tensor(self, tokens: Sequence[int]) -> Tensor:
        return torch.tensor(tokens, device=self._plain.device)


def _layers(cache: DynamicCache) -> list[Any]:
    return cache.layers
