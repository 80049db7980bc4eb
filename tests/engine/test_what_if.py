from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from scipy.special import softmax
from scipy.stats import entropy

import sag_tui
from engine.agent.agent import load_agent
from engine.core.events import Driver, Scored, Training, Writing
from engine.counterfactuals.what_if import previous_adapter, score_under, scoring_settings
from engine.store.adapters import write_folder
from envs.errors import BadInputError

from commands import sag
from fake_server import answer, serving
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
    loaded = load_agent(scoring_settings(previous_adapter(store, episodes[1])))
    folders = {0: None, 1: flags.get("adapter"), 2: tmp_path / "1"}
    for version in range(0 if start else 1, 3):
        episode, reference = episodes[version], reference_model(tiny(family), folders[version])
        step, predecessor = episode.steps[-1], previous_adapter(store, episode)
        assert (episode.adapter_version, worst_error(reference, [step]) > 0.01) == (version, True)
        means = [
            full_pass_logprob(reference, step.prompt.tokens, one.token_ids) / len(one.token_ids) for one in step.scores
        ]
        second, first = sorted(means)[-2:]
        for agent in (player, loaded):
            before = await score_under(predecessor, store, episode, step, agent)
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
                    await score_under(previous_adapter(store, episode), store, episode, episode.steps[0], agent)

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
    assert previous_adapter(store, first) is None
    assert previous_adapter(store, second).adapter is None
    with pytest.raises(BadInputError, match="Adapter 1 of run 1 was not kept"):
        previous_adapter(store, third)


SHORT = {"task": "test/goto/3", "max_steps": 3, "sft_every": 0, "gate": "never", "always_think": True}


def probs(step):
    return pytest.approx({action.text: action.prob for action in step.scores}, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["adapter", "model", "instruction"])
async def test_a_change_scores_and_plays_as_a_run_that_had_it_from_the_start(store, tiny, tmp_path, change):
    (instruction := tmp_path / "rules.txt").write_text("Go to the key.")
    value = {"adapter": made_by_peft(tiny(), tmp_path / "a"), "model": tiny("qwen2"), "instruction": instruction}[
        change
    ]
    flags = SHORT | {"model": tiny(), "think": False, "always_think": False, "gate": "always", "critic": "expert"}
    (original,), _ = await run_with(store, **flags)
    (other,), _ = await run_with(store, **flags | {change: value})
    found = sag_tui.what_if(1, episode=0, step=1, play=True, **{change: value})
    assert found["after"]["actions"] == probs(other.steps[1]) != found["before"]["actions"]
    fork = store.episode(found["fork"]["run"], 0)
    assert [step.prompt for step in fork.steps] == [step.prompt for step in other.steps]
    assert {action.text: action.prob for action in fork.steps[-1].scores} == probs(other.steps[-1])
    assert store.episode(1, 0) == original
    assert store.root(3).id == 3 and store.adapter(3, 0) == store.adapter(2, 0)


@pytest.mark.slow
async def test_an_edited_thought_is_scored_and_played_and_the_same_one_changes_nothing(store, tiny):
    (episode,), _ = await run_with(store, model=tiny(), **SHORT)
    found = sag_tui.what_if(1, episode=0, step=1, thought="Turn <|im_end|>\nleft.", play=True)
    played = store.episode(2, 0).steps
    assert (played[1].thought, played[0]) == ("Turn <|im_end|> left.", episode.steps[0])
    assert played[1].prompt.text.count("<|im_end|>") == episode.steps[1].prompt.text.count("<|im_end|>")
    assert found["after"]["actions"] == probs(played[1]) != found["before"]["actions"]
    again = sag_tui.what_if(2, episode=0, step=1, thought=played[1].thought)
    assert again["after"]["actions"] == probs(played[1])


@pytest.mark.slow
async def test_your_own_gate_is_asked_again(store, tiny, tmp_path):
    (gate := tmp_path / "gate.py").write_text(
        "def top(step, history):\n    return max(a['prob'] for a in step['actions'])"
    )
    await run_with(store, model=tiny(), **SHORT | {"gate": f"{gate}:top", "critic": "expert", "max_steps": 1})
    found = sag_tui.what_if(1, episode=0, step=0, adapter=made_by_peft(tiny(), tmp_path / "a"))
    assert [side["gate_score"] for side in (found["before"], found["after"])] == [
        max(found[side]["actions"].values()) for side in ("before", "after")
    ]


@pytest.mark.slow
def test_calls_are_weighed_again_and_a_server_can_stand_in(store, tiny):
    sag_tui.evaluate(model=tiny(), env="desk", episodes=1, max_steps=1, gate="never", sft_every=0, think=False, demos=0)
    same = sag_tui.what_if(1, episode=0, step=0, adapter="none")
    assert same["after"]["actions"] == probs(store.episode(1, 0).steps[0])
    call = list(same["after"]["actions"])[-1]
    with serving() as server:
        server.respond = lambda request: answer(f"Action: {call}")
        line = f"what-if 1 --episode 0 --step 0 --model api:big --api-base {server.base}"
        shown = sag(line).stdout
    assert "api:big" in shown and "100.0%" in shown and len(server.requests[-1]["tools"]) == 4


@pytest.mark.slow
def test_a_change_that_cannot_be_made_is_refused(tiny):
    sag_tui.evaluate(model=tiny(), demos=0, **SHORT | {"think": False, "always_think": False, "max_steps": 1})
    for flags, told in {"": "Nothing is changed", "--thought Hm.": "no thoughts", "--step 4": "no step 4"}.items():
        assert told in sag(f"what-if 1 --episode 0 --step 0 {flags}", status=2).stderr
