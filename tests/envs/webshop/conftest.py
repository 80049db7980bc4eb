import json
import shutil
from contextlib import ExitStack, closing

import pytest

from envs.protocol import EnvOptions
from envs.registry import BENCHMARKS
from envs.webshop import environment, nouns
from envs.webshop.cached_catalogue import open_catalogue
from envs.webshop.files import find_files
from envs.webshop.nouns import APPROXIMATE


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAG_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("WEBSHOP_DATA", raising=False)
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def one_tagger_everywhere(monkeypatch):
    for module in (environment, nouns):
        monkeypatch.setattr(module, "find_tagger", lambda: APPROXIMATE)


@pytest.fixture(scope="session")
def reference(shared):
    """Gives the records of a JSON Lines file of reference cases."""
    return lambda name: [json.loads(line) for line in (shared / "webshop" / name).read_bytes().splitlines()]


@pytest.fixture(scope="session")
def sample(shared):
    return shared / "webshop/webshop-data/sample_catalogue"


@pytest.fixture
def sample_copy(sample, tmp_path):
    folder = tmp_path / "sample"
    folder.mkdir()
    for path in sample.iterdir():
        shutil.copyfile(path, folder / path.name)
    return folder


@pytest.fixture
def sample_catalogue(sample):
    with closing(open_catalogue(find_files(EnvOptions("test", data=sample)), lambda doing, share: None)) as catalogue:
        yield catalogue


@pytest.fixture
def open_shop():
    with ExitStack() as shops:
        yield lambda split="test", **options: shops.enter_context(
            closing(BENCHMARKS["webshop"].open(EnvOptions(split, **options)))
        )


@pytest.fixture
def write_data(tmp_path):
    """Writes official-format files. Unless told otherwise, each product has one human goal: "want <its ASIN>"."""

    def write(products, entries=None, human=None, suffix=""):
        folder = tmp_path / "data"
        folder.mkdir(exist_ok=True)
        records = [{"name": "Plain Mug", "category": "garden", "pricing": "$5.00", **product} for product in products]
        if human is None:
            wish = {"instruction_attributes": ["mug"], "instruction_options": []}
            human = {record["asin"]: [{"instruction": f"want {record['asin']}.", **wish}] for record in records}
        files = {f"items_shuffle{suffix}": records, f"items_ins_v2{suffix}": entries or {}, "items_human_ins": human}
        for name, content in files.items():
            (folder / f"{name}.json").write_text(json.dumps(content))
        return folder

    return write
