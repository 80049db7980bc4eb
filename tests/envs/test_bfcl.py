"""Our verdicts against BFCL's own checker, which is only ever given calls that these tests wrote."""

from random import Random

import pytest

import sag_tui
from envs.bfcl.data import Backend, entries
from envs.bfcl.environment import Bfcl
from envs.protocol import EnvOptions
from envs.tool_calls import call_action

pytestmark = pytest.mark.usefixtures("bfcl_installed")


def ground_truth(entry):
    return [list(map(Backend(entry).read_answer, turn)) for turn in entry.answers]


def their_verdict(entry, turns, label):
    from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import multi_turn_checker

    def source(name, arguments):
        return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"

    task = {"id": entry.id, "initial_config": entry.state, "involved_classes": entry.classes}
    steps = [[[source(*call)] for call in turn] for turn in turns]
    return multi_turn_checker(steps, entry.answers, task, "multi_turn_base", label)["valid"]


def our_verdict(entry, turns):
    world = Bfcl(EnvOptions("test"))
    seen = world.reset(entry.id)
    for turn in turns:
        for call in [*turn, ("reply", {})]:
            seen = seen if seen.done else world.step(call_action(*call))
    return seen.success


def altered(turns, dice):
    turn = dice.choice([turn for turn in turns if turn])
    at = dice.randrange(len(turn))
    name, arguments = turn[at]
    match dice.choice(["drop", "repeat", "reverse", "earlier", "argument"]):
        case "drop":
            del turn[at]
        case "repeat":
            turn.insert(at, turn[at])
        case "reverse":
            turn.reverse()
        case "earlier":
            turns[max(0, turns.index(turn) - 1)].append(turn.pop(at))
        case "argument" if arguments:
            key = dice.choice(sorted(arguments))
            turn[at] = name, arguments | {key: arguments[key] * 2}
    return turns


def test_the_ground_truth_wins_what_it_wins_under_their_checker():
    theirs = sum(their_verdict(entry, ground_truth(entry), "truth") for entry in entries().values())
    played = sag_tui.evaluate(env="bfcl", method="expert")
    assert (played["episodes"], played["successes"], played["invalid_actions"]) == (200, theirs, 0)


def test_altered_trajectories_get_their_verdict():
    dice, verdicts = Random(0), []
    for entry in entries().values():
        turns = altered(ground_truth(entry), dice)
        verdicts.append(our_verdict(entry, turns))
        assert verdicts[-1] == their_verdict(entry, turns, "altered"), (entry.id, turns)
    assert len(verdicts) == 200 and 40 < sum(verdicts) < 160


def test_two_copies_of_a_task_share_nothing():
    first, second = Bfcl(EnvOptions("test")), Bfcl(EnvOptions("test"))
    first.reset("multi_turn_base_1"), second.reset("multi_turn_base_1")
    first.step(call_action("mkdir", {"dir_name": "mine"}))
    assert ["mine" in world.step(call_action("ls", {})).text for world in (first, second)] == [True, False]
