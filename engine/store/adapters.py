"""Adapters as users name them: a PEFT folder, a stored run's, or the starter that ships for a benchmark."""

import json
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.core.adapter_metadata import METADATA_KEY, recorded_settings, why_unusable
from engine.core.records import Adapter, Role
from envs.errors import BadInputError
from envs.paths import expanded, without_home
from envs.registry import BENCHMARKS, benchmark_name

STARTER = "starter"
_STARTERS = Path(__file__).parents[1] / "starters"
_CONFIG, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


def find_adapter(
    name: str, env: str, of_run: Callable[[str], tuple[str, Adapter]] | None, role: Role = "actor"
) -> tuple[str, Adapter]:
    """The adapter, after a name for it that means the same later and from any folder. `of_run` looks up a run's."""
    if name.lower() == STARTER:
        if not has_starter(env, role):
            kind, teach = ("critic", "teach --role critic") if role == "critic" else ("adapter", "teach")
            known = ", ".join(other for other in BENCHMARKS if has_starter(other, role))
            ship = f"There are starter {kind}s for {known} only." if known else f"No starter {kind} is installed."
            raise BadInputError(f"{ship} Make your own with `sag-tui {teach}`.")
        return STARTER, read_folder(_starter_folder(env, role))
    folder = expanded(Path(name))
    if names_a_folder(name) or of_run is None:
        return str(folder.absolute()), read_folder(folder)
    try:
        return of_run(name)
    except BadInputError:
        _refuse_lookalike(folder)
        raise


def names_a_folder(name: str) -> bool:
    return name.lower() == STARTER or (expanded(Path(name)) / _CONFIG).is_file()


def has_starter(env: str, role: Role = "actor") -> bool:
    return benchmark_name(env).isalpha() and _starter_folder(env, role).is_dir()


def every_starter() -> list[Adapter]:
    return [read_folder(config.parent) for config in _STARTERS.glob(f"*/{_CONFIG}")]


def _starter_folder(env: str, role: Role) -> Path:
    name = benchmark_name(env)
    return _STARTERS / (f"{name}-critic" if role == "critic" else name)


def read_folder(folder: Path) -> Adapter:
    try:
        adapter = Adapter((folder / _CONFIG).read_text(encoding="utf-8-sig"), (folder / _WEIGHTS).read_bytes())
        recorded_settings(adapter)
        reason = why_unusable(adapter)
    except OSError as error:
        _refuse_lookalike(folder)
        raise BadInputError(
            f"Cannot read the adapter's {error.filename}: {error.strerror}. Give a PEFT folder, a run or starter."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BadInputError(f"The adapter in {folder} is damaged. Write it again.") from None
    if reason:
        raise BadInputError(f"Cannot use the adapter in {folder}: {reason}.")
    return adapter


def _refuse_lookalike(path: Path) -> None:
    """Say what the path is, if it is something that people mistake for a PEFT folder."""
    if path.is_file():
        what = f"is one file. Give the PEFT folder that has {_CONFIG} and {_WEIGHTS}"
    elif (path / "adapter_model.bin").is_file():
        what = "has adapter_model.bin, a pickle. Load it with PEFT and call save_pretrained, which writes safetensors"
    elif (path / "config.json").is_file() and not (path / _CONFIG).exists():
        what = "is a whole model, and no adapter. Give it with --model or --critic"
    elif inner := sorted(path.glob(f"*/{_CONFIG}")):
        what = f"holds adapters in folders of their own. Give one, such as {inner[-1].parent}"
    else:
        return
    raise BadInputError(f"{path} {what}.") from None


def write_folder(adapter: Adapter, folder: Path) -> None:
    """Write a PEFT folder. It replaces no other adapter, and a full disk leaves none of its files half written."""
    files = {_WEIGHTS: _shareable_weights(adapter.weights), _CONFIG: _shareable_json(adapter.config).encode()}
    if any((folder / name).exists() and (folder / name).read_bytes() != content for name, content in files.items()):
        raise BadInputError(f"{folder} holds another adapter. Remove it, or choose another folder.")
    # transformers loads the adapter that it finds in a folder, in place of the model there.
    if (folder / "config.json").exists():
        raise BadInputError(f"{folder} has a config.json, as a whole model does. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as draft:
        for name, content in files.items():
            Path(draft, name).write_bytes(content)
        for name in files:
            Path(draft, name).replace(folder / name)


def _shareable_json(text: str) -> str:
    """Without the home folder's path. Text that never held it keeps its bytes."""
    shareable = without_home(stored := json.loads(text))
    return text if shareable == stored else json.dumps(shareable, indent=2)


def _shareable_weights(weights: bytes) -> bytes:
    """The same for a safetensors file's metadata. The library can rewrite that only by loading the tensors."""
    end = 8 + int.from_bytes(weights[:8], "little")
    header = json.loads(weights[8:end])
    stored = header.get("__metadata__", {})
    shareable = {name: _shareable_json(text) if name == METADATA_KEY else text for name, text in stored.items()}
    if (shareable := without_home(shareable)) == stored:
        return weights
    written = json.dumps(header | {"__metadata__": shareable}).encode()
    # The tensors begin at a multiple of 8.
    written += b" " * (-len(written) % 8)
    return len(written).to_bytes(8, "little") + written + weights[end:]
