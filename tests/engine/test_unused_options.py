import re

import pytest

import sag_tui
from engine.config.options import build_settings
from engine.config.unused import unused_options

from commands import objects, sag


@pytest.mark.parametrize(
    ("flags", "ignored"),
    [
        ({"env": "alfworld", "preset": "paper", "method": "react", "data": "games"}, ""),
        ({"env": "webshop", "goals": "synthetic", "queries": 2, "tau": 1, "delta": 2, "sft_steps": 2}, ""),
        ({"env": "my.py:World", "goals": "synthetic", "all_actions": True, "data": "games"}, ""),
        ({"critic_choice": "parse", "critic_repeats": False}, "--no-critic-repeats"),
        ({"critic_choice": "parse", "adapter": "starter"}, "--no-critic-repeats"),
        ({"adapter": "starter"}, ""),
        ({"task": "test/goto/1", "task_type": "pickup"}, "--task-type"),
        ({"data": "games", "goals": "synthetic", "all_actions": True}, "--data --goals"),
        ({"env": "alfworld", "split": "starter", "data": "games", "all_actions": True}, "--all-actions --data"),
        ({"method": "expert", "model": "m", "think": False, "batch": 2}, "--model --no-think"),
        (
            {"method": "scored", "delta": 2, "show_proposal": True, "lora_rank": 2},
            "--delta --show-proposal --lora-rank",
        ),
        ({"method": "react", "model": "api:m", "quantize": "4bit", "api_retries": 0}, "--quantize"),
        ({"critic": "expert", "rationale_tokens": 5, "api_timeout": 1}, "--rationale-tokens --api-timeout"),
        ({"critic_budget": 0.2, "tau": 1}, "--tau"),
        ({"gate": "entropy", "tau": 1, "delta": 2}, "--delta"),
        ({"gate": "never", "critic": "expert", "tau": 1}, "--tau --critic"),
    ],
)
def test_each_option_that_does_nothing_is_named_once(flags, ignored):
    warnings = unused_options(build_settings(flags))
    assert [re.search(r"not use (\S+),", warning)[1] for warning in warnings] == ignored.split()


def test_a_person_who_steers_can_still_ask_and_train():
    settings = build_settings({"gate": "never", "critic": "expert", "sft_every": 0, "sft_steps": 2})
    assert (len(unused_options(settings)), unused_options(settings, steerable=True)) == (2, [])


def test_the_command_and_the_api_say_so_and_go_on():
    assert sag("eval --method expert --episodes 1 --tau 1").stderr.count("does not use --tau") == 1
    with pytest.warns(UserWarning, match="--model"):
        assert sag_tui.evaluate(method="expert", episodes=1, model="m")["successes"] == 1


def test_a_task_of_another_split_is_a_caveat():
    (summary,) = objects(sag("eval --json --method expert --task test/goto/1,train/goto/1"))
    assert summary["caveats"] == ["--task names tasks of train, though --split is test."]
