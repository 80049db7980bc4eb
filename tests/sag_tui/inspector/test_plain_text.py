"""Whatever a model or an environment says must show as it was said."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import sag_tui
from engine.core.gate import Gate
from engine.core.records import Critique
from sag_tui.cli.completion import run_references
from sag_tui.inspector.screens.dialogs import Picker
from sag_tui.inspector.views.gate import arithmetic

from commands import sag
from helpers import run_with
from inspecting import inspecting


async def store_step(store, tiny, *, goal, observation, actions, said):
    """A real stored step, written again as a second run with its texts replaced."""
    (episode,), _ = await run_with(store, model=tiny(), max_steps=1)
    step = episode.steps[0]
    seen = replace(step.observation, goal=goal, text=observation, actions=tuple(actions))
    scores = [
        replace(step.scores[0], text=text, score=-rank, prob=1 / len(actions)) for rank, text in enumerate(actions)
    ]
    critique = Critique(actions[-1], said)
    step = replace(step, observation=seen, scores=scores, thought=said, critiques=[critique], chosen_by="critic")
    step = replace(step, actor_action=actions[0], action=actions[-1])
    run = store.add_run(store.run(1).settings.model_copy(update={"name": said}), {}, [episode.task])
    store.add_step(store.add_episode(run.id, episode.task, seen, 0), step, seen, "failure")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "visible"),
    [
        ("click[Buy Now]", "click[Buy Now]"),
        ("[/", "[/"),
        ("[b]x[/b] :cat:", "[b]x[/b] :cat:"),
        ("\x1b[2J\x07\rred", "\\x1b[2J\\x07\\rred"),
        ("\x1b[1;31m\x1b[Kred\x1b(B\x1b[m \x1b[38:5:4mkey\x1b[0m", "red key"),
        ("冷蔵庫を開く🙂", "冷蔵庫を開く🙂"),
    ],
)
async def test_awkward_text_shows_in_every_place(store, tiny, text, visible):
    await store_step(
        store, tiny, goal=f"g{text}", observation=f"o{text}", actions=[f"a{text}", f"b{text}"], said=f"s{text}"
    )
    async with inspecting(lambda app: app.browse("last"), size=(160, 48)) as person:
        await person.sees(f"s{visible}", f"g{visible}")
        await person.press("enter")
        places = ["Task: g", "│ o", "A    a", "C ▶ b", "0 ▸ b", "actor  s", "critic s", "Overruled: b"]
        await person.sees(*(place + visible for place in places))
        await person.press("l")
        await person.sees(f"%  a{visible}")
        person.app.push_screen(Picker("Run an action", [f"p{text}"]))
        await person.sees(f"p{visible}")
        assert "\x1b" not in person.text()


TITLED = """
from sag_tui import Advice, Observation, Task
T = "\\x1b]0;TITLE\\x07\\x9b2J"
class Titled:
    def tasks(self): return [Task(f"{n}{T}", f"type{T}") for n in range(3)]
    def reset(self, task):
        self.task = task
        return Observation(f"goal{T}", f"text{T}", (f"win{T} it", f"lose{T} it"), world={f"key{T}": f"value{T}"})
    def step(self, action):
        if self.task.startswith("2"): raise OSError(T)
        return Observation(f"goal{T}", f"end{T}", (), float("win" in action), True, "win" in action)
    def advice(self): return Advice(f"lose{T} it", f"reason{T}")
"""
TITLE = "\x1b]0;TITLE\x07\x9b2J"


@pytest.fixture
def titled(tmp_path):
    """Two runs in which every text would set the terminal's title, and what making them printed."""
    (world := tmp_path / f"world{TITLE}.py").write_text(TITLED)
    tasks = ",".join(f"{n}{TITLE}" for n in range(3))
    made = [
        sag(f"eval --method {method} --env", world, "--task", tasks, "--name", f"{method}{TITLE}").output
        for method in ("expert", "random")
    ]
    sag_tui.note(1, f"one{TITLE}\ntwo", episode=0, step=0)
    return "".join(made)


def obeyed(text):
    return "\x1b" in text or "\x9b" in text


@pytest.mark.slow
def test_no_command_prints_an_escape_code(titled):
    lines = ["runs", "why 1", "diff 1 2", "note 1", "search TITLE", "eval --resume 1", "runs delete 2 --yes"]
    lines[2:2] = [f"report 1 2 --baseline 1 --format {form}" for form in ("terminal", "markdown", "csv", "latex")]
    lines[2:2] = [f"export 1 --episode 0 --format {form}" for form in ("jsonl", "csv", "html", "markdown", "atif")]
    assert not obeyed(titled)
    assert [line for line in lines if obeyed(sag(line).output)] == []
    assert run_references(SimpleNamespace(params={})) == ["last", "1"]


@pytest.mark.slow
async def test_no_screen_sends_an_escape_code_and_the_note_box_keeps_its_note(titled, store):
    async with inspecting(lambda app: app.browse(), size=(160, 48)) as person:
        for keys, shown in [
            ([], "expert"),
            (["d", "down", "d"], "What differs"),
            (["enter"], "Task: "),
            (["escape", "escape", "enter", "t"], "3 of 3 · type"),
            (["enter"], "Task: "),
            (["m"], "↵two"),
        ]:
            await person.press(*keys)
            await person.sees(shown)
            assert not obeyed(person.text()), keys
        await person.press("enter")
        assert store.annotations(1, 0) == {0: f"one{TITLE}\ntwo"}
        await person.press("m", "!", "enter")
        assert store.annotations(1, 0)[0].endswith("\ntwo!")


@pytest.mark.slow
async def test_a_huge_observation_and_300_actions_can_all_be_read(store, tiny):
    observation = "START " + "x" * 3000 + " word" * 1398 + " END"
    assert len(observation) == 10_000
    await store_step(
        store, tiny, goal="g", observation=observation, actions=[f"act {n}." for n in range(300)], said="s"
    )
    async with inspecting(lambda app: app.browse("last"), size=(80, 24)) as person:
        await person.press("enter")
        await person.sees("START", "A    act 0.", "C ▶ #300 act 299.")
        await person.pilot.press(*["pagedown"] * 45)
        await person.sees("END")
        await person.press("tab", "z")
        await person.pilot.press(*["pagedown"] * 15)
        await person.sees("act 298.")


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        (Gate(0.2, 0.06, 0.3, 0.4), "H 0.20 + [m 0.06 < 0.40] = 1.20 > 0.30, ask the critic"),
        (Gate(0, float("inf"), 0.3, 0.4), "H 0.00 + [m ∞ ≥ 0.40] = 0.00 ≤ 0.30, no critic"),
        (Gate(0.3002, 2, 0.3, 0.4, "entropy"), "H 0.30 = 0.3002 > 0.3000, ask the critic"),
        (
            Gate(0.9, 0.1, 0.3, 0.4, "margin", cooling=True),
            "[m 0.10 < 0.40] = 1.00 > 0.30, asked enough for now: no critic",
        ),
    ],
)
def test_the_gates_arithmetic_is_spelled_out(gate, words):
    assert arithmetic(gate) == words
