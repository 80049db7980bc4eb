"""Whether the critic and the updates did anything, in the report and on a run's page."""

import pytest

from engine.core.records import Adapter, Update
from sag_tui.inspector.views.progress import version_lines

from commands import objects, sag
from inspecting import inspecting
from made_up import add_run, lost, step, won

ASKED = step("up", entropy=0.9, critic="left")


def words(text):
    return " ".join(text.split())


@pytest.fixture
def trained(store):
    episodes = [lost(ASKED, ASKED, ASKED), won(ASKED), won(ASKED), won(), lost(step(steered=True))]
    run = add_run(store, episodes, versions=[0, 0, 1, 1, 1])
    for version, losses, diverged in [(1, (2.0, 9.0, 0.5), False), (2, (), True), (3, (0.4, 0.25), False)]:
        update = Update(version, min(2 * version - 1, 4), 1, 7, losses, 100, 1.0, diverged)
        store.add_update(run, update, Adapter("{}", b""), keep_earlier=True)


def test_the_report_gives_loss_success_and_calls_by_adapter_version(trained, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = words(sag("report 1").stdout)
    for row in ["0 - - 1/2 50.0% 9.5-90.5 2.00", "1 7 2.000 to 0.500 2/2 100.0% 34.2-100.0 0.50", "2 7 diverged 0/0"]:
        assert row in text
    last = objects(sag("report 1 --json"))[0]["runs"][0]["by_adapter"][-1]
    assert [last[name] for name in ("version", "first_loss", "last_loss", "episodes")] == [3, 0.4, 0.25, 0]


@pytest.mark.slow
@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_so_does_the_runs_page(trained, size):
    async with inspecting(lambda app: app.browse("last"), size) as person:
        await person.sees("By adapter version", "Episodes: 5 of 5")
        text = words(person.text())
    for row in ["adapter 0 1 2 3", "last loss - 0.500 diverged 0.250", "won 1/2 2/2 - -", "episode 2.00 0.50 - -"]:
        assert row in text


def test_versions_that_do_not_fit_are_pooled(trained):
    versions = objects(sag("report 1 --json"))[0]["runs"][0]["by_adapter"]
    rows = [words("".join(text for text, _ in line)) for line in version_lines(versions, 40, gated=True)]
    assert rows == ["adapter 0-1 2-3", "last loss 0.500 0.250", "won 3/4 -", "calls an episode 1.25 -"]


@pytest.mark.parametrize(
    ("flags", "shown"), [({}, False), ({"recent_demos": 1}, True), ({"method": "traj-bootstrap"}, True)]
)
def test_a_frozen_run_has_no_learning_section(store, flags, shown):
    add_run(store, [lost(), won(), won()], **flags)
    text = sag("report 1 --format markdown").stdout
    assert ("## Learning" in text, "By adapter version" in text) == (shown, False)


@pytest.mark.parametrize(
    ("agreed", "changed", "unanswered", "warned"), [(19, 1, 30, True), (19, 0, 30, False), (37, 2, 0, False)]
)
def test_a_critic_that_almost_always_agrees_is_pointed_out(store, agreed, changed, unanswered, warned):
    add_run(store, [won(*[step(critic="left")] * agreed, *[ASKED] * changed, *[step(critic=None)] * unanswered)])
    text = words(sag("report 1 --format markdown").stdout)
    assert (f"almost always agreed. It changed the action in {changed} of {agreed + changed}" in text) is warned
    assert "| agreed | changed |" in text
