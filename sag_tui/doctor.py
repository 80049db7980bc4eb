"""What is installed and found on this machine, and how to mend what is not."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from engine.config.environment import open_environment
from engine.config.options import build_settings
from engine.core.secrets import KEY_VARIABLE
from engine.core.settings import Settings
from engine.models.local.hub import is_downloaded
from engine.store import Store
from envs.errors import BadInputError, RunError
from envs.paths import expanded

_EXTRAS = {
    "alfworld": ("alfworld", 'pip install ".[alfworld]"'),
    "textworld": ("textworld", 'pip install ".[textworld]"'),
    "4-bit weights": ("bitsandbytes", 'pip install ".[quantize]"'),
    "Ray": ("ray", 'pip install ".[ray]"'),
    "WebShop's tagger": ("en_core_web_sm", 'pip install ".[tagger]" && python -m spacy download en_core_web_sm'),
}
_DATA_FIXES = {
    "alfworld": "alfworld-download   (or use --split starter)",
    "webshop": "export WEBSHOP_DATA=FOLDER   (docs/webshop.md has the download; or use --split starter)",
}


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str
    fix: str | None = None


def examine(db: Path, on_progress: Callable[[str, float], None]) -> list[Finding]:
    data = [_data(env, on_progress) for env in _DATA_FIXES]
    return [*_device_and_model(), *map(_extra, _EXTRAS), _key(), *data, _database(expanded(db))]


async def try_device(settings: Settings, on_progress: Callable[[str, float], None]) -> list[Finding]:
    from engine.models.local.loading import check_model, quieten_libraries, resolve_choices
    from engine.training.self_test import self_test

    quieten_libraries(progress_bars=False)
    if settings.model:
        check_model(settings.model)
    results = await self_test(settings.model, chosen := resolve_choices(settings), on_progress)
    return [_device(chosen), *(Finding(name, *result) for name, result in results.items())]


def _device(settings: Settings) -> Finding:
    """The device and dtype of settings whose choices are resolved."""
    import torch

    card = f" ({torch.cuda.get_device_name(settings.device.split(',')[0])})" if "cuda" in settings.device else ""
    return Finding("device", True, f"{settings.device}{card}, {settings.dtype}, torch {torch.__version__}")


def _device_and_model() -> list[Finding]:
    try:
        from engine.models.local.loading import resolve_choices
    except (ImportError, OSError) as error:
        return [Finding("device", False, f"torch or transformers does not load: {error}", "make setup")]
    settings = resolve_choices(build_settings({}))
    device = _device(settings)
    model = str(settings.model)
    if is_downloaded(model):
        return [device, Finding("default model", True, f"{model} is downloaded")]
    fix = f"hf download {model} --include '*.json' --include '*.safetensors'"
    return [device, Finding("default model", False, f"{model} will download on first use", fix)]


def _extra(name: str) -> Finding:
    package, fix = _EXTRAS[name]
    try:
        return Finding(name, True, f"{package} {version(package)}")
    except PackageNotFoundError:
        return Finding(name, False, f"optional; {package} is not installed", fix)


def _key() -> Finding:
    if os.environ.get(KEY_VARIABLE):
        return Finding("API key", True, f"${KEY_VARIABLE} is set")
    return Finding("API key", False, "not set; only a hosted model needs one", f"export {KEY_VARIABLE}=KEY")


def _data(env: str, on_progress: Callable[[str, float], None]) -> Finding:
    settings = build_settings({"env": env})
    try:
        with closing(open_environment(settings, on_progress)) as environment:
            return Finding(f"{env} data", True, f"{len(environment.tasks())} tasks in {settings.split}")
    except (BadInputError, RunError) as error:
        return Finding(f"{env} data", False, str(error).partition(". ")[0], _DATA_FIXES[env])


def _database(path: Path) -> Finding:
    if not path.exists():
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if folder.is_dir() and os.access(folder, os.W_OK):
            return Finding("database", True, f"{path} will be made on first use")
        return Finding("database", False, f"{folder} is not a writable folder", "export SAG_DB=ANOTHER/runs.db")
    try:
        with closing(Store(path)) as store:
            store.check_integrity()
            return Finding("database", True, f"{path} is sound; runs: {len(store.runs())}")
    except BadInputError as error:
        return Finding("database", False, str(error).partition(". ")[0], "export SAG_DB=ANOTHER/runs.db")
    except sqlite3.DatabaseError as error:
        return Finding("database", False, f"{path} is damaged: {error}", f"sqlite3 '{path}' .recover | sqlite3 new.db")
