"""Debate and CER."""

import math

import pytest

from engine.methods.cer import chain_confidence, named_objects
from engine.models.generation import Completion

from helpers import run_with
from scripted import ScriptedModel, in_turn, run_scripted

ONE_STEP = {"task": "9", "max_steps": 1}


def debating(*rounds):
    """Thoughts come a round at a time, in the copies' order, and each ends with the command that follows it."""
    thoughts = in_turn(
        *(f" {'ABC'[copy]}{n} {said}" for n, one in enumerate(rounds, 1) for copy, said in enumerate(one))
    )

    def say(prompt, sampling):
        assert sampling.temperature == 1
        return f" guess {prompt[-9]}" if prompt.endswith("Action:") else thoughts(prompt, sampling)

    return ScriptedModel(say, rate=lambda prompt, text: -abs(int(text[7]) - 6))


@pytest.mark.parametrize(
    ("last_round", "action", "thought"),
    [("233", "guess 3", "B2 3"), ("432", "guess 4", "A2 4"), ("xx2", "guess 2", "C2 2"), ("xyz", "guess 6", "A2 x")],
    ids=["majority", "tie", "inadmissible ones are dropped", "none is left"],
)
async def test_the_last_round_votes(store, last_round, action, thought):
    (episode,) = await run_scripted(store, debating("111", last_round), method="debate", **ONE_STEP)
    (step,) = episode.steps
    assert (step.action, step.thought) == (action, thought)
    assert step.prompt.text.endswith(f"in mind.<|im_end|>\n<|im_start|>assistant\nThought: {thought}\nAction:")


async def test_a_copy_hears_the_others_last_round_and_every_turn_is_a_call(store):
    (episode,) = await run_scripted(store, debating("123", "456"), method="debate", **ONE_STEP)
    (step,) = episode.steps
    own, heard = [note for note in step.deliberation if note.kind == "round 2"][1].prompt.text.split("other agents")
    assert "Thought: B1 2\nAction: guess 2<|im_end|>" in own
    assert "- Thought: A1 1 Action: guess 1\n- Thought: C1 3 Action: guess 3\n" in heard
    assert not any(mark in heard for mark in ("B1", "A2", "C2"))
    sizes = [call.prompt_tokens for call in step.usage]
    assert sizes[:3] == [len(step.prompt.tokens) - len(step.prompt.fragments[-1].tokens)] * 3
    assert sizes[3:] == [len(note.prompt.tokens) for note in step.deliberation if note.prompt]


@pytest.mark.parametrize(("confidence", "action"), [("action", "guess 2"), ("none", "guess 1")])
async def test_one_confident_chain_outweighs_two_doubtful_ones(store, confidence, action):
    model = ScriptedModel(in_turn((" guess 1", 0.2), (" guess 2", 0.5), (" guess 1", 0.2), (" jump", 0.9)))
    flags = {"samples": 4, "think": False, "confidence": confidence}
    (episode,) = await run_scripted(store, model, method="cer", **flags, **ONE_STEP)
    assert episode.steps[0].action == action
    votes = {note.action: note.values["total"] for note in episode.steps[0].deliberation if note.kind == "vote"}
    assert votes == pytest.approx(
        {"guess 1": 0.4, "guess 2": 0.5} if confidence == "action" else {"guess 1": 2, "guess 2": 1}
    )


def test_objects_in_the_thought_are_earlier_spans_that_weigh_less():
    chat = ScriptedModel(None).chat
    tokens = chat.encode(" I see the red key, so go to the door").tokens
    chances = {" red": 0.5, " key": 0.4, " door": 0.3}
    thought = Completion(chat, tokens, "", tuple(math.log(chances.get(chat.token_text(one), 0.9)) for one in tokens))
    assert named_objects(thought, ["go to the red key", "open door"]) == pytest.approx([0.2, 0.3])
    assert chain_confidence([0.2, 0.3, 0.8]) == pytest.approx((0.2 + 0.6 + 2.4) / 6)


async def test_chains_differ_by_seed_and_compute_their_prompt_once(store, tiny):
    flags = {"method": "cer", "model": tiny(), "max_steps": 1, "task": "test/unlock/1"}
    steps = [(await run_with(store, seed=seed, **flags))[0][0].steps[0] for seed in (0, 1)]
    assert len({note.text for step in steps for note in step.deliberation if note.kind == "chain"}) == 20
    prompt_tokens = steps[0].usage[0].prompt_tokens
    assert steps[0].tokens > 10 * prompt_tokens
    assert (
        steps[0].computed_tokens <= prompt_tokens + sum(c.output_tokens + c.scored_tokens for c in steps[0].usage) + 20
    )
