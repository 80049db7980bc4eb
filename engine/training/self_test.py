"""Try scoring, generation and training on a device, against the model's own plain forward pass."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers.modeling_layers import GradientCheckpointingLayer

from engine.core.prompt import Prompt
from engine.core.records import Step
from engine.core.segments import Pack, Segment
from engine.core.settings import Settings
from engine.models.drafts import Drafter
from engine.models.local.fast import FastBackend
from engine.models.local.loading import LocalModel
from engine.models.local.plain import PlainBackend
from engine.models.local.random_model import write_random_model
from engine.models.local.trial import tolerance
from engine.training.trainer import Trainer
from envs.errors import BadInputError, first_sentence
from envs.protocol import Observation

# Heads of a real model's size, so that a card chooses the kernels that it would for one.
_TINY = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 512,
    "initializer_range": 0.05,
}
_ACTIONS = [f"go to {place} {number}" for place in ("shelf", "drawer", "cabinet") for number in range(1, 11)]
_ROOM = f"You may {', '.join(_ACTIONS)}."
_BATCH, _TOKENS = 3, 24
# A step that suits a large model moves a small one's loss by less than bfloat16's rounding, so the steps grow.
_LEARNING_RATES = (1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 5e-3, 5e-3)
_CLEAR_FALL = 0.05
# For the error of a gradient, relative to its length.
_GRADIENT_TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.25, torch.int8: 0.25}


async def self_test(
    name: str | None, settings: Settings, on_progress: Callable[[str, float], None]
) -> dict[str, tuple[bool, str]]:
    """Whether each check passed, and its figures. With no model's name it uses a tiny random one."""
    with TemporaryDirectory() as folder:
        on_progress("Loading the model", 0)
        location = name or write_random_model(Path(folder), _TINY, [_ROOM])
        model = LocalModel(location, settings.device, settings.dtype, settings.quantize)
        path = f"the slow exact path, because {model.slow_because}" if model.slow_because else "the fast path"
        results, trial = {"model": (True, f"{name or 'a tiny random model'} takes {path}")}, _Trial(model, settings)
        checks = {"scoring": trial.scoring, "generation": trial.generation, "training": trial.training}
        for done, (check, run) in enumerate(checks.items(), 1):
            on_progress(f"Trying {check}", done / (len(checks) + 1))
            try:
                results[check] = await run()
            except BadInputError:
                raise
            except Exception as error:  # Whatever a device raises is what this is here to find.
                results[check] = False, f"{type(error).__name__}: {first_sentence(error)}"
    return results


@dataclass(frozen=True)
class _Trial:
    model: LocalModel
    settings: Settings

    async def scoring(self) -> tuple[bool, str]:
        """The second step of an episode, so that the cache takes part."""
        chat, session, step = self.model.chat, self.model.session("actor", self.settings.max_context), _step()
        prompt = self._prompt()
        await session.call(step).score(prompt, _ACTIONS)
        prompt = prompt.then(
            chat.action(_ACTIONS[0]), chat.encode(f"{chat.to_user}It is empty.{chat.to_assistant}Action:")
        )
        scores, started = await session.call(step).score(prompt, _ACTIONS), time.perf_counter()
        errors = []
        for action in (sample := scores[::10]):
            expected = await self._plain_logprobs(prompt, action.token_ids)
            errors += [
                ours - row[token]
                for ours, row, token in zip(action.token_logprobs, expected, action.token_ids, strict=True)
            ]
        ours, plain = step.usage[-1].seconds, (time.perf_counter() - started) / len(sample) * len(scores)
        ok, off = self._judge(errors)
        return ok, f"{len(scores)} actions in {ours * 1000:,.0f} ms, {plain / ours:.0f}x a pass an action; {off}"

    async def generation(self) -> tuple[bool, str]:
        """A batch writes the same text twice, so that the second time is drafted from the first."""
        drafter, step, errors = Drafter(), _step(), []
        sessions = [self.model.session("actor", self.settings.max_context, drafter) for _ in range(_BATCH)]
        prompt, rates = self._prompt().then(self.model.chat.encode(f" {', '.join(_ACTIONS[:3])},")), []
        for session in sessions:
            await session.call(step).score(prompt, _ACTIONS[:1])
        for _ in range(2):
            started = time.perf_counter()
            *_, written = await asyncio.gather(*(one.call(step).generate(prompt, _TOKENS, stop="") for one in sessions))
            rates.append(f"{_BATCH * len(written.tokens) / (time.perf_counter() - started):,.0f} tokens/s")
            expected = await self._plain_logprobs(prompt, written.tokens)
            # A token is right if the plain pass gives it the same probability, and no other token a higher one.
            for ours, row, token in zip(written.logprobs, expected, written.tokens, strict=True):
                errors.append(abs(ours - row[token]) + row.max() - row[token])
        if not errors:
            return False, "the model ended its turn at once, so there was nothing to check"
        ok, off = self._judge(errors)
        return ok, f"in a batch of {_BATCH}, {rates[0]} on new text and {rates[1]} on text seen before; {off}"

    async def training(self) -> tuple[bool, str]:
        """Optimiser steps until the loss has clearly fallen, and then a gradient against the plain path's."""
        work, prompt = self.model.scheduler.work, self._prompt().tokens
        answers = [prompt + self.model.chat.action(action).tokens for action in _ACTIONS[::15]]
        pack = Pack.of([Segment(tokens, tuple(range(len(prompt), len(tokens))), 1) for tokens in answers])
        trainer = await work(Trainer, self.model, self.settings, None, 0)
        losses, started = [await trainer.learn([pack], _LEARNING_RATES[0])], time.perf_counter()
        for learning_rate in _LEARNING_RATES[1:]:
            losses.append(await trainer.learn([pack], learning_rate))
            if losses[-1] < (1 - _CLEAR_FALL) * losses[0]:
                break
        rate = trainer.training_tokens * (1 - 1 / len(losses)) / (time.perf_counter() - started)
        error, allowed = await work(self._gradient_error, pack), _GRADIENT_TOLERANCES[self.model.network.precision]
        detail = f"{rate:,.0f} tokens/s; training took the loss from {losses[0]:.3f} to {losses[-1]:.3f}"
        return losses[-1] < losses[0] and error <= allowed, f"{detail}; gradient off by {error:.1e} (limit {allowed:g})"

    def _prompt(self) -> Prompt:
        chat = self.model.chat
        task = f" Find the mug. {_ROOM}{chat.to_assistant}Action:"
        return Prompt((chat.encode(chat.opening(f"You are in a room. {_ROOM}") + "Task:", ""), chat.encode(task)))

    def _judge(self, errors: Sequence[Tensor]) -> tuple[bool, str]:
        error, allowed = torch.tensor(errors).abs().mean().item(), tolerance(self.model.network)
        return error <= allowed, f"log-probabilities off by {error:.1e} (limit {allowed:g})"

    async def _plain_logprobs(self, prompt: Prompt, tokens: tuple[int, ...]) -> Tensor:
        """The distribution before each token, from one pass with no cache and no tree."""

        def run() -> Tensor:
            network = self.model.network
            with self._own_attention(), torch.inference_mode():
                logits: Tensor = network.module(input_ids=network.tensor(prompt.tokens + tokens)[None]).logits
                return logits[0, len(prompt.tokens) - 1 : -1].float().log_softmax(-1).cpu()

        return await self.model.scheduler.work(run)

    def _gradient_error(self, pack: Pack) -> float:
        network = self.model.network
        labels = network.tensor([part.tokens[target] for part in pack.segments for target in part.targets])

        def gradient(backend: FastBackend | PlainBackend) -> Tensor:
            # A layer is checkpointed only in training mode. Its parts stay out of it, so that nothing drops out.
            for part in network.module.modules():
                part.training = isinstance(part, GradientCheckpointingLayer)
            logits = backend.predict(pack, checkpointed=True)[0].float()
            loss = cross_entropy(logits, labels.to(logits.device), reduction="sum")
            parts = torch.autograd.grad(loss, list(network.adapter_parameters().values()))
            return torch.cat([part.flatten().cpu() for part in parts])

        ours = gradient(self.model.backend)
        with self._own_attention():
            expected = gradient(PlainBackend(network))
        return float((ours - expected).norm() / expected.norm())

    @contextmanager
    def _own_attention(self) -> Iterator[None]:
        module = self.model.network.module
        ours = module.config._attn_implementation
        module.set_attn_implementation(
            ours if self.model.slow_because else "sdpa" if module._supports_sdpa else "eager"
        )
        try:
            yield
        finally:
            module.set_attn_implementation(ours)


def _step() -> Step:
    return Step(0, Observation("", "", ()))
