import re

import pytest

from helpers import result_of, run_with
from scripted import ScriptedModel, run_scripted


def dreamer():
    """Its actor likes low guesses and its critic high ones. It cannot judge a guess of 2 until a step later."""

    def say(prompt, sampling):
        assert sampling is None
        return " Hm." if prompt.endswith("Thought:") else " guess 9" if prompt.endswith("Action:") else "A dream."

    def rate(prompt, text):
        if "guess" in text:
            return -int(text[7])
        last = int([0, *re.findall(r"Action: guess (\d)", prompt)][-1])
        return {" GOOD": -10 + last / 2, " BAD": -9, " UNKNOWN": 0 if last in (0, 2) else -99}[text]

    return ScriptedModel(say, rate)


async def test_with_alpha_zero_it_is_the_scored_actor(store, tiny):
    flags = {"model": tiny(), "max_steps": 3, "task": "test/unlock/1"}
    lac, _ = await run_with(store, method="lac", lac_alpha=0, **flags)
    scored, _ = await run_with(store, method="scored", always_think=True, **flags)
    assert result_of(lac) == result_of(scored)
    assert all(step.action == max(step.scores, key=lambda action: action.score).text for step in scored[0].steps)


@pytest.mark.parametrize(("alpha", "action"), [(1e-6, "guess 1"), (1, "guess 2"), (1e6, "guess 5")])
async def test_alpha_moves_the_choice_from_the_actor_to_q(store, alpha, action):
    depth = 1 if alpha > 1 else 4
    (episode,) = await run_scripted(
        store, dreamer(), method="lac", lac_alpha=alpha, rollout_steps=depth, task="9", max_steps=1
    )
    assert episode.steps[0].action == action


async def test_rollouts_stop_at_a_verdict_and_only_real_judgements_stay(store):
    (episode,) = await run_scripted(store, dreamer(), method="lac", task="9", max_steps=2)
    first, second = episode.steps
    rollouts = {note.action: note for note in first.deliberation if note.kind == "rollout"}
    assert {action: (note.values["Q"], note.text.count("A dream.")) for action, note in rollouts.items()} == {
        f"guess {n}": (pytest.approx(q), steps)
        for n, q, steps in [(1, -0.5, 1), (2, 3.5, 2), (3, 0.5, 1), (4, 1, 1), (5, 1.5, 1)]
    }
    assert list(rollouts) == [f"guess {n}" for n in range(1, 6)]
    assert rollouts["guess 1"].text.endswith("BAD")
    assert len(first.usage) == 6
    assert "Thought: Hm.\nVerdict: UNKNOWN\nAction: guess 2<|im_end|>" in second.prompt.text
    assert "dream" not in second.prompt.text
    assert second.observation.world == {"lowest left": 3, "highest left": 9}
