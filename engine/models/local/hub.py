"""Where a model's files are: in a folder, or in the local Hugging Face cache."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, HFValidationError

from envs.paths import expanded

# What decides a model's answers. A training checkpoint also holds the optimiser's state, which is larger still.
_DEFINING = ("*.safetensors", "pytorch_model*.bin", "config.json", "tokenizer*", "chat_template.*")


def located(name: str) -> str:
    """What to give `from_pretrained`, which does not expand `~`."""
    return str(expanded(name)) if name.startswith("~") else name


def revision(name: str) -> str | None:
    """The commit that a Hub model was loaded from, or a digest of a folder's files."""
    if not (folder := Path(located(name))).is_dir():
        snapshot = _snapshot(name)
        return snapshot.name if snapshot else None
    files = sorted({file for pattern in _DEFINING for file in folder.glob(pattern) if file.is_file()})
    with ThreadPoolExecutor() as pool:
        return f"sha256:{hashlib.sha256(b''.join(pool.map(_digest, files))).hexdigest()[:24]}"


def read_json(name: str, filename: str) -> Any:
    """One of a model's files, fetched if need be. None if it has no such file."""
    folder = Path(located(name))
    try:
        file = folder / filename if folder.is_dir() else Path(hf_hub_download(name, filename))
        return json.loads(file.read_bytes())
    except (EntryNotFoundError, FileNotFoundError):
        return None


def is_downloaded(name: str) -> bool:
    snapshot = _snapshot(name)
    return bool(snapshot and any(snapshot.glob("*.safetensors"))) and not bytes_downloaded(name)


def bytes_downloaded(name: str) -> int:
    """How much of a model has arrived, while one of its files is still on its way. Otherwise 0."""
    # `scan_cache_dir` knows of such files too, but it walks every model, and a screen asks several times a second.
    if snapshot := _snapshot(name):
        with suppress(OSError):  # A file is renamed the moment it is complete.
            files = list((snapshot.parents[1] / "blobs").iterdir())
            if any(file.suffix == ".incomplete" for file in files):
                return sum(file.stat().st_size for file in files)
    return 0


def _snapshot(name: str) -> Path | None:
    """The cached folder of a model's main branch, which is named after its commit. The config arrives first."""
    with suppress(HFValidationError):
        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            return Path(config).parent
    return None


def _digest(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
