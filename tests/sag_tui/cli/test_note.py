import pytest

import sag_tui

from commands import objects, sag


@pytest.fixture(autouse=True)
def played():
    sag("eval --method random --episodes 2 --max-steps 3 --task-type putnext")


def notes():
    return {(step["episode"], step["step"]): step["note"] for step in sag_tui.steps() if step["note"]}


def test_a_note_is_written_changed_and_removed_and_steers_nothing():
    before = sag_tui.runs()
    sag("note last --episode 1 --step 2", "It's [red]lost[/] here.")
    sag_tui.note("last", "First.", episode=0, step=0)
    assert notes() == {(0, 0): "First.", (1, 2): "It's [red]lost[/] here."}
    assert sag("note last").stdout == "episode 0, step 0: First.\nepisode 1, step 2: It's [red]lost[/] here.\n"
    assert sag_tui.runs() == before

    assert "It was: First." in sag("note last --episode 0 --step 0 Second thoughts").stderr
    assert [one["text"] for one in objects(sag("note last --episode 0 --json"))[0]["notes"]] == ["Second thoughts"]
    sag("note last --episode 0 --step 0 --remove")
    sag("note last --episode 1 --step 2", "")
    assert notes() == {}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--episode 0 text", "on one step"),
        ("--episode 2 --step 0 text", "no episode 2"),
        (f"--episode {10**30} --step 0 text", "no episode"),
        ("--episode 0 --step 3 text", "no step 3"),
        ("--episode 0 --step -1 text", "no step -1"),
        ("--episode 0 --step 0 --remove text", "not both"),
        (f"--episode 0 --step 0 {'x' * 10_001}", "Shorten it"),
    ],
    ids=lambda value: value[:24],
)
def test_a_note_with_no_place_is_refused(line, message):
    assert message in sag(f"note last {line}", status=2).stderr
    assert notes() == {}
