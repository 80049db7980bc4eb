from contextlib import closing
from itertools import count

from engine.agent.agent import Agent
from engine.analysis.metrics import summarise
from engine.config.environment import open_environment
from engine.core.events import Driver
from engine.core.records import Origin
from engine.run.branch import play_fork
from engine.run.variant import fork_settings
from engine.training.buffer import segments_of

from commands import sag
from scripted import ScriptedModel, in_turn, run_scripted


def online_sft():
    """Guesses one more than it has notes."""
    numbers = count(1)

    def say(prompt, sampling):
        if prompt.endswith("New plan:"):
            return f" Lesson {next(numbers)}."
        return f"Action: guess {prompt.count('Lesson') + 1}"

    return ScriptedModel(say)


async def test_a_reflection_reaches_the_next_attempt_and_no_other_task(store):
    model = online_sft()
    second, first, never = await run_scripted(store, model, method="reflexion", task="2,1,9", max_steps=2)
    assert [(step.attempt, step.action) for step in second.steps] == [(0, "guess 1"), (0, "guess 1"), (1, "guess 2")]
    retry = second.steps[2]
    assert retry.deliberation[0].prompt.text.count("Action: guess 1\nObservation: Higher than 1.") == 2
    assert "- Lesson 1.\nTask: find" in retry.prompt.text
    assert "Higher than" not in retry.prompt.text
    assert len(retry.usage) == 2
    assert "Lesson" not in first.steps[0].prompt.text
    assert "Lesson 1" not in never.steps[-1].prompt.text
    assert (never.ending, len(never.steps)) == ("step_limit", 6)

    summary = summarise(store, store.run(1))
    assert (summary["pass_at"], summary["horizon"]) == ({"1": 1 / 3, "2": 2 / 3, "3": 2 / 3}, 1)
    assert "pass@1 33%, pass@2 67%, pass@3 67%" in sag("eval --resume 1").stdout
    assert [segment.pairs for segment in segments_of(second, model.chat, with_thoughts=False)] == [1]


async def test_only_the_latest_three_notes_are_shown_and_a_fork_keeps_them(store):
    model = online_sft()
    (source,) = await run_scripted(store, model, method="reflexion", task="9", max_steps=2, attempts=5)
    assert "task:\n- Lesson 2.\n- Lesson 3.\n- Lesson 4.\nTask:" in source.steps[-1].prompt.text
    settings = fork_settings(store, 1)
    with closing(open_environment(settings)) as world:
        await play_fork(Origin(1, 0, 5), Agent(settings, model), world, store, Driver())
    fork = store.episode(2, 0)
    assert (fork.steps[5].prompt, fork.steps[5].attempt) == (source.steps[5].prompt, 2)
    assert store.episodes(2)[0].attempts == 5


async def test_repeating_a_reply_ends_an_attempt_except_on_babyai(store):
    model = ScriptedModel(lambda prompt, sampling: "Action: turn left")
    flags = {"method": "reflexion", "episodes": 1, "max_steps": 3, "attempts": 2}
    (shop,) = await run_scripted(store, model, env="webshop", split="starter", **flags)
    (grid,) = await run_scripted(store, model, env="babyai", task_type="unlock", **flags)
    assert ([step.attempt for step in shop.steps], shop.ending) == ([0, 0, 1, 1], "failure")
    assert [step.attempt for step in grid.steps] == [0, 0, 0, 1, 1, 1]


async def test_a_short_reply_is_tried_again_warmer_six_times_in_all(store):
    temperatures, say = [], in_turn(*["no"] * 7, "Action: guess 4")

    def noting(prompt, sampling):
        temperatures.append(round(sampling.temperature, 6) if sampling else 0)
        return say(prompt, sampling)

    (episode,) = await run_scripted(store, ScriptedModel(noting), method="reflexion", task="4")
    assert temperatures == [0, 0.2, 0.4, 0.6, 0.8, 1, 0, 0.2]
    assert [len(step.usage) for step in episode.steps] == [6, 2]
