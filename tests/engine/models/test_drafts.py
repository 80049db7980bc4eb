"""Drafts may change how many passes a text takes, and nothing else."""

import asyncio
import random
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.core.prompt import Fragment, Prompt
from engine.core.records import Step
from engine.models.drafts import Drafter, searchable
from engine.models.generation import Sampler
from engine.models.local.loading import LocalModel
from envs.protocol import Observation

from commands import objects, sag
from helpers import result_of, run_with

ACTIONS = ["go to shelf 1", "go to shelf 12", "drop"]


@cache
def loaded(folder):
    return LocalModel(folder, "cpu", "float32")


async def play(model, drafter, prompts, temperature, limit, stop):
    """Each prompt in an episode of its own, all at once: a thought, its scores, two samples, and three branches."""

    async def episode(number, tokens):
        session, step = model.session("actor", 999, drafter), Step(0, Observation("", "", ()))
        prompt, call = Prompt((Fragment("", (10, 11)), Fragment("", tuple(tokens)))), session.call(step)
        thought, fragment = await call.generate_line(prompt, limit, then="\nAction:", actions=ACTIONS)
        scores = await call.score(prompt.then(fragment), ACTIONS)

        async def sample(call, seed):
            sampler = Sampler(random.Random(seed), temperature, top_p=0.9)
            first = await call.generate(prompt, limit, stop=stop, sampler=sampler)
            return [first, await call.generate(prompt.then(first.then(" ")), limit, stop=stop, sampler=sampler)]

        texts = await sample(session.call(step), number)
        texts += [text for pair in await session.map_branches(step, prompt, sample, range(3)) for text in pair]
        logprobs = [*(one.logprob for one in scores), *(value for text in texts for value in text.logprobs)]
        return (thought, [(text.tokens, text.rest) for text in texts], step.tokens), logprobs, step

    return await asyncio.gather(*(episode(*numbered) for numbered in enumerate(prompts)))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama", "mistral-sliding", "gpt2"])
@settings(max_examples=12)
@given(
    prompts=st.lists(st.lists(st.integers(20, 24), min_size=1, max_size=30), min_size=1, max_size=4),
    temperature=st.sampled_from([0, 0.3, 1.0]),
    limit=st.integers(1, 10),
    stop=st.sampled_from(["\n", "e", ""]),
)
def test_drafts_change_no_output_greedy_or_sampled_at_any_batch(tiny, family, prompts, temperature, limit, stop):
    model, drafter = loaded(tiny(family)), Drafter()
    plain = asyncio.run(play(model, None, prompts, temperature, limit, stop))
    # The first time most drafts miss. After that they have seen the texts.
    for _ in range(3):
        drafted = asyncio.run(play(model, drafter, prompts, temperature, limit, stop))
        for (texts, logprobs, _), (expected, expected_logprobs, _) in zip(drafted, plain, strict=True):
            assert texts == expected
            assert logprobs == pytest.approx(expected_logprobs, abs=1e-4)


async def test_a_familiar_thought_and_its_actions_take_one_pass(tiny):
    model, drafter, passes = LocalModel(tiny(), "cpu", "float32"), Drafter(), []
    answer = model.backend.answer
    model.backend.answer = lambda requests: passes.append(1) or answer(requests)
    prompt = Prompt((model.chat.encode("Task: go to the red key\nThought:"),))
    for _ in range(8):
        passes.clear()
        step = Step(0, Observation("", "", ()))
        call = model.session("actor", 999, drafter).call(step)
        _, fragment = await call.generate_line(prompt, 6, then="\nAction:", actions=ACTIONS)
        await call.score(prompt.then(fragment), ACTIONS)
    assert (len(passes), step.usage[0].generation_passes, step.usage[0].generated_tokens) == (1, 1, 6)


def test_drafting_stops_where_it_misses_and_starts_again_where_it_would_hit():
    drafter, draw, text, drafted = Drafter(), random.Random(0), searchable(range(50)), []
    for token in [*draw.choices(range(50), k=400), *list(range(100, 110)) * 30]:
        drafted.append(len(drafter.draft(text, 0.15, ends=lambda path: False)) - 1)
        drafter.learn(text, token)
        text += chr(token)
    assert sum(drafted[200:400]) < 20
    assert min(drafted[-50:]) >= 8


async def test_the_starters_thoughts_take_few_passes_and_stay_the_same(store, smol):
    flags = {"adapter": "starter", "task": "train/goto/7", "max_steps": 4, "gate": "never", "thought_tokens": 48}
    plain, _ = await run_with(store, speculate=False, **flags)
    drafted, _ = await run_with(store, **flags)
    assert result_of(drafted) == result_of(plain)
    without, with_drafts = (run["tokens_per_pass"] for run in objects(sag("runs --json"))[0]["runs"])
    assert without == 1
    assert with_drafts > 1.5
