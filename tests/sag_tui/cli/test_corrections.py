"""Learning from rescues and from a person's corrections."""

import pytest

import sag_tui
from engine.analysis.corrections import corrections_of, own_returns
from engine.store.adapters import read_folder
from engine.teaching import rounds, sources
from engine.teaching.progress import LessonFile

from commands import objects, sag
from planted import jump_of, trap_of

pytestmark = pytest.mark.slow
TASKS = ["0", "1", "2", "3"]


@pytest.fixture
def played(tiny):
    """Run 1 wins two tasks, and `why` rescues one of the others. In run 2 a person saves that same one."""
    flags = {"model": tiny(), "env": "planted:Corridor", "think": False, "gate": "never", "demos": 0, "device": "cpu"}
    sag_tui.evaluate(task=TASKS, sft_every=2, sft_steps=1, **flags)
    lost = next(episode for episode in sag_tui.episodes(1) if not episode["success"])
    sag_tui.why(1, episode=lost["episode"])
    for decision in sag_tui.step_through(task=lost["task"], sft_every=0, adapter="1", **flags):
        if decision.record["step"] == trap_of(int(lost["task"])):
            decision.choose(jump_of(int(lost["task"])))
    return lost["episode"], trap_of(int(lost["task"])), jump_of(int(lost["task"]))


def test_corrections_are_learnt_from_the_runs_own_adapter(played, tmp_path):
    episode, step, right = played
    (lesson,) = objects(
        sag("teach --json --from 1 2 --corrections --learning-rate 0.01 --epochs 3 --output", tmp_path / "a")
    )
    assert (lesson["used"], lesson["started_from"]) == ({"wins": 2, "rescues": 1, "steered": 1}, "2:0")
    assert lesson["left_out"] == {"losses with no rescue": 1}
    found = sag_tui.what_if(1, episode=episode, step=step, adapter=str(tmp_path / "a"))
    assert found["after"]["actions"][right] > found["before"]["actions"][right]
    told = sag("teach --from 1 --output", tmp_path / "b").stdout
    assert "Started from adapter 1:1. Used: wins 2." in told and "--corrections would add (1)" in told
    assert "Add --corrections" in sag("teach --from 2 --output", tmp_path / "c", status=2).stderr
    assert "Add --from" in sag("teach --corrections --output", tmp_path / "c", status=2).stderr


@pytest.fixture
def looped(tiny):
    """Run 1 wins two tasks, and goes round in the other two. `why` rescues one of those."""
    flags = {"think": False, "gate": "never", "demos": 0, "device": "cpu", "sft_every": 0, "max_steps": 8}
    sag_tui.evaluate(task=TASKS, model=tiny(), env="roundabout:Roundabout", **flags)
    rescued, other = (episode["episode"] for episode in sag_tui.episodes(1) if not episode["success"])
    sag_tui.why(1, episode=rescued)
    return other


def test_the_first_returns_of_a_loop_are_pushed_down(looped, store, tmp_path, monkeypatch):
    line = "teach --json --from 1 --corrections --learning-rate 0.01 --epochs 3 --held-out 1 --output"
    (lesson,) = objects(sag(line, tmp_path / "with"))
    assert (lesson["used"], lesson["left_out"]) == ({"wins": 2, "loops": 2, "rescues": 1}, {})
    # One step each of a win and of the rescue, and five of each loop. Only a win is held out.
    assert (lesson["pairs"], lesson["avoided"], lesson["after"]["steps"]) == (12, 10, 1)
    monkeypatch.setattr(sources, "_RETURNS_OF_A_LOOP", 0)
    sag(line, tmp_path / "without")
    chances = [
        sag_tui.what_if(1, episode=looped, step=3, adapter=str(tmp_path / name))["after"]["actions"]
        for name in ("with", "without")
    ]
    action = store.episode(1, looped).steps[3].action
    assert chances[0][action] < chances[1][action]


def test_loops_need_no_rescue_but_do_need_a_win(tiny, tmp_path):
    flags = {"think": False, "gate": "never", "demos": 0, "device": "cpu", "sft_every": 0, "max_steps": 8}
    flags |= {"model": tiny(), "env": "roundabout:Roundabout"}
    sag_tui.evaluate(task=TASKS, **flags)
    told = sag("teach --from 1 --corrections --held-out 0 --output", tmp_path / "a").stdout
    assert "Trained on 12 steps of 4 episodes, with 10 steps pushed down" in told
    assert "leaves none" in sag("teach --from 1 --corrections --held-out 2 --output", tmp_path / "d", status=2).stderr
    assert "--corrections would unlearn (2)" in sag("teach --from 1 --output", tmp_path / "b").stdout
    sag_tui.evaluate(task=[episode["task"] for episode in sag_tui.episodes(1) if not episode["success"]], **flags)
    assert "Run `sag-tui why` first" in sag("teach --from 2 --corrections --output", tmp_path / "c", status=2).stderr


def test_a_loop_of_tool_calls_is_found_in_the_store(tiny, store):
    flags = {"think": False, "gate": "never", "demos": 0, "device": "cpu", "sft_every": 0, "max_steps": 4}
    sag_tui.evaluate(model=tiny(), env="roundabout:Doorbell", **flags)
    (loop,) = corrections_of(store, [store.run(1)]).loops
    assert own_returns(loop) == [1, 2]


@pytest.mark.parametrize("phase", ["add_examples", "add_checkpoint"])
@pytest.mark.parametrize(("play", "runs"), [("played", "1 2"), ("looped", "1")])
def test_a_stop_in_any_phase_goes_on_to_the_same_adapter(request, tmp_path, monkeypatch, phase, play, runs):
    request.getfixturevalue(play)
    line, write = f"teach --from {runs} --corrections --sft-pairs 6 --output", getattr(LessonFile, phase)
    monkeypatch.setattr(rounds, "_CHECKPOINT_SECONDS", 0)
    sag(line, tmp_path / "whole")

    def stop(*arguments, **keywords):
        write(*arguments, **keywords)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(LessonFile, phase, stop)
        sag(line, tmp_path / "parts", status=130)
    sag(line, tmp_path / "parts")
    assert read_folder(tmp_path / "parts") == read_folder(tmp_path / "whole")


def test_the_pairs_prefer_the_action_that_won(played, store):
    episode, step, right = played
    (pair,) = objects(sag("export 1 2 --format dpo"))
    original = store.episode(1, episode).steps[step]
    assert pair == {
        "prompt": original.prompt.text.removeprefix(store.run(1).provenance["added_bos"] or ""),
        "chosen": f" {right}<|im_end|>",
        "rejected": f" {original.action}<|im_end|>",
    }
    assert "Run `sag-tui why` first" in sag("export 1 --format dpo --episode", (episode + 1) % 4, status=2).stderr
