from random import Random

from engine.core.actions import verb_of
from engine.teaching.labels import _thinned

ACTIONS = (*(f"go to shelf {n}" for n in range(40)), "take mug 1 from shelf 3", "take cup 1 from shelf 3", "look")


def test_a_thinned_list_keeps_the_answer_the_order_and_every_verb():
    lists = [_thinned(ACTIONS, right, Random(seed)) for seed, right in enumerate(ACTIONS)]
    for right, kept in zip(ACTIONS, lists, strict=True):
        assert right in kept and list(kept) == [action for action in ACTIONS if action in kept]
        assert set(map(verb_of, kept)) == {"go", "take", "look"}
    assert set(map(len, lists)) == {13, len(ACTIONS)}
