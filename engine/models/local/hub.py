"""Where a model's files are: in a folder, or in the local Hugging Face cache."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants

from envs.paths import expanded


def located(name: str) -> str:
    """What to give `from_pretrained`, which does not expand `~`."""
    return str(expanded(name)) if name.startswith("~") else name


def revision(name: str) -> str | None:
    """The commit that a model was loaded from. A local folder has none."""
    reference = _cache_folder(name) / "refs" / "main"
    return reference.read_text().strip() if not Path(name).is_dir() and reference.is_file() else None


def is_downloaded(name: str) -> bool:
    return any(_cache_folder(name).glob("snapshots/*/*.safetensors")) and not bytes_downloaded(name)


def bytes_downloaded(name: str) -> int:
    """How much of a model has arrived, while one of its files is still on its way. Otherwise 0."""
    with suppress(OSError):  # A file is renamed the moment it is complete.
        files = list((_cache_folder(name) / "blobs").iterdir())
        if any(file.suffix == ".incomplete" for file in files):
            return sum(file.stat().st_size for file in files)
    return 0


def _cache_folder(name: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
