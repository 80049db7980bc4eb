"""Which steps of a loop are pushed down, and by what loss."""

import math

import pytest
import torch

from engine.analysis.corrections import own_returns
from engine.core.loops import returning_steps
from engine.core.records import Episode, Step
from engine.core.segments import Pack, Segment
from engine.training.objective import supervised
from envs.protocol import Observation, Task
from envs.tool_calls import call_action


def walk(*places):
    """Each is an observation, or that and the actions on offer."""
    seen = [(place, ("go", "wait")) if isinstance(place, str) else place for place in places]
    steps = [Step(number, Observation("", *one), actor_action="go", action="go") for number, one in enumerate(seen)]
    return Episode(1, 0, Task("0", "walk"), "", steps=steps)


def test_a_return_is_the_step_that_leads_back():
    assert own_returns(walk("hall", "sink", "desk", "sink", "hall", "bed")) == [2, 3]


def test_coming_back_with_something_new_to_do_is_no_return():
    assert own_returns(walk("sink", "desk", ("sink", ("go", "clean")), "bed")) == []


def test_another_attempt_starts_afresh():
    episode = walk("hall", "sink", "hall", "sink", "hall")
    for step in episode.steps[2:]:
        step.attempt = 1
    assert returning_steps(episode.steps) == {3}


def test_the_actor_is_not_blamed_for_anothers_choice():
    episode = walk("hall", "sink", "hall", "sink")
    episode.steps[1].actor_action = "wait"
    assert own_returns(episode) == [2]


def test_the_only_way_out_is_no_fault():
    assert own_returns(walk("hall", ("closet", ("go",)), "hall", "bed")) == []


@pytest.mark.parametrize("candidates", [lambda n: (), lambda n: ("a", "b"), lambda n: ("a", str(n))])
def test_of_stored_calls_that_all_answer_ok_only_a_repeat_is_a_return(candidates):
    calls = [call_action("send", {"to": to}) for to in "abbbc"]
    steps = [
        Step(n, Observation("", "ok" if n else "Begin.", candidates(n)), actor_action=call, action=call)
        for n, call in enumerate(calls)
    ]
    assert own_returns(Episode(1, 0, Task("0", "mail"), "", steps=steps)) == [2, 3]


def test_an_avoided_answer_is_pushed_down_as_a_whole():
    wanted, avoided = Segment((0,) * 4, (2, 3), 1), Segment((0,) * 8, (2, 3, 7), 2, avoided=True)
    pack = Pack([wanted, avoided], [0, 0])
    loss = supervised(torch.tensor([0.5, 0.4, 0.5, 0.5, 0.1]).log(), pack, [pack])
    assert loss.item() == pytest.approx(-(math.log(0.2) + 2 * math.log(0.75) + 2 * math.log(0.9)) / 5, rel=1e-4)


def test_an_avoided_answer_that_is_certain_has_a_finite_loss_and_a_gradient():
    pack, logprobs = Pack([Segment((0, 0), (1,), 1, avoided=True)], [0]), torch.zeros(1, requires_grad=True)
    loss = supervised(logprobs, pack, [pack])
    loss.backward()
    assert math.isfinite(loss.item()) and 0 < logprobs.grad.item() < math.inf
