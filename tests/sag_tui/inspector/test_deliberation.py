import pytest

from helpers import run_with
from inspecting import inspecting, live
from scripted import ScriptedModel, in_turn, run_scripted


@pytest.mark.slow
async def test_a_live_debate_shows_its_rounds_and_no_critic(tiny):
    async with inspecting(live(method="debate", model=tiny(), max_steps=1), (160, 48)) as person:
        await person.sees("round 1", "round 2", "Next: ")
        await person.until(lambda: not any(word in person.text() for word in ("critic", "Critic", "Gate")))
        await person.press("e", "end")
        await person.sees("Take their answers as advice")


@pytest.mark.slow
async def test_replay_shows_attempts_and_notes_as_plain_text(store):
    model = ScriptedModel(in_turn("Action: click[x]", " Avoid [b]that[/b].", "Action: guess 4"))
    await run_scripted(store, model, method="reflexion", task="4", max_steps=1)
    async with inspecting(lambda app: app.browse("last")) as person:
        await person.sees("pass@1 0%, pass@2 100%")
        await person.press("enter", "right")
        await person.sees("click[x] (invalid)", "Attempt 1 failed", "attempt 2 of 3", "reflection Avoid [b]that[/b].")


@pytest.mark.slow
async def test_a_small_screen_opens_the_deliberation_at_the_chosen_action(store, tiny):
    (episode,), _ = await run_with(store, method="lac", model=tiny(), lac_alpha=0.001, all_actions=True, max_steps=1)
    rollouts = [note.action for note in episode.steps[0].deliberation if note.kind == "rollout"]
    assert rollouts.index(episode.steps[0].action) == 0 < len(rollouts) - 3
    async with inspecting(lambda app: app.browse("last", 0), (80, 24)) as person:
        await person.sees(f"rollout {rollouts[0]} · prior")
