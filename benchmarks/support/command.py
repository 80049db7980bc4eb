"""The flags that the scripts have in common, and how one is started."""

import asyncio
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, ArgumentTypeError, Namespace, RawTextHelpFormatter
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.support.random_model import TINY, write_model
from engine.config.options import build_settings
from engine.models.local.loading import SMALL_MODEL, quieten_libraries, resolve_choices
from envs.errors import BadInputError, RunError


class _Help(RawTextHelpFormatter, ArgumentDefaultsHelpFormatter):
    pass


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise ArgumentTypeError(f"there is no file {text!r}")
    return Path(text)


def common_flags(description: str | None, model: str | None = SMALL_MODEL, device: str = "cpu") -> ArgumentParser:
    """A script that builds its own model passes None, and has no --model."""
    flags = ArgumentParser(description=description, formatter_class=_Help)
    flags.set_defaults(model=model)
    if model:
        flags.add_argument("--model", help="a name, a folder, or tiny for a tiny random model")
    flags.add_argument("--device", default=device, help="as for eval")
    flags.add_argument("--dtype", default="auto", help="as for eval")
    return flags


def launch(
    measure: Callable[[Namespace], Coroutine[Any, Any, None]], flags: ArgumentParser, given: Sequence[str] | None = None
) -> None:
    """A missed target is only printed. A wrong result exits with 1, and bad input with 2."""
    options = flags.parse_args(given)
    quieten_libraries(progress_bars=False)
    try:
        chosen = resolve_choices(build_settings({"device": options.device, "dtype": options.dtype}))
        options.device, options.dtype = chosen.device, chosen.dtype
        on_cuda = options.device.startswith("cuda")
        hardware = torch.cuda.get_device_name(options.device) if on_cuda else f"{torch.get_num_threads()} threads"
        print(", ".join(filter(None, [options.model, options.dtype, options.device, hardware])))
        with TemporaryDirectory() as scratch:
            options.scratch = Path(scratch)
            if options.model == "tiny":
                options.model = write_model(options.scratch / "tiny", TINY)
            asyncio.run(measure(options))
    except (BadInputError, RunError) as error:
        flags.exit(2 if isinstance(error, BadInputError) else 1, f"{error}\n")
