import json
import sys
from collections import Counter
from pathlib import Path

import pytest

from envs.alfworld.catalogue import Catalogue
from envs.alfworld.environment import Alfworld
from envs.errors import BadInputError
from envs.protocol import EnvOptions, Task

MUG = "valid_unseen/pick_and_place_simple-Mug-None-Desk-1/trial_1"
EGG = "train/pick_heat_then_place_in_recep-Egg-None-Fridge-2/trial_2"
GAME = {"pddl_domain": "", "grammar": "", "pddl_problem": "", "solvable": True}


def write(data, task_id, content=None):
    path = data / "json_2.1.1" / task_id / "game.tw-pddl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps(GAME).encode() if content is None else content)


def catalogue(data, split="valid_unseen", **options):
    return Catalogue(EnvOptions(split, data=data, **options))


def ids(*args, **options):
    return [task.id for task in catalogue(*args, **options).tasks()]


@pytest.fixture
def data(tmp_path):
    # The name checks that only a game's own folder is searched for "movable".
    root = tmp_path / "removable"
    write(root, MUG)
    write(root, EGG)
    return root


def test_only_the_whole_split_passes_for_the_benchmark(tmp_path):
    for trial in range(134):
        write(tmp_path, f"{MUG}{trial}")
    assert catalogue(tmp_path, task_types=("pick_two_obj_and_place",)).caveats() == ()
    (mislabelled,) = catalogue(tmp_path / "json_2.1.1/valid_unseen", "valid_seen").caveats()
    assert "not ALFWorld valid_seen scores" in mislabelled
    write(tmp_path, f"{MUG}0", json.dumps(GAME | {"solvable": False}).encode())
    write(tmp_path, f"{MUG}1", b"{")
    (partial,) = catalogue(tmp_path).caveats()
    assert "has 132 playable games, where the benchmark's has 134" in partial


def test_a_partial_split_is_in_what_a_run_stores(data, alfworld_installed):
    (caveat,) = Alfworld(EnvOptions("train", data=data)).dataset().caveats
    assert "3,553, so these are not ALFWorld scores" in caveat


def test_the_unseen_split_has_the_benchmarks_games_in_order(alfworld_games):
    tasks = catalogue(alfworld_games).tasks()
    assert tasks == sorted(tasks, key=lambda task: task.id)
    assert Counter(task.type for task in tasks) == {
        "look_at_obj_in_light": 18,
        "pick_and_place_simple": 24,
        "pick_clean_then_place_in_recep": 31,
        "pick_cool_then_place_in_recep": 21,
        "pick_heat_then_place_in_recep": 23,
        "pick_two_obj_and_place": 17,
    }


@pytest.mark.parametrize(
    ("folder", "content"),
    [
        ("pick_and_place_with_movable_recep-Pen-Mug-Desk-1", None),
        ("pick_and_place_simple-AppleSliced-None-Fridge-1", None),
        ("pick_and_place_simple-Pen-None-Desk-1", b'{"solvable": false}'),
        ("pick_and_place_simple-Pen-None-Desk-1", b"{}"),
    ],
)
def test_games_the_benchmark_leaves_out_are_neither_listed_nor_played(data, folder, content):
    write(data, f"valid_unseen/{folder}/trial_1", content)
    (data / "json_2.1.1" / MUG).with_name("trial_without_a_game").mkdir()
    assert ids(data) == [MUG]
    with pytest.raises(BadInputError, match="leaves out"):
        catalogue(data).game(f"valid_unseen/{folder}/trial_1")


@pytest.mark.parametrize(("inner", "expected"), [("", MUG), ("json_2.1.1", MUG), ("json_2.1.1/train", EGG)])
def test_data_may_be_the_root_the_release_or_a_split(data, inner, expected):
    assert ids(data / inner) == [expected]


def test_data_may_be_the_current_folder(data, monkeypatch):
    monkeypatch.chdir(data / "json_2.1.1/train")
    assert ids(Path()) == [EGG]


def test_data_comes_from_the_option_then_the_variable_then_the_cache(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert ids(Path("~/removable")) == [MUG]
    write(tmp_path / ".cache/alfworld", f"{MUG}_cached")
    monkeypatch.setenv("ALFWORLD_DATA", "~/removable")
    assert ids(None) == [MUG]
    monkeypatch.delenv("ALFWORLD_DATA")
    assert ids(None) == [f"{MUG}_cached"]


def test_task_types_narrow_the_list(data):
    write(data, EGG.replace("train", "valid_unseen"))
    assert ids(data, task_types=("pick_and_place_simple",)) == [MUG]
    with pytest.raises(BadInputError, match="no playable games of type look_at_obj_in_light"):
        ids(data, task_types=("look_at_obj_in_light",))
    with pytest.raises(BadInputError, match="Did you mean 'pick_and_place_simple'"):
        catalogue(data, task_types=("pick_and_place",))


@pytest.mark.parametrize("suffix", ["", "/", "/game.tw-pddl"])
def test_a_task_is_found_in_any_split(data, suffix):
    assert catalogue(data).game(EGG + suffix).task == Task(EGG, "pick_heat_then_place_in_recep")


@pytest.mark.parametrize("name", [EGG.replace("Egg", "Eg"), "Egg-None", EGG.removeprefix("train/"), EGG + "2" * 300])
def test_an_unknown_task_names_the_nearest(data, name):
    with pytest.raises(BadInputError, match=f"nearest .* is '{EGG}'"):
        catalogue(data).game(name)


def test_missing_data_names_the_fix(data, tmp_path):
    for folder in (None, tmp_path / "absent", Path("~no-such-user"), data / "json_2.1.1" / MUG / "game.tw-pddl"):
        with pytest.raises(BadInputError, match=r"alfworld-download.*--data"):
            catalogue(folder)
    with pytest.raises(BadInputError, match="no split 'valid_seen', only valid_unseen, train"):
        catalogue(data, "valid_seen")
    (data / "json_2.1.1/valid_seen").mkdir()
    with pytest.raises(BadInputError, match=r"valid_seen holds no playable games.*alfworld-download"):
        ids(data, "valid_seen")


@pytest.mark.parametrize("content", [b"", b'{"pddl_domain": "(def', b"\xff\x80\x00", b"[]", b'{"solvable": true}'])
def test_a_damaged_game_is_named(data, content):
    write(data, MUG, content)
    for read in (catalogue(data).tasks, lambda: catalogue(data).game(MUG)):
        with pytest.raises(BadInputError, match=f"{MUG}/game.tw-pddl.*alfworld-download"):
            read()


def test_a_missing_extra_names_the_fix(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "alfworld", None)
    with pytest.raises(BadInputError, match=r'pip install "\.\[alfworld\]"'):
        Alfworld(EnvOptions("train", data=data))
