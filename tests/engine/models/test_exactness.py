"""Every score must equal a plain full forward pass of the unmodified model."""

import asyncio
from itertools import takewhile

import pytest
import torch

from engine.analysis.export import write_adapter
from engine.core.prompt import Prompt
from engine.core.records import Step, top_action
from engine.models.drafts import Drafter
from engine.models.local.loading import LocalModel
from envs.protocol import Observation

from helpers import ALWAYS_RIGHT, full_pass_logprob, reference_model, run_with, worst_error

FAST = ["llama", "qwen2", "qwen2-mixed", "mistral", "mistral-sliding", "qwen3", "smollm3", "gemma3", "gpt2"]
SHELVES = ["go to shelf 1", "go to shelf 12", "go to shelf 2", "turn left", "drop"]


def blank_step():
    return Step(0, Observation("", "", ()))


def opening(model, text):
    return Prompt((model.chat.encode(model.chat.opening("Be brief.") + "Task:", ""), model.chat.encode(text)))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAST)
async def test_scores_hold_over_many_steps_and_dropped_history(store, tiny, family):
    (episode,), agent = await run_with(store, model=tiny(family), task="test/unlock/1", max_context=1700, gate="always")
    assert agent.actor.slow_because is None
    assert len(episode.steps) == 30
    assert episode.steps[-1].dropped_turns > 0
    assert max(len(step.prompt.tokens) for step in episode.steps) <= 1700
    assert worst_error(reference_model(tiny(family)), episode.steps) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("family", [*FAST, "bloom"])
async def test_scores_hold_after_an_update(store, tiny, family, tmp_path):
    flags = ALWAYS_RIGHT | {"episodes": 2, "sft_every": 1, "sft_steps": 2, "learning_rate": 0.01}
    (first, second), _ = await run_with(store, model=tiny(family), **flags)
    adapter = store.adapter(first.run, 1)
    (tmp_path / "adapter_config.json").write_text(adapter.config)
    (tmp_path / "adapter_model.safetensors").write_bytes(adapter.weights)
    assert worst_error(reference_model(tiny(family)), first.steps) < 1e-4
    assert worst_error(reference_model(tiny(family), tmp_path), second.steps) < 1e-4
    assert worst_error(reference_model(tiny(family)), second.steps) > 0.01


async def test_a_real_model_is_exact_with_dropped_history(store, smol):
    flags = {"task": "test/unlock/1", "max_context": 520, "max_steps": 10, "gate": "never"}
    (episode,), _ = await run_with(store, model=smol, **flags)
    steps = episode.steps
    after_drop = next(step for step in steps if step.dropped_turns)
    assert worst_error(reference_model(smol), [steps[after_drop.number - 1], after_drop, steps[-1]]) < 1e-4


@pytest.mark.slow
async def test_an_exported_adapter_gives_the_actors_scores(store, tiny, tmp_path):
    (episode,), agent = await run_with(store, model=tiny(), sft_every=1, learning_rate=0.01, **ALWAYS_RIGHT)
    write_adapter(store, episode.run, tmp_path / "adapter")
    step = episode.steps[0]
    (scored,) = await agent.episode_models().actor.call(step).score(step.prompt, ["drop"])
    expected = full_pass_logprob(reference_model(tiny(), tmp_path / "adapter"), step.prompt.tokens, scored.token_ids)
    assert scored.logprob == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("number", "other"), [("12", "1"), ("1", "12")])
async def test_an_action_can_beat_its_own_prefix(smol, number, other):
    model = LocalModel(smol, "cpu", "float32")
    asked = f" go to shelf {number}{model.chat.to_assistant}Action:"
    example = f" go to desk 3{model.chat.to_assistant}Action: go to desk 3{model.chat.end_of_turn}{model.chat.to_user}"
    prompt = opening(model, f"{example}Task:{asked}")
    scores = (
        await model.session("actor", 999)
        .call(blank_step())
        .score(prompt, [f"go to shelf {other}", f"go to shelf {number}"])
    )
    assert top_action(scores).text == f"go to shelf {number}"


@pytest.mark.slow
@pytest.mark.parametrize("family", [*FAST, "bloom"])
async def test_generation_is_the_models_own_greedy_text(tiny, family):
    model = LocalModel(tiny(family), "cpu", "float32")
    prompt = opening(model, " go to the red key, then pick up a green ball")
    written = await model.session("actor", 999, Drafter()).call(blank_step()).generate(prompt, 12, stop="")
    ids = torch.tensor([prompt.tokens])
    expected = reference_model(tiny(family)).generate(ids, max_new_tokens=12, do_sample=False)[0, ids.shape[1] :]
    assert len(written.tokens) >= 3
    assert list(written.tokens) == list(takewhile(lambda token: token not in model.chat.special_ids, expected.tolist()))


def test_an_architecture_without_tree_masks_says_so(tiny):
    assert "tree mask" in LocalModel(tiny("bloom"), "cpu", "float32").slow_because


@pytest.mark.parametrize("family", ["llama", "mistral-sliding"])
async def test_episodes_waiting_together_share_passes_and_get_their_own_answers(tiny, family):
    model = LocalModel(tiny(family), "cpu", "float32")
    passes, run = [], model.backend._run
    model.backend._run = lambda *given: passes.append(1) or run(*given)

    async def think_and_score(text):
        call, prompt = model.session("actor", 999).call(blank_step()), opening(model, text)
        thought, written = await call.generate_line(prompt, 4, then="\nAction:")
        return thought, [action.logprob for action in await call.score(prompt.then(written), SHELVES)]

    texts = [" go to the red key", " pick up a green ball after you open the grey door", " drop"]
    together = await asyncio.gather(*map(think_and_score, texts))
    # One for the stem that they share, four for the thoughts, and one for the actions.
    assert 2 <= len(passes) <= 6
    for text, (thought, logprobs) in zip(texts, together, strict=True):
        assert await think_and_score(text) == (thought, pytest.approx(logprobs, abs=1e-4))


@pytest.mark.slow
@pytest.mark.parametrize("always_think", [True, False])
async def test_a_token_is_computed_once(store, tiny, always_think):
    flags = {"episodes": 2, "task_type": "unlock", "demos": 2, "max_steps": 5, "gate": "never", "speculate": False}
    # In a batch, whichever episode asks first pays for the prefix.
    (first, second), agent = await run_with(store, model=tiny(), batch=1, always_think=always_think, **flags)

    def needed(episode):
        """The last prompt holds every position but those of the actions and the cues that were not taken."""
        steps = episode.steps
        unused_cues = ["Action:" if step.thought is not None else "Thought:" for step in steps if not always_think]
        cues = sum(len(agent.actor.chat.encode(cue, "\n").tokens) - 1 for cue in unused_cues)
        nodes = sum(len({a.token_ids[:n] for a in s.scores for n in range(1, len(a.token_ids))}) for s in steps)
        taken = sum(len(a.token_ids) - 1 for s in steps[:-1] for a in s.scores if a.text == s.action)
        return len(steps[-1].prompt.tokens) + nodes - taken + cues

    stem = len(first.steps[0].prompt.fragments[0].tokens)
    assert sum(step.computed_tokens for step in first.steps) == needed(first)
    assert sum(step.computed_tokens for step in second.steps) == needed(second) - stem
