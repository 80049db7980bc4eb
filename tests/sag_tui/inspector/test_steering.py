"""Every override and breakpoint, through the real loop, checked against the stored rows."""

import asyncio
import socket

import pytest

from engine.analysis.metrics import summarise
from engine.config.options import build_settings
from engine.models.local.fast import FastBackend
from envs.babyai.environment import BabyAI
from sag_tui.inspector.debugger import Hold

from helpers import ALWAYS_RIGHT, QUICK, reference_model, run_with, worst_error
from inspecting import inspecting, live

pytestmark = pytest.mark.slow

LONG = {"task": "test/unlock/1"}


def stored_steps(store):
    return store.episode(1, 0).steps


async def test_stepping_gives_the_same_episode_as_eval(store, tiny):
    flags = LONG | {"model": tiny(), "gate": "random:0.5", "max_steps": 5}
    async with inspecting(live(**flags)) as person:
        await person.sees("entropy", "margin", "Task: open the")
        while person.debugger.episode.ending is None:
            await person.press("space")
        await person.sees("Out of steps after 5")
    (unwatched,), _ = await run_with(store, **flags)
    facts = [
        [(s.thought, s.action, s.gate, s.tokens, s.steered) for s in steps]
        for steps in (stored_steps(store), unwatched.steps)
    ]
    assert facts[0] == facts[1]


async def test_forcing_the_gate_open_for_one_step(store, tiny):
    async with inspecting(live(model=tiny(), tau=2, critic="expert", **LONG)) as person:
        await person.press("o")
        await person.sees("forced open", "(simulated)")
        await person.press("space", "space")
    first, second = stored_steps(store)
    assert (first.proposed_gate.open, first.gate.open, first.chosen_by, first.steered) == (False, True, "critic", True)
    assert (second.gate.open, second.steered) == (False, False)


async def test_shutting_the_gate_pays_for_no_critic(store, tiny):
    async with inspecting(live(model=tiny(), gate="always", **LONG)) as person:
        await person.sees("The gate is open")
        await person.press("x")
    (step,) = stored_steps(store)
    assert (step.proposed_gate.open, step.gate.forced, step.action) == (True, False, step.actor_action)
    assert [call.role for call in step.usage] == ["actor"]
    assert summarise(store, store.run(1))["steered_episodes"] == 1


@pytest.mark.parametrize(("arrows", "tau", "opened"), [(["down"], 2, True), (["up"], 0, False)])
async def test_forcing_the_gate_from_now_on(store, tiny, arrows, tau, opened):
    async with inspecting(live(model=tiny(), tau=tau, delta=99, critic="expert", max_steps=3, **LONG)) as person:
        await person.press("g", "tab", "tab", *arrows, "enter", "r")
    assert [(step.proposed_gate.open, bool(step.critiques)) for step in stored_steps(store)] == [
        (not opened, opened)
    ] * 3


async def test_changing_the_thresholds(store, tiny):
    async with inspecting(live(model=tiny(), tau=2, critic="expert", max_steps=2, **LONG)) as person:
        await person.press("g")
        await person.type("7")
        await person.sees("tau cannot be")
        await person.press("backspace", "0", ".", "5", "tab")
        await person.type("99")
        await person.sees("< 99.00]", "> 0.50, ask the critic")
        await person.press("r")
    thresholds = [(s.gate.tau, s.gate.delta, s.proposed_gate.tau, len(s.critiques)) for s in stored_steps(store)]
    assert thresholds == [(0.5, 99, 2, 1)] * 2


@pytest.mark.parametrize(("key", "chooser"), [("space", "critic"), ("x", "human")])
async def test_accepting_or_rejecting_where_the_critic_disagrees(store, tiny, key, chooser):
    async with inspecting(live(model=tiny(), gate="always", critic="expert", **LONG)) as person:
        await person.press("u")
        await person.type("disagrees")
        await person.sees("Stopped: the critic disagrees", "Overruled:")
        await person.press(key)
    *earlier, step = stored_steps(store)
    assert all(past.critique.action == past.actor_action for past in earlier)
    assert step.proposed_action == step.critique.action != step.actor_action
    assert (step.chosen_by, step.action) == (chooser, step.actor_action if key == "x" else step.critique.action)


@pytest.mark.parametrize(("before", "hints"), [([], ["[b]key"]), (["space"], [None, "[b]key"])])
async def test_asking_with_a_hint(store, tiny, before, hints):
    async with inspecting(live(model=tiny(), gate="always", **LONG)) as person:
        await person.press(*before, "h")
        await person.type("[b]key")
        await person.sees("hint   [b]key")
        await person.press("space")
    (step,) = stored_steps(store)
    assert [critique.hint for critique in step.critiques] == hints
    assert "[b]key" in step.critique.prompt.text
    assert step.gate.open


async def test_picking_an_action_from_the_filtered_list(store, tiny):
    async with inspecting(live(model=tiny(), gate="never", **LONG)) as person:
        other = "left" if person.debugger.draft.actor_action == "turn right" else "right"
        await person.press("a")
        await person.type("fly")
        await person.sees("Nothing matches")
        await person.press("ctrl+u")
        await person.type(other)
    (step,) = stored_steps(store)
    assert (step.action, step.chosen_by, step.proposed_action) == (f"turn {other}", "human", step.actor_action)


async def test_typing_free_text_in_alfworld(store, alfworld_games):
    async with inspecting(live(env="alfworld", data=alfworld_games, split="train", method="expert")) as person:
        await person.sees("Holding  nothing", "Searched 0 of")
        await person.press("a")
        await person.type("sing")
        await person.sees("Nothing happens.")
    assert [(step.action, step.chosen_by) for step in stored_steps(store)] == [("sing", "human")]


async def test_running_until_the_gate_opens(store, tiny):
    async with inspecting(live(model=tiny(), gate="always", cooldown=3, **LONG)) as person:
        await person.press("u")
        await person.type("gate")
        assert (person.debugger.hold, person.debugger.draft.critiques) == (Hold.GATE, [])
    assert [step.gate.open for step in stored_steps(store)] == [True, False, False, False]


async def test_running_until_the_agent_repeats_itself(store):
    async with inspecting(live(method="random", **LONG)) as person:
        await person.press("u")
        await person.type("repeats")
        draft = person.debugger.draft
    moves = [(step.observation.text, step.action) for step in stored_steps(store)]
    assert len(set(moves)) == len(moves)
    assert (draft.observation.text, draft.action) in moves


async def test_next_task_pick_a_task_and_run_them_all(store):
    async with inspecting(live(method="expert", episodes=4)) as person:
        tasks = store.run(1).tasks
        await person.press("space", "n", "p")
        await person.type(tasks[3].id)
        await person.press("r", "u")
        await person.type("every")
    played = [(episode.task, episode.ending) for episode in store.episodes(1)]
    assert played == [
        (tasks[0], "interrupted"),
        (tasks[1], "interrupted"),
        (tasks[3], "success"),
        (tasks[2], "success"),
    ]


async def test_pause_stops_within_a_token_and_the_thought_streams(tiny, monkeypatch):
    passes, answer = [], FastBackend.answer
    monkeypatch.setattr(FastBackend, "answer", lambda *arguments: passes.append(1) or answer(*arguments))
    async with inspecting(live(model=tiny(), gate="never", thought_tokens=20, **LONG)) as person:
        debugger = person.debugger
        debugger.step()
        while not debugger.writing:
            await asyncio.sleep(0)
        await person.app.run_action("run", person.app.screen)
        at_pause, written = len(passes), debugger.writing
        assert debugger.paused
        await person.sees("Paused", "▌")
        await person.until(lambda: debugger.hold)
        assert len(passes) <= at_pause + 1
        assert debugger.writing == written
        await person.press("space")
        assert debugger.hold is Hold.GATE


async def test_r_straight_after_a_chosen_action_plays_to_the_end(store, tiny):
    async with inspecting(live(**LONG | {"model": tiny(), "gate": "never", "max_steps": 3})) as person:
        debugger = person.debugger
        await person.until(lambda: debugger.deciding)
        debugger.choose("turn left")
        async with asyncio.timeout(60):
            while not (debugger.draft and debugger.draft.number == 1):
                await asyncio.sleep(0)
        assert not debugger.hold
        await person.app.run_action("run", person.app.screen)
        assert not debugger.paused
        await person.settle()
    assert len(stored_steps(store)) == 3


@pytest.mark.parametrize("paused", [False, True])
async def test_x_stops_a_critic_that_is_writing(store, tiny, paused):
    flags = LONG | {"model": tiny(), "gate": "always", "rationale_tokens": 40, "max_steps": 2}
    async with inspecting(live(**flags)) as person:
        debugger = person.debugger
        debugger.step()
        while not (debugger.writing and debugger.writing[1]):
            await asyncio.sleep(0)
        if paused:
            debugger.pause()
            await person.sees("Paused")
        await person.app.run_action("reject", person.app.screen)
        await person.until(lambda: stored_steps(store))
        await person.settle()
        await person.press("r")
    stopped, after = stored_steps(store)
    assert (stopped.critiques, stopped.action, stopped.gate.open) == ([], stopped.actor_action, False)
    assert stopped.steered
    assert [call.role for call in stopped.usage] == ["actor", "critic"]
    assert (len(after.critiques), after.steered) == (1, False)


@pytest.mark.parametrize(("key", "steps"), [("x", 1), ("q", 0)])
async def test_a_hosted_critic_that_never_answers_can_be_stopped_or_left(store, tiny, key, steps):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosted = {"critic": "api:Judge", "api_base": f"http://127.0.0.1:{silent.getsockname()[1]}/v1"}
        async with inspecting(live(model=tiny(), gate="always", **hosted, **LONG)) as person:
            await person.pilot.press("space")
            await person.sees("x stops it")
            await person.pilot.press(key)
            await person.until(lambda: len(stored_steps(store)) == steps)
    assert [step.critiques for step in stored_steps(store)] == [[]] * steps


async def test_a_notice_leaves_the_decision_and_the_keys_in_view(tiny):
    settings = build_settings(QUICK | LONG | {"model": tiny(), "gate": "never"})
    notice = "A notice " + "of three lines " * 13 + "ends."
    async with inspecting(lambda app: app.watch_live(settings, notice), size=(80, 24)) as person:
        await person.sees("A notice", "ends.")
        with_notice = person.text().splitlines()
        person.app.clear_notifications()
        await person.sees("Step 0")
        without = person.text().splitlines()
    assert (with_notice[:-5], with_notice[-2:]) == (without[:-5], without[-2:])


async def test_the_footer_follows_the_terminals_width():
    async with inspecting(live(method="expert", **LONG), size=(160, 48)) as person:
        await person.sees("Run until")
        await person.pilot.resize_terminal(80, 24)
        await person.until(lambda: "Run until" not in person.text() and "q Quit" in person.text())
        await person.press("question_mark")
        await person.pilot.resize_terminal(160, 48)
        await person.press("escape")
        await person.sees("u Run until")


async def test_a_typed_command_may_have_capitals(store):
    async with inspecting(live(env="webshop", split="starter", method="expert")) as person:
        await person.press("a")
        await person.type("Search[Zinc]")
    assert [(step.action, step.invalid) for step in stored_steps(store)] == [("search[zinc]", False)]


async def test_training_on_request_leaves_the_episode_in_play_on_its_adapter(store, tiny):
    flags = ALWAYS_RIGHT | {"episodes": 3, "sft_steps": 3, "learning_rate": 0.01}
    async with inspecting(live(model=tiny(), **flags)) as person:
        await person.press("t")
        await person.sees("no successful episode")
        await person.press("r", "n", "t")
        await person.sees("Adapter 1: trained on", "loss")
        await person.press("r", "n")
        await person.sees("adapter 1")
    assert [episode.adapter_version for episode in store.episodes(1)] == [0, 0, 1]
    assert worst_error(reference_model(tiny()), store.episode(1, 1).steps) < 1e-3


async def test_training_on_a_steered_success_asks_first(store, tiny):
    async with inspecting(live(model=tiny(), sft_every=1, sft_steps=1, **ALWAYS_RIGHT)) as person:
        await person.press("x", "r")
        assert store.updates(1) == []
        await person.press("t")
        await person.sees("with the 1 steered")
        await person.press("enter")
        await person.sees("Adapter 1, loss")
    assert [update.episodes for update in store.updates(1)] == [1]


@pytest.mark.parametrize(("broken", "method"), [(BabyAI, "step"), (FastBackend, "answer")])
async def test_an_error_shows_and_the_app_goes_on(store, tiny, monkeypatch, broken, method):
    def fail(*_):
        raise ValueError("[/] broke")

    async with inspecting(live(model=tiny(), gate="never", episodes=2)) as person:
        with monkeypatch.context() as patch:
            patch.setattr(broken, method, fail)
            await person.press("space")
            await person.sees("Error: ValueError: [/] broke")
        await person.press("n", "space")
    first, second = store.episodes(1)
    # Only the environment's own fault counts against the agent. Anything else can be resumed.
    assert (first.ending, second.steps) == ("error" if method == "step" else "interrupted", 1)


async def test_log_probabilities_and_prompts_open_on_demand(tiny):
    async with inspecting(live(model=tiny(), gate="always", **LONG)) as person:
        await person.press("space")
        top = max(person.debugger.draft.scores, key=lambda action: action.prob)
        await person.press("l")
        await person.sees(f"{top.token_logprobs[0]:.3f}", "'<|im_end|>'")
        await person.press("escape", "e")
        await person.sees("The actor's prompt", "<s><|im_start|>system")
        await person.press("end")
        await person.sees("The critic's prompt", "Rationale:")


async def test_the_palette_and_help_offer_what_applies(store):
    async with inspecting(live(method="expert", **LONG)) as person:
        offered = {command.title for command in person.app.get_system_commands(person.app.screen)}
        assert "Fork" in offered
        assert "Train" not in offered
        await person.press("question_mark")
        await person.sees("Choose the action yourself", "Entropy H says")
        await person.press("escape", "ctrl+p", *"Step")
        await person.sees("Accept what is proposed")
        await person.press("enter")
        await person.until(lambda: stored_steps(store))
