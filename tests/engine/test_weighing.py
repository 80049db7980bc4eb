"""An actor that thinks when it chooses to, and a critic whose scores are weighed with the actor's."""

from math import log

import pytest

from engine.agent.briefing import as_set
from engine.analysis.findings import analyse
from engine.config.options import build_settings
from engine.core.step_record import step_record
from envs.alfworld.briefing import brief
from envs.alfworld.wording import Wording

from made_up import add_run, lost, step, won
from scripted import ScriptedModel, run_scripted


def disagreeing(actor, critic):
    """The actor is so sure of the first action, and the critic of the second."""
    actions = []

    def rate(prompt, text):
        if text.endswith(":"):
            return 0 if "Action" in text else -9
        actions.extend([text] * (text not in actions))
        own, other = (1, 0) if "Rationale:" in prompt[-60:] else (0, 1)
        sure = critic if own else actor
        return {own: log(sure), other: log(1 - sure)}.get(actions.index(text), -30)

    return ScriptedModel(lambda prompt, sampling: " Hm.\n", rate)


@pytest.mark.parametrize(
    ("actor", "critic", "weight", "runs"),
    [
        (0.9, 0.99, 0.2, "actor"),
        (0.55, 0.99, 0.2, "critic"),
        (0.55, 0.6, 0.2, "actor"),
        (0.999, 0.51, 1, "critic"),
    ],
)
async def test_the_action_with_more_of_the_vote_runs(store, actor, critic, weight, runs):
    flags = {"gate": "always", "critic_weight": weight, "episodes": 1, "max_steps": 1}
    (episode,) = await run_scripted(store, disagreeing(actor, critic), **flags)
    record = step_record(episode, episode.steps[0])
    first, second = (action["text"] for action in record["actions"][:2])
    assert (record["chosen_by"], record["action"]) == (runs, first if runs == "actor" else second)
    assert (record["critic"]["action"], record["critic"]["outweighed"]) == (second, runs == "actor")
    assert [action["prob"] for action in record["critic"]["actions"][:2]] == pytest.approx([1 - critic, critic])
    quality = analyse(store, [1])["runs"][0]["critic_quality"]
    assert (quality["outweighed"], quality["changed"]) == (runs == "actor", runs == "critic")


async def test_an_actor_that_is_about_to_repeat_itself_has_no_vote(store):
    (episode,) = await run_scripted(store, disagreeing(0.99, 0.6), gate="always", episodes=1, max_steps=3)
    assert [step.chosen_by for step in episode.steps] == ["actor", "actor", "critic"]


@pytest.mark.parametrize(("flags", "thought"), [({}, None), ({"always_think": True}, "Hm.")])
async def test_an_actor_that_would_rather_act_has_no_thought(store, flags, thought):
    (episode,) = await run_scripted(store, disagreeing(0.9, 0.9), episodes=1, max_steps=1, **flags)
    assert episode.steps[0].thought == thought
    assert ("Thought: Hm." in episode.steps[0].prompt.text) == bool(thought)


async def test_an_actor_that_would_rather_think_is_scored_after_its_thought(store):
    model = ScriptedModel(lambda prompt, sampling: " Halve it.\n", lambda prompt, text: -1 if "Thought" in text else -5)
    (episode,) = await run_scripted(store, model, gate="never", episodes=1, max_steps=2)
    assert [step.prompt.text.count("Thought: Halve it.\nAction:") for step in episode.steps] == [1, 2]


def test_the_paper_lets_the_critics_action_run():
    assert build_settings({"preset": "paper"}).critic_weight == 1 > build_settings({}).critic_weight


async def test_a_critic_is_judged_against_the_same_actor_alone(store):
    await run_scripted(store, disagreeing(0.9, 0.9), gate="never", episodes=1, max_steps=1)
    assert analyse(store, [1])["runs"][0]["critic_payoff"] is None
    asks = step(critic="right")
    helped = add_run(store, [won(asks), won(asks), won(asks), lost(asks), lost(asks)])
    add_run(store, [lost()] * 5, gate="never", demos=1)
    assert analyse(store, [helped])["runs"][0]["critic_payoff"]["against"] is None
    alone = add_run(store, [lost(), lost(), won(), won(), lost()], gate="never")
    add_run(store, [won()], gate="never")
    payoff = analyse(store, [helped])["runs"][0]["critic_payoff"]
    assert payoff == {"against": alone, "tasks": 5, "saved": 2, "spoiled": 1, "p_value": 1}


@pytest.mark.parametrize(("flags", "shown"), [({}, False), ({"always_think": True}, True)])
def test_a_demonstration_names_a_guess_only_for_an_actor_that_must_think(flags, shown):
    briefing = as_set(brief("pick_and_place_simple", Wording.NEW), build_settings({"env": "alfworld"} | flags))
    thoughts = " ".join(turn.thought for one in briefing.demonstrations for turn in one.turns)
    assert ("likely place" in thoughts, "is here" in thoughts) == (shown, True)
