from random import Random

import pytest

from engine.core.actions import verb_of
from engine.core.gate import Gate
from engine.core.records import Critique, Step
from engine.teaching.labels import _is_easy, _thinned
from envs.protocol import Observation

ACTIONS = (*(f"go to shelf {n}" for n in range(40)), "take mug 1 from shelf 3", "take cup 1 from shelf 3", "look")


def test_a_thinned_list_keeps_the_answer_the_order_and_every_verb():
    lists = [_thinned(ACTIONS, right, set(), Random(seed)) for seed, right in enumerate(ACTIONS)]
    for right, kept in zip(ACTIONS, lists, strict=True):
        assert right in kept and list(kept) == [action for action in ACTIONS if action in kept]
        assert set(map(verb_of, kept)) == {"go", "take", "look"}
    assert set(map(len, lists)) == {13, len(ACTIONS)}


def test_a_thinned_list_keeps_what_was_tried():
    tried = {"go to shelf 7", "go to shelf 30", "go to desk 1"}
    for seed in range(20):
        assert tried & set(_thinned(ACTIONS, "look", tried, Random(seed))) == tried - {"go to desk 1"}


@pytest.mark.parametrize(
    ("actor", "entropy", "critique", "is_easy"),
    [
        ("look", 0.0, None, True),
        ("look", 0.9, None, False),
        ("help", 0.0, None, False),
        ("look", 0.0, Critique("help", ""), False),
        ("help", 0.9, Critique("look", ""), True),
        ("help", 0.9, Critique("look", "", simulated=True), False),
    ],
)
def test_a_step_is_as_easy_as_the_critic_found_it_where_it_was_asked(actor, entropy, critique, is_easy):
    step = Step(0, Observation("", "", ("look", "help")), actor_action=actor, critiques=[critique] if critique else [])
    step.gate = Gate(entropy, margin=9.0, tau=0.3, delta=0.4)
    assert _is_easy(step, "look", 0.3) is is_easy
