"""The methods that learn from other episodes: Traj-Bootstrap and Retrospex."""

import random

import pytest
import torch

from engine.agent.agent import Agent
from engine.analysis.metrics import summarise
from engine.config.environment import open_environment
from engine.config.options import build_settings
from engine.core.events import Driver
from engine.core.records import Origin
from engine.core.settings import EMBEDDER
from engine.methods.retrospex import rescaled, transitions
from engine.models.local import iql
from engine.models.local.embedder import load_embedder
from engine.run.branch import play_fork
from engine.run.variant import fork_settings
from envs.errors import BadInputError

from commands import sag
from helpers import run_with
from scripted import GUESS, ScriptedModel, in_turn, run_scripted


def retrieved(episode):
    return {note.text.partition(", steps")[0] for step in episode.steps for note in step.deliberation}


def counting():
    """Guesses 1, 2, 3 and so on."""

    def say(prompt, sampling):
        number = prompt.rpartition("Task:")[2].count("Action: guess") + 1
        return f" guess {number}" if prompt.endswith("Action:") else f" Now try {number}."

    return ScriptedModel(say)


@pytest.mark.slow
async def test_only_earlier_successes_are_retrieved_even_by_a_fork(store, tiny):
    flags = {"method": "traj-bootstrap", "embedder": tiny(), "task": "1,9,2,3", "max_steps": 3, "batch": 4}
    episodes = await run_scripted(store, model := counting(), **flags)
    first, both = {"run 1, episode 0"}, {"run 1, episode 0", "run 1, episode 2"}
    assert list(map(retrieved, episodes)) == [set(), first, first, both]
    settings = fork_settings(store, 1)
    agent = Agent(settings, model, embedder=load_embedder(tiny()))
    await play_fork(Origin(1, 2, 0), agent, open_environment(settings), store, Driver())
    assert retrieved(store.episode(2, 2)) == first
    assert store.run(1).settings.batch == 1
    assert "no --experience" in Agent(build_settings(flags)).batch_warnings[0]


async def test_the_new_thought_picks_the_steps_shown_and_the_next_thought_reuses_them(store, tiny):
    await run_scripted(store, counting(), method="traj-bootstrap", embedder=tiny(), task="9")
    model = ScriptedModel(in_turn(" Now try 9.", " guess 1", " Now try 1.", " guess 9"))
    flags = {"method": "traj-bootstrap", "embedder": tiny(), "task": "9", "experience": 1}
    (episode,) = await run_scripted(store, model, **flags)
    assert [step.deliberation[0].text.split(": ")[0][-9:] for step in episode.steps] == ["steps 3-8", "steps 0-5"]
    asked = [request.prompt.text.rpartition("Task:")[0] for request in model.requests]
    examples = [text for at, text in enumerate(asked) if not at or text != asked[at - 1]]
    assert ["Now try 9." in text for text in examples] == [False, True, False]
    assert "played 1 of these 1 tasks" in store.run(2).caveats[0]
    assert "run 1, frozen" in sag("eval --resume 2").stdout


@pytest.mark.slow
async def test_the_real_embedder_retrieves_by_meaning(store):
    await run_with(
        store, method="expert", split="train", task="train/goto/1,train/unlock/1,train/putnext/1", episodes=3
    )
    flags = {"env": "babyai", "task": "test/unlock/1", "max_steps": 1, "examples": 1, "experience": "last"}
    (episode,) = await run_scripted(store, counting(), method="traj-bootstrap", embedder=EMBEDDER, **flags)
    assert "door" in episode.steps[0].deliberation[0].text
    assert episode.steps[0].embedded_tokens > 0
    assert not store.run(2).caveats


async def test_on_alfworld_a_plan_is_written_once_from_the_seeds_and_stays(store, tiny, alfworld_installed):
    model = ScriptedModel(lambda prompt, sampling: " Search well." if prompt.endswith("Plan:") else " look")
    flags = {"env": "alfworld", "split": "starter", "episodes": 1, "max_steps": 2, "demos": 1, "embedder": tiny()}
    (episode,) = await run_scripted(store, model, method="traj-bootstrap", **flags)
    assert [[note.kind for note in step.deliberation] for step in episode.steps] == [["plan", "example"], ["example"]]
    assert "Plan: go to " in episode.steps[0].deliberation[0].prompt.text
    assert "Search well.\nTask:" in episode.steps[1].prompt.text


async def test_a_run_that_cannot_serve_is_refused(store):
    def using(run, **flags):
        return build_settings({"method": "retrospex", "experience": run} | flags, db=store.path)

    await run_with(store, method="expert", name="good")
    await run_with(store, method="random", task_type="unlock", max_steps=1)
    assert using("good").experience == "1"
    for run, flags, message in [(1, {"env": GUESS}, "played babyai"), (2, {}, "won no episode"), (3, {}, "no run")]:
        with pytest.raises(BadInputError, match=message):
            using(run, **flags)
    store.set_status(1, "interrupted")
    with pytest.raises(BadInputError, match="could still change"):
        using(1)


@pytest.mark.slow
def test_the_critic_learns_a_reward_that_comes_a_step_later():
    def path(turn, room, reward):
        return [
            iql.Transition("escape", "hall", turn, 0, room, False),
            iql.Transition("escape", room, "open", reward, "", True),
        ]

    seen = path("left", "attic", 0) + path("right", "cellar", 1)
    critic = iql.ValueCritic.load(iql.train(seen, 150, random.Random(0)).weights)
    of_left, of_right = critic.advantages("escape", "hall", ["left", "right"])
    assert of_right > of_left + 0.1
    assert iql.expectile_loss(torch.tensor([2.0, -1.0])).item() == pytest.approx((0.7 * 4 + 0.3) / 2)


@pytest.mark.slow
async def test_the_critics_weight_grows_with_the_step_and_it_is_trained_once(store, tiny, monkeypatch):
    await run_with(store, env=GUESS, method="expert", task="1")
    monkeypatch.setattr(iql.ValueCritic, "advantages", lambda self, task, seen, actions: [int(a[-1]) for a in actions])
    replies = in_turn(*[" guess 1", " guess 2", " guess 1", " Guess 2"] * 2, *[" 7"] * 2, *[" guess 1"] * 2)
    model = ScriptedModel(replies, rate=lambda prompt, text: -int(text[7]))
    flags = {"experience": 1, "embedder": EMBEDDER, "think": False, "actor_decay": 0.6, "actor_floor": 0.3}
    (episode,) = await run_scripted(store, model, method="retrospex", task="9", max_steps=3, **flags)
    candidates = [[note for note in step.deliberation if note.kind == "candidate"] for step in episode.steps]
    assert [notes[0].values["w"] for notes in candidates] == pytest.approx([0.6, 0.36, 0.3])
    assert [step.action for step in episode.steps[:2]] == ["guess 1", "guess 2"]
    assert [len(notes) for notes in candidates] == [2, 2, 3]
    assert [note.action for note in candidates[2][:2]] == ["guess 1", "guess 7"]
    assert summarise(store, store.run(2))["preparation"]["transitions"] == len(store.episode(1, 0).steps)

    monkeypatch.delattr("engine.methods.retrospex.train")
    settings = fork_settings(store, 2)
    agent = Agent(settings, ScriptedModel(lambda prompt, sampling: " guess 9"))
    await play_fork(Origin(2, 0, 1), agent, open_environment(settings), store, Driver())
    assert store.episode(3, 0).ending == "success"


async def test_a_last_reward_can_be_spread_and_equal_values_rescale_to_a_half(store):
    (episode,), _ = await run_with(store, env=GUESS, method="expert", task="2")
    assert [(one.reward, one.ended) for one in transitions(episode, spread_reward=False)] == [(0, False), (1, True)]
    assert [one.reward for one in transitions(episode, spread_reward=True)] == [0.5, 0.5]
    assert (rescaled([3, 3]), rescaled([2, 6, 3])) == ([0.5, 0.5], [0, 1, 0.25])
