import pytest

from engine.sweep.grid import read_sweep
from envs.errors import BadInputError

from sweeping import sweep_file


@pytest.fixture
def read(tmp_path):
    return lambda text: {entry.name: entry for entry in read_sweep(sweep_file(tmp_path, text))}


def test_arms_are_crossed_with_the_grid_except_where_they_set_its_key(read):
    runs = read(
        'cooldown = 1\n[grid]\ntau = [0.1, 1.0]\n[[arm]]\nname = "a"\n[[arm]]\nname = "b"\ntau = 2\ncooldown = 3'
    )
    assert [(name, run.options["tau"], run.options["cooldown"]) for name, run in runs.items()] == [
        ("s/a/tau=0.1", 0.1, 1),
        ("s/b", 2, 3),
        ("s/a/tau=1", 1.0, 1),
    ]


def test_names_survive_reordering_respelling_and_growth(read):
    before = read('name = "x"\n[grid]\nmodel = ["Qwen/Qwen2.5-7B"]\ntau = [1]\ntask_type = [["goto", "unlock"]]')
    after = read('name = "x"\n[grid]\ntask-type = [["GoTo", "unlock"]]\ntau = [0.5, 1.00]\nmodel = ["Qwen/Qwen2.5-7B"]')
    assert list(before) == ["x/model=qwen2.5-7b,task_type=goto+unlock,tau=1"]
    assert before.keys() < after.keys()


def test_an_option_names_an_earlier_arm_at_the_same_point_or_an_earlier_run(read):
    arms = {"starter": "none", "a": "starter", "b": "a", "c": "s/a/seed=1"}
    runs = read(
        "[grid]\nseed = [0, 1]\n" + "".join(f'[[arm]]\nname = "{n}"\nadapter = "{a}"\n' for n, a in arms.items())
    )
    assert {name: run.sources["adapter"].name for name, run in runs.items() if run.sources} == {
        "s/b/seed=0": "s/a/seed=0",
        "s/b/seed=1": "s/a/seed=1",
        "s/c/seed=0": "s/a/seed=1",
        "s/c/seed=1": "s/a/seed=1",
    }


HUNDRED = list(range(100))


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("# nothing", "is empty"),
        ("episode = 3", "Did you mean 'episodes'"),
        ("[grids]\nseed = [1]", "Did you mean 'grid'"),
        ("[[arms]]\nname = 'a'", "Did you mean 'arm'"),
        ("[grid]\nseeds = [1]", "Did you mean 'seed'"),
        ("[[arm]]\nname = 'a'\ngates = 'never'", "Did you mean 'gate'"),
        ("[grid]\nseed = 1", "should be a list"),
        ("[grid]\nseed = []", "should be a list"),
        ("[[grid]]\nseed = [1]", "one table"),
        ("[grid]\nname = ['a']", "cannot vary name"),
        ("[grid]\nmodel = ['a/m', 'b/m']", "both be called m"),
        ("seed = 1\n[grid]\nseed = [1]", "both at the top"),
        ("[arm]\nname = 'a'", "double brackets"),
        ("[[arm]]\ntau = 1", "Arm 1 needs a name"),
        ("[[arm]]\nname = 'a'\n[[arm]]\nname = 'a'", "Two arms"),
        ("adapter = 'last'", "changes as a sweep goes on"),
        ("name = 3", "should be text"),
        ("[grid]\nseed = [0]\n[[arm]]\nname = 'a'\n[[arm]]\nname = 'b'\nseed = 1\nadapter = 'a'", "no run with"),
        pytest.param(
            "[grid]\n"
            + "".join(f"{key} = {HUNDRED}\n" for key in ("seed", "order_seed", "cooldown", "batch", "demos")),
            "10,000,000,000 runs, and the limit is 1,000",
            id="huge",
        ),
    ],
)
def test_mistakes_are_named(read, text, told):
    with pytest.raises(BadInputError, match=told):
        read(text)
