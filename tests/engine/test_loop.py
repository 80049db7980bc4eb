import asyncio
from dataclasses import replace
from itertools import groupby
from types import SimpleNamespace

import pytest

from engine.agent.actor import fitted
from engine.analysis.metrics import summarise
from engine.core.events import Acted, AskCritic, Choose, Driver, EpisodeStarted, Scored
from engine.core.prompt import Fragment, Prompt
from envs.errors import BadInputError

from helpers import ALWAYS_RIGHT, run_with

LONG = {"task": "test/unlock/1"}


class Recorder(Driver):
    def __init__(self):
        self.events = []

    async def notice(self, event):
        self.events.append(event)


async def test_a_step_announces_its_phases_in_order(store, tiny):
    await run_with(store, recorder := Recorder(), model=tiny(), gate="always", max_steps=1)
    names = " ".join(name for name, _ in groupby(type(event).__name__ for event in recorder.events))
    assert names == (
        "EpisodeStarted StepStarted Writing Thought Scored Gated CriticAsked Writing Critiqued Acted EpisodeEnded "
        "Counted"
    )


@pytest.mark.parametrize("flags", [{"gate": "random:0.5", "length_norm": True}, {"method": "expert"}])
async def test_the_store_gives_back_exactly_what_was_played(store, tiny, flags):
    episodes, _ = await run_with(store, recorder := Recorder(), model=tiny(), max_steps=6, **LONG, **flags)
    assert episodes == [event.episode for event in recorder.events if isinstance(event, EpisodeStarted)]


@pytest.mark.slow
async def test_running_out_of_steps_is_a_failure_and_success_on_the_last_step_is_not(store):
    (won,), _ = await run_with(store, method="expert", **LONG)
    (just,), _ = await run_with(store, method="expert", max_steps=len(won.steps), **LONG)
    (cut,), _ = await run_with(store, method="expert", max_steps=len(won.steps) - 1, **LONG)
    assert (just.ending, cut.ending) == ("success", "step_limit")
    assert (cut.steps[-1].outcome.done, cut.steps[-1].outcome.success) == (True, False)


@pytest.mark.slow
async def test_the_critic_is_asked_exactly_when_the_score_is_above_tau(store, tiny):
    (episode,), _ = await run_with(store, model=tiny(), critic="expert", length_norm=True, tau=1.0, delta=0.3, **LONG)
    asked = [bool(step.critiques) for step in episode.steps]
    assert asked == [step.gate.entropy + (step.gate.margin < 0.3) > 1.0 for step in episode.steps]
    assert set(asked) == {True, False}


@pytest.mark.slow
async def test_cooldown_leaves_that_many_steps_between_calls(store, tiny):
    (episode,), _ = await run_with(store, model=tiny(), gate="always", cooldown=2, max_steps=7, **LONG)
    assert [step.number for step in episode.steps if step.critiques] == [0, 3, 6]


@pytest.mark.slow
async def test_the_critic_is_asked_only_so_often_about_one_observation(store, tiny):
    (episode,), _ = await run_with(store, model=tiny(), gate="always", calls_per_observation=2, max_steps=14, **LONG)
    seen = [step.observation.text for step in episode.steps]
    asked = [bool(step.critiques) for step in episode.steps]
    assert asked == [seen[:number].count(text) < 2 for number, text in enumerate(seen)]
    assert not all(asked)


async def test_tokens_count_each_call_whole(store, tiny):
    (episode,), _ = await run_with(store, model=tiny(), gate="always", max_steps=3, **LONG)
    expected = 0
    for step in episode.steps:
        length = {action.text: len(action.token_ids) for action in step.scores}
        expected += len(step.prompt.tokens) + length[step.actor_action]
        expected += len(step.critique.prompt.tokens) + length[step.critique.action]
    summary = summarise(store, store.run("last"))
    assert (summary["tokens"], summary["critic_calls"], summary["steps"]) == (expected, 3, 3)


@pytest.mark.slow
async def test_the_seed_fixes_tasks_and_draws_and_the_order_seed_only_the_order(store):
    async def played(**flags):
        episodes, _ = await run_with(store, method="random", episodes=6, max_steps=5, **flags)
        return [(episode.task.id, [step.action for step in episode.steps]) for episode in episodes]

    first = await played()
    assert await played() == first
    assert not dict(await played(seed=1)).keys() & dict(first).keys()
    reordered = dict(await played(order_seed=1))
    assert list(reordered) != list(dict(first))
    assert reordered.keys() == dict(first).keys()


@pytest.mark.slow
async def test_recent_successes_of_the_same_type_join_the_prompt(store, tiny):
    flags = ALWAYS_RIGHT | {"task": ["test/goto/1", "test/goto/2", "test/pickup/1", "test/goto/3"], "episodes": 4}
    (old, recent, other, last), _ = await run_with(store, model=tiny(), recent_demos=1, **flags)
    stem = last.steps[0].prompt.fragments[0].text
    assert [episode.steps[0].observation.text in stem for episode in (old, recent, other)] == [False, True, False]


@pytest.mark.slow
async def test_recent_successes_give_way_when_they_would_crowd_the_context(store, tiny):
    flags = ALWAYS_RIGHT | {"task_type": "unlock", "episodes": 3, "recent_demos": 2, "max_context": 1500}
    episodes, _ = await run_with(store, model=tiny(), **flags)
    assert [episode.ending for episode in episodes] == ["success"] * 3


async def test_overrides_are_stored_beside_the_proposal_and_stay_out_of_the_figures(store, tiny):
    class Person(Driver):
        async def steer_gate(self, step, gate):
            return replace(gate, forced=False)

        async def steer_action(self, step):
            if not step.critiques:
                return AskCritic("mind the door")
            return Choose(next(action for action in step.observation.actions if action != step.action))

    (episode,), _ = await run_with(store, Person(), model=tiny(), gate="always", max_steps=1)
    (step,) = episode.steps
    assert (step.chosen_by, step.proposed_action, step.steered) == ("human", step.actor_action, True)
    assert step.action != step.critique.action
    assert "mind the door" in step.critique.prompt.text
    summary = summarise(store, store.run("last"))
    assert (summary["episodes"], summary["steered_episodes"]) == (0, 1)


async def test_cancelling_mid_step_keeps_the_finished_steps(store, tiny):
    class Quit(Driver):
        async def notice(self, event):
            if isinstance(event, Acted):
                assert store.episodes(1)[0].steps == event.step.number + 1
            if isinstance(event, Scored) and event.step.number == 2:
                raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        await run_with(store, Quit(), model=tiny(), **LONG)
    episode = store.episode(1, 0)
    assert (len(episode.steps), episode.ending, store.run(1).status) == (2, "interrupted", "interrupted")


def test_history_goes_in_large_blocks_and_the_latest_turn_stays():
    opening = Prompt((Fragment("task ", (0,) * 20),))
    turns = [[Fragment(str(number), (number,) * 10)] for number in range(9)]
    session = SimpleNamespace(chat=SimpleNamespace(size=lambda fragment: len(fragment.tokens)), context_limit=100)
    assert fitted(session, opening, turns[:8], 0)[1] == 0
    prompt, dropped = fitted(session, opening, turns, 0)
    assert (prompt.text, dropped) == ("task 45678", 4)
    assert fitted(session, opening, turns, 70)[0].text == "task 8"
    with pytest.raises(BadInputError, match="needs 101 tokens"):
        fitted(session, opening, turns, 71)
