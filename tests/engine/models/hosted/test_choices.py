"""Distributions by labels and by samples, and two roles on two servers."""

import math
import re
from itertools import cycle

import pytest

import sag_tui
from engine.core.records import probabilities
from engine.models.hosted.choices import chosen
from envs.errors import BadInputError, RunHaltedError
from sag_tui.inspector.views.distribution import distribution_lines

from fake_server import answer, serving
from helpers import run_with

ACTIONS = ["turn left", "turn right", "go forward"]
WIDE = """
from sag_tui import Briefing, Observation, Task

class Wide:
    def tasks(self): return [Task("0", "any")]
    def briefing(self): return Briefing("Pick.")
    def advice(self): return None
    def reset(self, task): return Observation("Pick.", "Doors.", tuple(f"door {n}" for n in range(120)))
    def step(self, action): return Observation("Pick.", "Done.", (), done=True)
    def close(self): pass
"""


def listed(request):
    return {
        text: label for label, text in re.findall(r"^(\w)\. (.*)", request["messages"][-1]["content"], re.MULTILINE)
    }


def with_logprobs(*positions):
    """Each position's tokens and their probabilities, the chosen one first."""
    tops = [[{"token": token, "logprob": math.log(prob)} for token, prob in one.items()] for one in positions]
    status, reply = answer("".join(top[0]["token"] for top in tops))
    reply["choices"][0]["logprobs"] = {"content": [top[0] | {"top_logprobs": top} for top in tops]}
    return status, reply


def labelling(weights, text="Thought: It is to the right.\nAction: turn right"):
    def respond(request):
        if not request.get("logprobs"):
            return answer(text)
        own = {label: weights[action] for action, label in listed(request).items() if action in weights} or {"A": 1}
        top = sorted(own, key=lambda label: -own[label])[:20]
        return with_logprobs({label: own[label] / sum(own.values()) for label in top})

    return respond


def flags(server, **more):
    usual = {"model": "api:m", "api_base": server.base, "task": "test/goto/3", "max_steps": 1, "gate": "never"}
    return usual | {"api_retries": 0} | more


async def test_labels_give_the_servers_distribution_after_its_own_thought(store, server):
    server.respond = labelling({"turn left": 1, "turn right": 6, "go forward": 3})
    (episode,), _ = await run_with(store, **flags(server, gate="sag"))
    (step,) = episode.steps
    assert probabilities(step.scores) == pytest.approx({"turn right": 0.6, "go forward": 0.3, "turn left": 0.1})
    assert (step.thought, step.gate.margin) == ("It is to the right.", pytest.approx(math.log(2)))
    assert (step.critique.action, sag_tui.runs()[0]["scores"]) == ("turn right", "labels")
    asked = next(request for request in server.requests[1:] if request.get("logprobs"))
    assert asked["messages"][-2] == {"role": "assistant", "content": "Thought: It is to the right."}
    assert [call.prompt_tokens for call in step.usage] == [2000, 1000]


async def test_a_label_is_read_after_a_cue_and_one_that_is_not_listed_is_a_bound(store, server):
    server.respond = lambda request: with_logprobs(
        {"Action": 0.9, "C": 0.1}, {" B": 0.5, "B": 0.3, " A": 0.1, "x": 0.05}
    )
    (episode,), _ = await run_with(store, **flags(server, think=False))
    first, second, third = episode.steps[0].scores
    assert (second.prob / first.prob, first.bound, third.bound) == (pytest.approx(8), None, pytest.approx(0.05 / 0.95))
    assert "≤5.3%" in "".join(text for text, _ in distribution_lines(episode.steps[0], 70, 9)[-1])
    assert next(sag_tui.steps(1))["actions"][2]["bound"] == third.bound


async def test_more_actions_than_labels_keep_their_ratios(store, server, tmp_path):
    (tmp_path / "wide.py").write_text(WIDE)
    server.respond = labelling({"door 3": 2, "door 4": 1, "door 70": 8, "door 119": 4})
    (episode,), _ = await run_with(store, **flags(server, env=str(tmp_path / "wide.py"), task="0", think=False))
    known = {one.text: one.prob for one in episode.steps[0].scores if one.bound is None}
    assert {door: prob / known["door 4"] for door, prob in known.items()} == pytest.approx(
        {"door 3": 2, "door 4": 1, "door 70": 8, "door 119": 4}
    )


async def test_labels_that_stop_coming_stop_the_run(store, server):
    server.script = [with_logprobs({"A": 1})] * 2
    with pytest.raises(RunHaltedError, match="left the log-probabilities out"):
        await run_with(store, **flags(server, think=False, max_steps=2))
    assert (len(store.episode(1, 0).steps), store.run(1).settings.scores) == (1, "labels")


@pytest.mark.parametrize("refuses", [False, True])
async def test_a_server_with_no_logprobs_is_sampled(store, server, refuses):
    replies = cycle(["B", "Action: turn right", "**A**", "I cannot say."])
    refusal = 400, {"error": "logprobs is not supported"}
    server.respond = lambda request: refusal if refuses and request.get("logprobs") else answer(next(replies))
    with pytest.raises(BadInputError, match="--scores samples"):
        await run_with(store, **flags(server, scores="labels"))
    (episode,), _ = await run_with(store, **flags(server, think=False, samples=4))
    shares = probabilities(episode.steps[0].scores)
    assert shares == pytest.approx({"turn right": 2 / 3, "turn left": 1 / 3, "go forward": 0}, abs=1e-5)
    assert [request["temperature"] for request in server.requests[-4:]] == [1] * 4


@pytest.mark.parametrize(
    ("reply", "action"),
    [("B", 1), ("b", None), ("C. go forward", 2), ("(A)", 0), ("Thought: hm\nAction: B", 1), ("A wall is near", None)],
)
def test_a_sample_names_its_action_by_label_or_in_words(reply, action):
    assert chosen(reply, ACTIONS) == (None if action is None else ACTIONS[action])


async def test_each_server_gets_its_own_key_and_prices(store, server, monkeypatch):
    keys = {"OPENAI_API_KEY": "openai-key-1", "SAG_ACTOR_API_KEY": "actor-key-2", "SAG_CRITIC_API_KEY": "critic-key-3"}
    for variable, key in keys.items():
        monkeypatch.setenv(variable, key)
    server.respond = labelling({"turn left": 1, "turn right": 1, "go forward": 1})
    prices = {"input_price": 1, "output_price": 0, "critic_input_price": 100, "critic_output_price": 0}
    with serving() as paid:
        both = flags(server, think=False, gate="always", critic="api:big", critic_api_base=paid.base, **prices)
        await run_with(store, **both)
        assert (set(server.keys), set(paid.keys)) == ({"Bearer actor-key-2"}, {"Bearer critic-key-3"})
        assert sag_tui.runs()[0]["cost"] == pytest.approx((len(server.requests) + 100) * 1000 / 1e6)

        monkeypatch.delenv("SAG_ACTOR_API_KEY")
        monkeypatch.setenv("OPENAI_BASE_URL", paid.base)
        await run_with(store, **both)
        assert (server.keys[-1], paid.keys[-1]) == ("Bearer none", "Bearer openai-key-1")


async def test_a_hosted_actor_can_have_a_local_critic(store, server, tiny):
    server.respond = labelling({"turn left": 1, "turn right": 2})
    (episode,), _ = await run_with(store, **flags(server, think=False, gate="always", critic=tiny()))
    assert episode.steps[0].critique.scores[0].token_ids
    assert store.run(1).provenance["critic"]["name"] == tiny()


@pytest.mark.slow
def test_a_local_model_is_taught_from_a_hosted_run(server, tiny, tmp_path):
    server.respond = labelling({"turn left": 1})
    summary = sag_tui.evaluate(**flags(server, gate="always", critic="expert", max_steps=12, demos=0))
    with pytest.raises(BadInputError, match="Add --model"):
        sag_tui.teach(source=1, output=tmp_path / "taught")
    taught = sag_tui.teach(source=1, model=tiny(), held_out=0, output=tmp_path / "taught")
    assert (summary["successes"], taught["pairs"]) == (1, len(list(sag_tui.steps(1))))
