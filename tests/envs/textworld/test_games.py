import sys

import pytest

from commands import objects, sag

EXPERT = "eval --env textworld --method expert --json"


def played(store, *flags):
    (summary,) = objects(sag(EXPERT, *flags))
    return summary["split"], sorted(task.id for task in store.run("last").tasks), summary["caveats"]


def test_a_divided_folder_keeps_its_splits_apart(lay_out, store):
    folder = lay_out({"train/a": 1, "test/a": 2})
    assert played(store, "--data", folder) == ("test", ["test/a"], [])
    assert played(store, "--data", folder, "--task", "a.z8") == ("test", ["test/a"], [])
    assert played(store, "--data", folder / "train") == ("train", ["train/a"], [])
    assert played(store, "--data", folder, "--task", "train/a") == ("train", ["train/a"], [])
    assert "Choose --split test or train" in sag(EXPERT, "--data", folder, "--split", "valid", status=2).stderr
    assert "is the test split" in sag("teach --env textworld --output x --data", folder / "test", status=2).stderr


def test_games_that_may_have_been_taught_do_not_pass_for_test_games(lay_out, made, store):
    for flat, games in [(made, ["1", "2"]), (made / "2.z8", ["2"])]:
        _, tasks, (caveat,) = played(store, "--data", flat)
        assert (tasks, "may have been taught on them" in caveat) == (games, True)
    folder = lay_out({"train/a": 1, "test/b": 1, "test/c": 2})
    assert played(store, "--data", folder)[2] == ["The train folder also has 1 of the 2 games in test."]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda game: game.parent.rename(game.parent.with_name("moved")), "Check --data"),
        (lambda game: game.unlink(), "There are no .z8 games in"),
        (lambda game: game.with_suffix(".json").unlink(), "has no a.json beside it"),
        (lambda game: game.with_suffix(".json").write_text("{}"), "TextWorld cannot load"),
        (lambda game: game.write_bytes(game.read_bytes()[:9000]), "damaged or cut short"),
        (lambda game: game.write_bytes(b""), "damaged or cut short"),
        (lambda game: game.write_bytes(game.read_bytes().replace(b"\x01", b"\x02")), "damaged or cut short"),
    ],
)
def test_bad_data_is_refused(lay_out, spoil, message):
    folder = lay_out({"a": 1})
    spoil(folder / "a.z8")
    assert message in " ".join(sag(EXPERT, "--data", folder, status=2).stderr.split())


def test_no_folder_or_one_of_both_kinds_is_refused(lay_out):
    assert "needs --data FOLDER" in sag(EXPERT, status=2).stderr
    assert "both loose and in train" in sag(EXPERT, "--data", lay_out({"a": 1, "train/b": 2}), status=2).stderr


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "textworld", None)
    assert 'pip install ".[textworld]"' in sag(EXPERT, "--data", tmp_path, status=2).stderr
