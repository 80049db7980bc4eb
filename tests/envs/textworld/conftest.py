import shutil

import pytest


@pytest.fixture(scope="session")
def made(alfworld_installed, tmp_path_factory):
    """A folder with two games, made as `tw-make custom` makes them. ALFWorld's extra brings TextWorld."""
    import textworld

    folder = tmp_path_factory.mktemp("made")
    for seed in (1, 2):
        options = textworld.GameOptions()
        options.seeds, options.path = seed, str(folder / f"{seed}.z8")
        options.nb_rooms, options.nb_objects, options.quest_length = 2, 4, 3
        textworld.make(options)
    return folder


@pytest.fixture
def lay_out(made, tmp_path):
    """Gives a folder with a copy of a game at each place, as in `lay_out({"train/a": 1})`."""

    def copy(places):
        for place, seed in places.items():
            (tmp_path / "games" / place).parent.mkdir(parents=True, exist_ok=True)
            for suffix in (".z8", ".json"):
                shutil.copy(made / f"{seed}{suffix}", tmp_path / "games" / f"{place}{suffix}")
        return tmp_path / "games"

    return copy
