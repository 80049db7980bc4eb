import json

import pytest

from envs.errors import BadInputError, MissingDataError
from envs.webshop import files as json_files

FILES = ("items_shuffle.json", "items_ins_v2.json", "items_human_ins.json")


def size_of(shop):
    return shop.dataset().facts["catalogue_size"]


def test_no_data_says_how_to_get_it_and_names_the_starter_split(open_shop, tmp_path, monkeypatch):
    with pytest.raises(MissingDataError, match=r"setup\.sh.*--split starter"):
        open_shop()
    monkeypatch.setenv("WEBSHOP_DATA", str(tmp_path / "nothing"))
    with pytest.raises(MissingDataError, match=r"no WebShop data in .*nothing"):
        open_shop()


@pytest.mark.parametrize("name", ["typo", "x" * 5000])
def test_a_wrong_data_option_is_no_reason_to_fall_back(open_shop, tmp_path, name):
    with pytest.raises(BadInputError, match="--split starter") as refusal:
        open_shop(data=tmp_path / name)
    assert not isinstance(refusal.value, MissingDataError)


def test_the_full_files_win_unless_the_small_one_is_named(open_shop, write_data, monkeypatch):
    write_data([{"asin": "A"}], suffix="_1000")
    folder = write_data([{"asin": "A"}, {"asin": "B"}])
    monkeypatch.setenv("WEBSHOP_DATA", str(folder))
    assert size_of(open_shop()) == size_of(open_shop(data=folder.parent)) == 2
    assert size_of(open_shop(data=folder / "items_shuffle_1000.json")) == 1


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(open_shop, sample_copy, name):
    (sample_copy / name).unlink()
    with pytest.raises(BadInputError, match=rf"({name} is missing|has no {name}).*Download"):
        open_shop(data=sample_copy)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("last", [b"", b'"', b"]", b"}"])
def test_a_truncated_file_is_named_and_nothing_is_cached(open_shop, sample_copy, own_cache, name, last):
    content = (sample_copy / name).read_bytes()
    (sample_copy / name).write_bytes(content[: content.index(last, len(content) // 2) + 1] if last else b"")
    with pytest.raises(BadInputError, match=rf"{name}: it is truncated.*Download it again"):
        open_shop(data=sample_copy, episodes=3).tasks()
    assert not list(own_cache.glob("webshop/*/*/*"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("items_shuffle.json", b"<html>Quota exceeded</html>", "not a JSON array"),
        ("items_shuffle.json", b"[]", "no products"),
        ("items_shuffle.json", b'[{"asin": "A"}]', "product 1 has no 'name'"),
        ("items_shuffle.json", b"[3]", "wrong shape"),
        ("items_shuffle.json", b'[{"asin": "\xff"}]', "damaged"),
        ("items_ins_v2.json", b'{"A": []}', "wrong shape"),
        ("items_human_ins.json", b'{"A": [{}]}', "has no 'instruction_attributes'"),
    ],
)
def test_a_file_of_another_shape_is_named(open_shop, write_data, name, content, cause):
    folder = write_data([{"asin": "A"}])
    (folder / name).write_bytes(content)
    with pytest.raises(BadInputError, match=rf"{name}: .*{cause}"):
        open_shop(data=folder, episodes=1).tasks()


def test_a_byte_order_mark_is_read_past_and_utf_16_is_named(open_shop, write_data):
    folder = write_data([{"asin": "A"}, {"asin": "B"}])
    texts = {name: (folder / name).read_text() for name in FILES}
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8-sig")
    assert size_of(open_shop(data=folder)) == 2
    (folder / FILES[0]).write_text(texts[FILES[0]], encoding="utf-16")
    with pytest.raises(BadInputError, match="not a JSON array in UTF-8"):
        size_of(open_shop(data=folder))


def test_scraping_leftovers_are_read(open_shop, write_data):
    odd = {"name": "Mug \ud83d", "full_description": float("nan"), "pricing": None, "small_description": []}
    shop = open_shop(data=write_data([{"asin": "A", **odd}]))
    shop.reset("test/0")
    assert "[a] $100.0 Mug ?" in shop.step("search[mug]").text


@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_streaming_reads_the_same_items_wherever_a_chunk_ends(tmp_path, monkeypatch, chunk):
    items = [{"name": 'é ], "' * number, "list": [number, {}]} for number in range(12)]
    (tmp_path / "items.json").write_text(json.dumps(items, indent=1, ensure_ascii=False), encoding="utf-8")
    monkeypatch.setattr(json_files, "CHUNK", chunk)
    assert list(json_files.stream_array(tmp_path / "items.json", lambda share: None)) == items
