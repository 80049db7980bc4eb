"""Several ways on from one prompt share its cache, and each must get what it would get alone."""

import random
from collections import Counter

import pytest
import torch

from engine.core.prompt import Fragment, Prompt
from engine.models.local import cache, stack
from engine.models.local.loading import LocalModel
from engine.models.local.logits import LogitRows, read
from engine.models.requests import Branch, CacheSlot, Request, Sampling

from helpers import full_pass_logprob, reference_model


def prompt_of(tokens):
    return Prompt((Fragment("", tuple(range(10, 40))), Fragment("", tuple(tokens))))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama", "mistral-sliding", "bloom"])
def test_any_sequence_of_requests_is_exact(tiny, family):
    model, reference, draw = LocalModel(tiny(family), "cpu", "float32"), reference_model(tiny(family)), random.Random(0)
    slot, history, chains = CacheSlot(), (), [()]

    def some(most):
        return tuple(draw.choices([50, 51], k=draw.randint(1, most)))

    for _ in range(40):
        if draw.random() < 0.25:
            history, chains = history + draw.choice(chains), [(), some(3)]
        else:
            chains = [draw.choice(chains) + some(2)[: draw.randint(0, 2)] for _ in range(3)]
        prompt = prompt_of(history)
        branches = [Branch(chain, [some(3) for _ in range(draw.randint(0, 2))]) for chain in chains]
        (reply,) = model.backend.answer([Request(prompt, slot, None, branches)])
        for branch, got in zip(branches, reply.predictions, strict=True):
            actions = [(got.token,), *branch.continuations]
            expected = [full_pass_logprob(reference, prompt.tokens + branch.tokens, action) for action in actions]
            assert [got.logprob, *map(sum, got.logprobs)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama", "mistral-sliding"])
def test_stacked_caches_are_exact_as_episodes_come_go_and_outgrow_their_rows(tiny, family, monkeypatch):
    # Only torch's operators stack the caches.
    monkeypatch.setattr("engine.models.local.network.suits_kernels", lambda module: False)
    for module in (cache, stack):
        monkeypatch.setattr(module, "SPARE_POSITIONS", 6)
    backend, reference, draw = (
        LocalModel(tiny(family), "cpu", "float32").backend,
        reference_model(tiny(family)),
        random.Random(0),
    )
    episodes, stacked = [(CacheSlot(), ()) for _ in range(6)], 0
    for _ in range(25):
        episodes[draw.randrange(6)] = CacheSlot(), ()
        chosen = draw.sample(range(6), draw.randint(1, 6))
        for place in chosen:
            slot, history = episodes[place]
            episodes[place] = slot, history + tuple(draw.choices([50, 51], k=draw.randint(1, 9)))
        branches = [Branch((), [(50, 51, 50), (51, 51)]), Branch((51,))]
        requests = [
            Request(prompt_of(episodes[at][1]), episodes[at][0], None, branches[: draw.randint(1, 2)]) for at in chosen
        ]
        for request, reply in zip(requests, backend.answer(requests), strict=True):
            stacked += request.slot.cache.is_view
            expected = [full_pass_logprob(reference, request.prompt.tokens, one) for one in branches[0].continuations]
            assert list(map(sum, reply.predictions[0].logprobs)) == pytest.approx(expected, abs=1e-4)
    assert stacked > 40


def test_a_growing_branch_costs_only_its_new_token(tiny):
    backend, slot = LocalModel(tiny(), "cpu", "float32").backend, CacheSlot()

    def cost(history, *chains):
        return backend.answer([Request(prompt_of(history), slot, None, list(map(Branch, chains)))])[0].computed_tokens

    assert [cost((), ()), cost((), (5,), (6,)), cost((), (5, 7), (6, 7)), cost((6, 7, 8), ())] == [30, 2, 2, 1]


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [(1, 1, [0.6, 0.3, 0.1]), (0.5, 1, [0.783, 0.196, 0.022]), (1, 0.8, [0.667, 0.333, 0])],
)
def test_samples_follow_the_distribution(temperature, top_p, expected):
    logits = torch.tensor([[0.6, 0.3, 0.1] + [1e-12] * 30]).log()
    readings = [LogitRows(Branch(sampling=Sampling(seed, temperature, top_p)), 0, []) for seed in range(2000)]
    counts = Counter(prediction.token for prediction in read(logits, [0], readings))
    assert [counts[token] / 2000 for token in range(3)] == pytest.approx(expected, abs=0.03)
