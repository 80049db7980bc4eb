import importlib.util
import os
import tarfile
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from engine.store import Store

SHARED = Path(__file__).resolve().parents[2] / "shared"
SLOW_FIXTURES = {"alfworld_installed", "bfcl_installed", "cluster", "real_servers", "shared", "smol", "taught"}

# Workers that each took every core would spend their time waiting for one another.
if os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def skip_outside_ci(reason):
    if os.environ.get("CI") and SHARED.is_dir():
        pytest.fail(f"CI may not skip: {reason}")
    pytest.skip(reason)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(
        report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", [])
    )
    if reasons:
        terminalreporter.line(
            f"Left out: {'; '.join(f'{reason} ({count})' for reason, count in reasons.most_common())}."
        )


@pytest.fixture(autouse=True)
def away_from_the_users_data(tmp_path, tmp_path_factory, monkeypatch):
    for theirs in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "SAG_ACTOR_API_KEY", "SAG_CRITIC_API_KEY", "WEBSHOP_DATA"):
        monkeypatch.delenv(theirs, raising=False)
    monkeypatch.setenv("SAG_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("SAG_DB", str(tmp_path / "runs.db"))
    monkeypatch.setenv("ALFWORLD_DATA", str(tmp_path / "no-alfworld-data"))


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "runs.db")) as store:
        yield store


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of a tiny random model of the named family."""
    from tiny_models import build_model

    return cache(lambda family="llama": str(build_model(family, tmp_path_factory.mktemp(family))))


@pytest.fixture(scope="session")
def smol():
    from huggingface_hub import hf_hub_download

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        hf_hub_download(name, "model.safetensors")
    except OSError:
        skip_outside_ci(f"{name} cannot be downloaded")
    return name


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        skip_outside_ci("the reference data is not in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def alfworld_installed():
    if importlib.util.find_spec("alfworld") is None:
        skip_outside_ci("the alfworld extra is not installed; `make setup` installs it")


@pytest.fixture(scope="session")
def bfcl_installed():
    if importlib.util.find_spec("bfcl_eval") is None:
        skip_outside_ci("bfcl-eval is not installed; `make setup` installs it")


@pytest.fixture(scope="session")
def bitsandbytes():
    if importlib.util.find_spec("bitsandbytes") is None:
        skip_outside_ci("the quantize extra is not installed; `make setup` installs it")
    return importlib.import_module("bitsandbytes")


@pytest.fixture(scope="session")
def real_servers():
    from real_servers import INSTALLED, PROGRAMS

    if not all((INSTALLED / program).exists() for program in PROGRAMS):
        skip_outside_ci("the model servers are not installed; `make servers` installs them")


def unpacked(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def alfworld_games(shared, alfworld_installed, tmp_path_factory):
    return unpacked(shared / "alfworld/games.tar.xz", tmp_path_factory.mktemp("games"))


@pytest.fixture(scope="session")
def alfworld_old_games(shared, alfworld_installed, tmp_path_factory):
    return unpacked(shared / "alfworld/games-old-wording.tar.xz", tmp_path_factory.mktemp("old-games"))
