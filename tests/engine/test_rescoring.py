from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from scipy.special import softmax
from scipy.stats import entropy

from engine.agent.agent import load_agent
from engine.core.events import Driver, Scored, Training, Writing
from engine.counterfactuals.rescoring import find_predecessor, prepare_actor, rescore, scoring_settings
from engine.store.adapters import write_folder
from envs.errors import BadInputError

from helpers import ALWAYS_RIGHT, full_pass_logprob, reference_model, run_with, worst_error

LEARNING = ALWAYS_RIGHT | {"task": ["test/goto/3", "test/goto/5", "test/goto/0"], "episodes": 3, "max_steps": 3}
LEARNING |= {"sft_every": 1, "sft_steps": 2, "learning_rate": 0.02, "keep_adapters": "all"}


def made_by_peft(model, folder, **options):
    torch.manual_seed(1)
    config = LoraConfig(r=4, target_modules=["q_proj", "down_proj"], init_lora_weights=False, **options)
    get_peft_model(reference_model(model), config).save_pretrained(folder)
    return str(folder)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "start"), [("llama", None), ("llama", {"use_dora": True}), ("bloom", None)])
async def test_each_predecessor_scores_as_peft_does(store, tiny, tmp_path, family, start):
    flags = {"adapter": made_by_peft(tiny(family), tmp_path / "start", **start)} if start else {}
    episodes, player = await run_with(store, model=tiny(family), length_norm=True, **LEARNING | flags)
    write_folder(store.adapter(1, 1), tmp_path / "1")
    loaded = load_agent(scoring_settings(store, episodes[0]))
    folders = {0: None, 1: flags.get("adapter"), 2: tmp_path / "1"}
    for version in range(0 if start else 1, 3):
        episode, reference = episodes[version], reference_model(tiny(family), folders[version])
        step, predecessor = episode.steps[-1], find_predecessor(store, episode)
        assert (episode.adapter_version, worst_error(reference, [step]) > 0.01) == (version, True)
        means = [
            full_pass_logprob(reference, step.prompt.tokens, one.token_ids) / len(one.token_ids) for one in step.scores
        ]
        second, first = sorted(means)[-2:]
        await prepare_actor(loaded, store, episode, predecessor)
        for agent in (player, loaded):
            before = await rescore(step, predecessor, agent)
            assert [action.prob for action in before.scores] == pytest.approx(softmax(means), abs=1e-4)
            ambiguity = entropy(softmax(means), base=len(means)) + (first - second < step.gate.delta)
            assert before.gate.score == pytest.approx(ambiguity, abs=1e-4)


@pytest.mark.slow
async def test_rescoring_at_every_turn_changes_no_row_and_no_adapter(store, tiny, tmp_path, monkeypatch):
    models, seen = {}, set()
    monkeypatch.setattr("helpers.load_agent", lambda settings: load_agent(settings, loaded=models))
    flags = LEARNING | {"model": tiny(), "adapter": made_by_peft(tiny(), tmp_path / "start"), "lora_dropout": 0.1}
    undisturbed, agent = await run_with(store, **flags)

    class Meddler(Driver):
        async def notice(self, event):
            if isinstance(event, Writing | Scored | Training):
                seen.add(type(event))
                for episode in undisturbed[:2]:
                    await rescore(episode.steps[0], find_predecessor(store, episode), agent)

    def timeless(episodes):
        steps = [step for episode in episodes for step in episode.steps]
        return [replace(step, usage=[replace(call, seconds=0) for call in step.usage]) for step in steps]

    disturbed, _ = await run_with(store, Meddler(), **flags)
    assert len(seen) == 3
    assert timeless(disturbed) == timeless(undisturbed)
    assert store.last_adapter(2).weights == store.last_adapter(1).weights


@pytest.mark.slow
async def test_it_says_when_there_was_no_predecessor_or_it_was_not_kept(store, tiny):
    (first, second, third), _ = await run_with(
        store, model=tiny(), **LEARNING | {"keep_adapters": "last", "max_steps": 12}
    )
    with pytest.raises(BadInputError, match="no earlier adapter"):
        find_predecessor(store, first)
    assert find_predecessor(store, second).adapter is None
    with pytest.raises(BadInputError, match="Adapter 1 of run 1 was not kept"):
        find_predecessor(store, third)
