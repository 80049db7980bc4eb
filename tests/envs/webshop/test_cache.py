import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from envs.cache import cache_folder
from envs.errors import BadInputError
from envs.webshop.cached_catalogue import INDEXING, READING, WAITING


@pytest.fixture
def progress_of(open_shop):
    """Opens a shop, checks that it can search, and gives what it reported."""

    def progress_of(data):
        reports = []
        shop = open_shop(data=data, on_progress=lambda doing, share: reports.append((doing, share)))
        shop.reset("test/0")
        assert "click[a]" in shop.step("search[mug]").actions
        return reports

    return progress_of


def cached_folders(cache):
    return [path for path in cache.glob("webshop/*/*") if path.is_dir()]


def test_the_cache_folder_follows_its_variable(own_cache, monkeypatch):
    assert cache_folder() == own_cache
    monkeypatch.setenv("SAG_CACHE", "~no-such-user/cache")
    assert cache_folder().parts == ("~no-such-user", "cache")
    monkeypatch.delenv("SAG_CACHE")
    assert "sag-tui" in cache_folder().parts


def test_the_index_is_built_once_with_progress_and_in_silence(progress_of, write_data, capfd):
    data = write_data([{"asin": "A"}])
    reports = progress_of(data)
    assert (reports[0], reports[-1]) == ((READING, 0), (INDEXING, 1))
    assert progress_of(data) == []
    assert capfd.readouterr() == ("", "")


def test_changed_files_replace_the_index(open_shop, progress_of, write_data, own_cache):
    progress_of(write_data([{"asin": "A"}]))
    assert open_shop(data=write_data([{"asin": "A"}, {"asin": "B"}])).dataset().facts["catalogue_size"] == 2
    assert len(cached_folders(own_cache)) == 1


@pytest.mark.parametrize("name", ["catalogue.db", "data.csc.index.npy", "vocab.index.json", "asins.npy"])
def test_a_damaged_cache_is_rebuilt(open_shop, progress_of, write_data, own_cache, name):
    data = write_data([{"asin": "A"}])
    first = open_shop(data=data)
    first.dataset()
    first.close()
    [folder] = cached_folders(own_cache)
    (folder / name).write_bytes((folder / name).read_bytes()[:10])
    assert progress_of(data)


@pytest.mark.slow
def test_a_killed_builder_leaves_nothing_that_is_taken_for_an_index(progress_of, write_data, own_cache):
    script = """
import os, sys
from envs.protocol import EnvOptions
from envs.webshop.environment import WebShop
die = lambda doing, share: doing.startswith("Indexing") and os._exit(9)
WebShop(EnvOptions("test", data=sys.argv[1], on_progress=die)).dataset()
"""
    data = write_data([{"asin": "A"}])
    assert subprocess.run([sys.executable, "-c", script, data]).returncode == 9
    [leftover] = cached_folders(own_cache)
    assert progress_of(data)
    assert not leftover.exists()


def test_a_second_builder_waits_and_uses_the_first_ones_index(open_shop, write_data):
    data = write_data([{"asin": "A"}])
    building, waiting, second_reports = threading.Event(), threading.Event(), []

    def hold_until_the_second_waits(doing, share):
        building.set()
        assert waiting.wait(30)

    def note(doing, share):
        second_reports.append(doing)
        waiting.set()

    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(open_shop(data=data, on_progress=hold_until_the_second_waits).dataset)
        assert building.wait(30)
        assert open_shop(data=data, on_progress=note).dataset() == first.result()
    assert second_reports == [WAITING]


def test_an_unusable_cache_folder_names_its_variable_and_the_starter_set_needs_none(open_shop, write_data, own_cache):
    own_cache.write_text("a file, where a folder should be")
    with pytest.raises(BadInputError, match="SAG_CACHE"):
        open_shop(data=write_data([{"asin": "A"}])).dataset()
    assert open_shop("starter").tasks()
