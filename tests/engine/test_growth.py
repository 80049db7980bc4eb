"""What a run reads from its store grows with its episodes, and not with their square."""

import pytest

from engine.agent.experience import Experience
from envs.protocol import Observation, Task

from helpers import run_with
from made_up import add_run, lost, step, won


class OneStep:
    def tasks(self):
        return [Task(str(number), "walk") for number in range(100)]

    def reset(self, task_id):
        return Observation("leave", "A room.", ("left", "right"))

    def step(self, action):
        return Observation("leave", "Outside.", (), reward=1.0, done=True, success=True)


def characters_read(store):
    """A list that gains the size of each value that is fetched from now on, weights aside."""
    sizes = []

    def counted(cursor, row):
        sizes.extend(len(str(value)) for value in row if not isinstance(value, bytes))
        return row

    store._db.conn.row_factory = counted
    return sizes


@pytest.mark.slow
@pytest.mark.parametrize("flags", [{}, {"recent_demos": 1}, {"sft_every": 4, "sft_steps": 1, "sft_pairs": 1}], ids=str)
async def test_a_later_episode_reads_about_as_much_as_an_early_one(store, tiny, flags):
    player = {"method": "scored", "think": False, "model": tiny()} if flags else {"method": "random"}
    totals = []
    for episodes in (8, 16, 24):
        sizes = characters_read(store)
        await run_with(store, env=f"{__file__}:OneStep", batch=1, episodes=episodes, **player | flags)
        totals.append(sum(sizes))
    few, more, most = totals
    assert most - more < 1.05 * (more - few)


def test_experience_reads_each_success_once(store):
    experience = Experience(store.run(add_run(store, [won(), lost(), won(), won()])), store)
    assert [example.source for example in experience.successes(before=2)] == ["run 1, episode 0"]
    known = experience.successes(before=3)
    sizes = characters_read(store)
    assert (experience.successes(before=3), len(known), sizes) == (known, 2, [])
    assert experience.successes(before=4)[:-1] == known


def test_successes_are_picked_by_place_type_and_steering(store):
    run = add_run(store, [won(), lost(), won(), won(step(steered=True)), won(), won()])
    assert store.success_numbers(run, with_steered=False) == [0, 2, 4, 5]
    assert store.success_numbers(run, range(1, 5), with_steered=True) == [2, 3, 4]
    assert store.success_numbers(run, range(5), with_steered=False, task_type="goto", last=2) == [2, 4]
    assert store.success_numbers(run, with_steered=True, task_type="pickup") == []
