"""`eval --dry-run` says what would be played, and why."""

import sys

from hypothesis import assume, given
from hypothesis import strategies as st

import sag_tui
from engine.core.settings import Settings

from commands import objects, sag

CHOICES = {
    "env": ["babyai", "alfworld", "webshop"],
    "method": ["sag", "scored", "react", "cer"],
    "model": ["HuggingFaceTB/SmolLM2-135M-Instruct", "api:m"],
    "adapter": ["starter", "none"],
    "critic": ["self", "expert:0.5", "api:judge"],
    "critic_adapter": ["starter", "none"],
    "gate": ["sag", "starter", "never", "random:0.2"],
    "preset": ["paper"],
    "tau": [0.3, 1],
    "think": [False],
    "critic_budget": [0.2],
}


def values(options):
    found = sag_tui.evaluate(dry_run=True, **options)["settings"]
    return {name: setting["value"] for name, setting in found.items()}


@given(
    st.lists(st.sampled_from([(name, one) for name, all_ in CHOICES.items() for one in all_]), max_size=4), st.data()
)
def test_giving_an_option_its_reported_value_changes_no_setting(typed, data):
    options = dict(typed) | {"device": "cpu"}
    try:
        reported = values(options)
    except sag_tui.BadInputError:
        assume(False)
    told = [name for name, value in reported.items() if value is not None and Settings.model_fields[name].description]
    for name in [*(name for name in CHOICES if name in told), data.draw(st.sampled_from(told))]:
        assert values(options | {name: reported[name]}) == reported, name


def test_each_value_has_its_source_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "engine.models.local.loading", None)
    (file := tmp_path / "run.toml").write_text("tau = 0.6\nseed = 3")
    command = f"eval --dry-run --device cpu --env alfworld --config {file} --seed 4"
    (found,) = objects(sag(f"{command} --json"))
    assert found["settings"].keys() == Settings.model_fields.keys()
    expected = {"seed": (4, "flag"), "tau": (0.6, "file"), "think": (False, "adapter"), "cooldown": (0, "default")}
    expected |= {"adapter": ("starter", "starter"), "max_steps": (50, "benchmark"), "ask_when_stuck": (True, "gate")}
    assert {name: tuple(found["settings"][name].values()) for name in expected} == expected
    lines = [line.split() for line in sag(command).stdout.splitlines()]
    assert (["--tau", "0.6", "file"] in lines, any("--cooldown" in line for line in lines)) == (True, False)
    assert list(tmp_path.iterdir()) == [file]


def test_the_api_lists_itself():
    assert dir(sag_tui) == sorted(sag_tui.__all__)


def test_a_switch_that_the_starters_turn_on_can_be_turned_off():
    (found,) = objects(sag("eval --dry-run --json --adapter starter --no-always-think --no-ask-when-stuck"))
    assert [found["settings"][name]["value"] for name in ("always_think", "ask_when_stuck")] == [False, False]
