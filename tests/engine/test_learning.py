import random
from itertools import islice

import pytest
import torch

from engine.analysis.export import write_adapter
from engine.config.options import build_settings
from engine.core.events import Choose, Driver, Updated
from engine.core.learning_rate import with_learning_rate
from engine.core.segments import Pack, Segment, packs
from engine.models.local.loading import LocalModel
from engine.training import trainer as training
from engine.training.buffer import batches, segments_of
from envs.errors import BadInputError

from helpers import ALWAYS_RIGHT, full_pass_logprob, reference_model, run_with, worst_error

pytestmark = pytest.mark.slow


def executed(step):
    return next(action for action in step.scores if action.text == step.action)


async def test_an_update_of_a_real_model(store, smol, tmp_path):
    # The first task cannot be won in three steps, and the other two can.
    tasks = ["test/unlock/1", "test/goto/3", "test/goto/5"]
    flags = ALWAYS_RIGHT | {"task": tasks, "episodes": 3, "max_steps": 3, "sft_every": 1, "sft_steps": 3}
    first_adapter = tmp_path / "adapter"

    class KeepFirstAdapter(Driver):
        async def notice(self, event):
            if isinstance(event, Updated) and event.update.version == 1:
                write_adapter(store, 1, first_adapter)

    (lost, won, later), agent = await run_with(store, KeepFirstAdapter(), model=smol, **flags)
    assert [episode.ending for episode in (lost, won, later)] == ["step_limit", "success", "success"]
    assert [episode.adapter_version for episode in (lost, won, later)] == [0, 0, 1]
    assert [update.pairs for update in store.updates(1)] == [len(won.steps), len(won.steps) + len(later.steps)]

    assert worst_error(reference_model(smol), won.steps[-1:]) < 1e-3
    tuned = reference_model(smol, first_adapter)
    assert worst_error(tuned, later.steps[-1:]) < 1e-3
    for step in won.steps:
        assert full_pass_logprob(tuned, step.prompt.tokens, executed(step).token_ids) > executed(step).logprob

    def critic_logits(model):
        model.network.select("critic")
        with torch.no_grad():
            return model.backend.predict(Pack.of([Segment(won.steps[0].prompt.tokens, (5, 100), 1)]))[0]

    assert torch.equal(critic_logits(agent.actor), critic_logits(LocalModel(smol, "cpu", "float32")))


async def test_the_critic_role_is_blind_to_the_adapter(store, tiny):
    (episode,), agent = await run_with(store, model=tiny(), sft_every=1, learning_rate=0.01, **ALWAYS_RIGHT)
    step = episode.steps[0]

    async def logprobs(role):
        scores = await agent.actor.session(role, 9999).call(step).score(step.prompt, step.observation.actions)
        return [action.logprob for action in scores]

    before = pytest.approx([action.logprob for action in step.scores], abs=1e-4)
    assert await logprobs("actor") != before
    assert await logprobs("critic") == before
    assert await logprobs("actor") != before


async def test_updates_come_every_k_successes_and_are_repeatable(store, tiny):
    flags = ALWAYS_RIGHT | {"model": tiny(), "episodes": 5, "sft_every": 2, "sft_steps": 2, "keep_adapters": "last"}
    episodes, _ = await run_with(store, **flags)
    await run_with(store, **flags)
    assert [episode.adapter_version for episode in episodes] == [0, 0, 1, 1, 2]
    assert [(update.after_episode, update.episodes) for update in store.updates(1)] == [(1, 2), (3, 4)]
    assert store.adapter(1, 2).weights == store.adapter(2, 2).weights
    with pytest.raises(BadInputError, match="was not kept"):
        store.adapter(1, 1)


@pytest.mark.parametrize("family", ["llama", "mistral-sliding", "gpt2"])
@pytest.mark.parametrize("checkpointing", [False, True])
async def test_the_first_loss_is_what_scoring_gave_the_same_actions(store, tiny, family, checkpointing, monkeypatch):
    if checkpointing:
        monkeypatch.setattr(training, "_activation_budget", lambda device: 0)
    flags = ALWAYS_RIGHT | {"task": "test/unlock/1", "max_context": 1000, "sft_every": 1, "sft_pairs": 99}
    (episode,), agent = await run_with(store, model=tiny(family), sft_steps=2, **flags)
    logprobs = [logprob for step in episode.steps for logprob in executed(step).token_logprobs]
    (update,) = store.updates(episode.run)
    assert update.losses[0] == pytest.approx(-sum(logprobs) / len(logprobs), abs=1e-4)
    assert update.losses[1] < update.losses[0]
    segments = segments_of(episode, agent.actor.chat, with_thoughts=False)
    assert len(segments) == len({step.dropped_turns for step in episode.steps}) > 1


async def test_a_rationale_stands_in_for_the_thought_where_the_critic_overruled(store, tiny):
    (episode,), agent = await run_with(store, model=tiny(), **ALWAYS_RIGHT | {"task": "test/unlock/1"})
    chat = agent.actor.chat
    overruled = [step for step in episode.steps if step.action != step.actor_action]
    segments = segments_of(episode, chat, with_thoughts=True)
    assert sum(segment.pairs for segment in segments) == len(episode.steps)
    learned = [chat.decode([segment.tokens[at] for at in segment.targets]) for segment in segments[-len(overruled) :]]
    assert learned == [f"Thought: {step.critique.rationale}\nAction: {step.action}<|im_end|>" for step in overruled]


@pytest.mark.parametrize(("asked", "updates"), [(False, 0), (True, 1)])
async def test_steered_successes_train_only_when_asked(store, tiny, asked, updates):
    class FollowExpert(Driver):
        async def steer_action(self, step):
            return Choose(step.expert_action)

    flags = {"task": "test/unlock/1", "gate": "never", "sft_every": 1, "sft_steps": 1, "train_on_steered": asked}
    (episode,), _ = await run_with(store, FollowExpert(), model=tiny(), **flags)
    assert episode.ending == "success"
    assert len(store.updates(episode.run)) == updates


async def test_a_diverged_update_keeps_the_weights_that_it_started_from(store, tiny):
    (_, later), _ = await run_with(
        store, model=tiny(), sft_every=1, learning_rate=1e30, **ALWAYS_RIGHT | {"episodes": 2}
    )
    assert [update.diverged for update in store.updates(1)] == [True, True]
    assert worst_error(reference_model(tiny()), later.steps) < 1e-3


@pytest.mark.parametrize("family", ["llama", "mistral-sliding"])
async def test_segments_that_share_a_pass_give_the_gradient_that_they_give_apart(store, tiny, family):
    episodes, agent = await run_with(store, model=tiny(family), **ALWAYS_RIGHT | {"episodes": 2, "lora_dropout": 0})
    pack = [part for episode in episodes for part in segments_of(episode, agent.actor.chat, with_thoughts=False)]

    def gradient(passes):
        trainer = training.Trainer(agent.actor, agent.settings, None, seed=0)
        for segments in passes:
            trainer.accumulate(Pack.of(segments), [Pack.of(pack)])
        return [weight.grad for weight in agent.actor.network.adapter_parameters().values()], trainer.training_tokens

    (together, fewer), (apart, more) = gradient([pack]), gradient([[segment] for segment in pack])
    torch.testing.assert_close(together, apart, atol=1e-4, rtol=1e-4)
    assert more - fewer >= len(episodes[0].steps[0].prompt.prefix)


@pytest.mark.parametrize("family", ["llama", "mistral-sliding", "gpt2"])
def test_nested_segments_compute_each_position_once_and_give_the_logits_that_they_give_apart(tiny, family):
    history, backend = tuple(range(10, 68)) * 5, LocalModel(tiny(family), "cpu", "float32").backend
    segments = [Segment((*history[:end], 5, 6, 7), (end + 1, end + 2), 1) for end in (20, 150, 290)]
    (pack,) = packs(segments, nested=True)
    assert pack.positions == len(history) + 2 * len(segments)
    with torch.no_grad():
        apart = torch.cat([backend.predict(Pack.of([segment]))[0] for segment in pack.segments])
        torch.testing.assert_close(backend.predict(pack)[0], apart, atol=1e-4, rtol=0)


def test_a_batch_takes_whole_segments_until_it_has_enough_pairs():
    segments = [Segment((index,), (), pairs) for index, pairs in enumerate([3, 9, 5, 12, 1])]
    for batch in islice(batches(segments, 16, random.Random(0)), 20):
        assert sum(segment.pairs for segment in batch[:-1]) < 16 <= sum(segment.pairs for segment in batch)
    assert len(next(batches(segments, 99, random.Random(0)))) == len(segments)


async def test_only_a_small_models_new_adapter_learns_faster_than_the_papers(store, tiny, tmp_path):
    async def rate(**flags):
        await run_with(store, model=tiny(), **ALWAYS_RIGHT | {"sft_every": 1, "sft_steps": 1} | flags)
        return store.run("last").settings.learning_rate

    assert (await rate(), await rate(learning_rate=0.01)) == (1.5e-3, 0.01)
    write_adapter(store, 1, tmp_path / "taught")
    assert await rate(adapter=tmp_path / "taught") == await rate(preset="paper") == 5e-5
    assert with_learning_rate(build_settings({}), parameters=7_000_000_000).learning_rate == 5e-5
