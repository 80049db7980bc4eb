from random import Random

import pytest

from engine.agent.briefing import demonstration_of
from engine.analysis.export import sft_pairs
from engine.analysis.metrics import summarise
from engine.core.actions import is_admissible
from engine.core.events import Choose, Driver
from engine.core.stored_settings import read_settings
from engine.training.buffer import batches, segments_of
from envs.errors import BadInputError
from envs.protocol import Observation

from commands import sag
from helpers import run_with
from scripted import GUESS, ScriptedModel, in_turn, run_scripted


async def test_an_invalid_command_wastes_its_step_and_is_counted_but_never_taught(store):
    model = ScriptedModel(in_turn("Thought: Low.", " guess 1", "Action: Guess 3", "who knows", "Action: guess 3"))
    (episode,) = await run_scripted(store, model, method="react", task="3")
    assert [(step.thought, step.action, step.invalid) for step in episode.steps] == [
        ("Low.", "guess 1", False),
        (None, "Guess 3", True),
        (None, "who knows", True),
        (None, "guess 3", False),
    ]
    assert episode.steps[2].observation.text == "Nothing happens."
    assert "guess 9" not in episode.steps[-1].prompt.text
    summary = summarise(store, store.run(1))
    assert (summary["successes"], summary["invalid_rate"], summary["sees_actions"]) == (1, 0.5, False)
    assert " 50% " in sag("eval --resume 1").stdout

    (segment,) = segments_of(episode, model.chat, with_thoughts=False)
    taught = [" guess 1<|im_end|>", " guess 3<|im_end|>"]
    assert model.chat.decode([segment.tokens[at] for at in segment.targets]) == "".join(taught)
    assert [pair["completion"] for pair in sft_pairs(store, 1)] == taught
    assert demonstration_of(episode).turns[1].observation == "Higher than 1."


async def test_an_actor_that_always_thinks_is_given_the_cue_but_not_in_an_earlier_run(store):
    model = ScriptedModel(lambda prompt, sampling: " Low." if prompt.endswith("Thought:") else " guess 3")
    (episode,) = await run_scripted(store, model, method="react", task="3", always_think=True)
    assert [(step.thought, step.action) for step in episode.steps] == [("Low.", "guess 3")]
    assert not read_settings(store.run(1).settings.model_dump(exclude={"always_think"}))[0].always_think


async def test_an_environment_that_takes_free_text_gets_the_command_unchanged(store):
    model = ScriptedModel(in_turn("Action: search[soap]", "Action: click[Back To Search]"))
    (episode,) = await run_scripted(
        store, model, method="react", env="webshop", split="starter", episodes=1, max_steps=2
    )
    assert [step.invalid for step in episode.steps] == [False, True]
    assert episode.last_observation.text == episode.steps[0].observation.text


async def test_a_thought_turn_is_acknowledged_and_counts_against_the_cap(store):
    model = ScriptedModel(in_turn(" think: Where?", " turn left"))
    flags = {"env": "babyai", "episodes": 1, "demos": 1, "max_steps": 2, "thought_turns": True}
    (episode,) = await run_scripted(store, model, method="react", **flags)
    thinking, acting = episode.steps
    assert (thinking.invalid, acting.observation.text, episode.ending) == (False, "OK.", "step_limit")
    assert acting.observation.world == thinking.observation.world
    assert "Action: think: " in thinking.prompt.text
    assert episode.exemplary_steps == [acting]


def test_successes_of_invalid_commands_alone_are_refused_as_a_buffer():
    with pytest.raises(BadInputError, match="no admissible action"):
        next(batches([], 16, Random(0)))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["react", "lac"])
async def test_another_method_learns_online_too(store, tiny, method):
    class Helping(Driver):
        async def steer_action(self, step):
            return Choose(step.expert_action)

    flags = {"env": GUESS, "task": "5,2", "episodes": 2, "sft_every": 1, "sft_steps": 1, "train_on_steered": True}
    flags |= {"rollout_steps": 1} if method == "lac" else {}
    episodes, _ = await run_with(store, Helping(), method=method, model=tiny(), **flags)
    assert [update.pairs for update in store.updates(1)] == [1, 3]
    assert [episode.adapter_version for episode in episodes] == [0, 1]


@pytest.mark.parametrize(
    ("action", "admitted"), [("search[a b]", True), ("search[ ]", False), ("search[a", False), ("look", True)]
)
def test_a_blank_admits_any_words(action, admitted):
    assert is_admissible(action, Observation("", "", ("look",), blank=("search[", "]"))) is admitted
