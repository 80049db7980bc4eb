"""Typing an option changes that option alone."""

import pytest

from engine.config.options import build_settings
from engine.core.settings import Settings
from engine.counterfactuals.calibrate import with_critic

COMMANDS = [
    {},
    {"adapter": "starter"},
    {"adapter": "starter", "env": "alfworld"},
    {"adapter": "starter", "gate": "never"},
    {"adapter": "starter", "preset": "paper"},
    {"critic_adapter": "starter"},
    {"env": "alfworld", "preset": "paper"},
    {"critic": "api:judge", "env": "webshop"},
    {"method": "retrospex"},
    {"method": "reflexion", "thought_turns": True},
]


def options_of(settings):
    return {name: value for name, value in settings if Settings.model_fields[name].description and value != ()}


def changed(before, after):
    return {name for name, value in after if value != getattr(before, name)}


@pytest.mark.parametrize("flags", COMMANDS, ids=str)
def test_the_value_that_it_would_have_had_changes_nothing(flags):
    settings = build_settings(flags)
    for name, value in options_of(settings).items():
        assert changed(settings, build_settings(flags | {name: value})) == set(), name


@pytest.mark.parametrize(
    "typed",
    [
        {"tau": 0.7},
        {"delta": 2},
        {"critic_budget": 0.2},
        {"ask_when_stuck": False},
        {"show_proposal": True},
        {"always_think": False},
    ],
    ids=str,
)
def test_another_value_changes_nothing_else_of_the_starters(typed):
    starters = {"adapter": "starter"}
    assert changed(build_settings(starters), build_settings(starters | typed)) == typed.keys()


@pytest.mark.parametrize(
    ("flags", "gate"),
    [
        ({}, ("starter", 1.0, True)),
        ({"gate": "Starter", "critic": "expert"}, ("starter", 1.0, True)),
        ({"gate": "sag"}, ("sag", 0.3, False)),
        ({"gate": "never"}, ("never", 0.3, False)),
        ({"preset": "paper"}, ("sag", 0.3, False)),
        ({"preset": "paper", "critic_adapter": "starter"}, ("sag", 0.3, False)),
    ],
    ids=str,
)
def test_a_gates_name_stands_for_all_of_it(flags, gate):
    settings = build_settings({"adapter": "starter"} | flags)
    assert (settings.gate, settings.tau, settings.ask_when_stuck) == gate


def test_a_flag_beats_a_file_key_by_key(tmp_path):
    (file := tmp_path / "run.toml").write_text('adapter = "starter"\ntau = 0.6\ndelta = 0.5')
    assert changed(build_settings({}, file), build_settings({"delta": 2}, file)) == {"delta"}


def test_a_critic_for_calibrate_leaves_the_runs_gate_alone(store):
    alone = build_settings({"adapter": "starter", "critic_adapter": "none", "gate": "never"})
    helped = with_critic(alone, {"critic_adapter": "starter"}, store.path)
    taught_with = {"critic_recall", "critic_gist", "rationale_tokens"}
    assert changed(alone, helped) == {"critic_adapter", "critic_repeats", *taught_with}


@pytest.mark.parametrize("typed", [{"critic": "Self"}, {"critic_adapter": "starter"}], ids=str)
def test_naming_the_runs_own_critic_for_calibrate_changes_nothing(store, typed):
    settings = build_settings({"adapter": "starter", "rationale_tokens": 9})
    assert with_critic(settings, typed, store.path) == settings


def test_only_alfworlds_starter_gate_limits_the_calls_on_an_observation():
    given = [{"env": "alfworld"}, {"env": "alfworld", "gate": "sag"}, {}]
    assert [build_settings({"adapter": "starter"} | flags).calls_per_observation for flags in given] == [2, 0, 0]
