import os
import subprocess
import sys
from collections import Counter

import pytest

from envs.babyai.environment import BabyAI
from envs.errors import BadInputError
from envs.protocol import EnvOptions, Task
from envs.registry import BENCHMARKS

TYPES = BENCHMARKS["babyai"].task_types


def tasks(split="test", **options):
    return BENCHMARKS["babyai"].open(EnvOptions(split, **options)).tasks()


def python(code, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYGAME")}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=inherited | variables, capture_output=True, text=True, check=True, timeout=60)


def test_there_are_fifty_of_each_type_and_the_types_take_turns():
    listed = tasks()
    assert Counter(task.type for task in set(listed)) == dict.fromkeys(TYPES, 50)
    assert tuple(task.type for task in listed[:6]) == TYPES


def test_the_seed_picks_the_tasks():
    assert tasks(seed=1) == tasks(seed=1)
    assert not set(tasks(seed=1)) & set(tasks(seed=2))


def test_choosing_a_type_keeps_its_tasks():
    assert tasks(task_types=("unlock", "unlock")) == [task for task in tasks() if task.type == "unlock"]


@pytest.mark.slow
def test_more_episodes_only_extend_the_list():
    longer = tasks(episodes=30_001)
    assert len(set(longer)) == len(longer) == 30_006
    assert longer[:300] == tasks() == tasks(episodes=5)


def test_any_well_formed_id_names_a_task(env):
    assert env.task("train/putnext/98765432109876543210") == Task("train/putnext/98765432109876543210", "putnext")
    assert env.task("test/goto/007").id == "test/goto/7"


@pytest.mark.parametrize("text", ["", "goto/1", "valid/goto/1", "test/fly/1", "test/goto/-1", "test/goto/1/2"])
def test_a_malformed_id_is_refused_with_the_form_and_an_example(env, text):
    for call in (env.task, env.reset):
        with pytest.raises(BadInputError, match="split/type/number, such as test/goto/12345"):
            call(text)


@pytest.mark.parametrize("options", [EnvOptions("tset"), EnvOptions("test", task_types=("gotoo",))])
def test_a_misspelt_split_or_type_is_refused(options):
    with pytest.raises(BadInputError, match="Did you mean"):
        BabyAI(options)


@pytest.mark.slow
def test_another_process_with_other_options_plays_the_same_tasks_in_silence(env):
    ids = [f"{split}/{task_type}/12345" for split in ("test", "train") for task_type in TYPES]
    code = f"""
import sys
from envs.babyai.environment import BabyAI
from envs.protocol import EnvOptions
env = BabyAI(EnvOptions("train", task_types=("goto",), seed=9))
print([(env.reset(task_id), env.advice(), env.step("turn left")) for task_id in {ids}], file=sys.stderr)
"""
    other = python(code, PYTHONHASHSEED="4321")
    here = [(env.reset(task_id), env.advice(), env.step("turn left")) for task_id in ids]
    assert other.stderr.splitlines()[-1] == repr(here)
    assert other.stdout == ""


def test_importing_the_package_loads_nothing_heavy():
    loaded = python("import sys, envs.babyai; print(*sys.modules)").stdout.split()
    assert not {"minigrid", "pygame", "numpy"} & set(loaded)
