"""Where a model's weights go, and in what form."""

import ctypes
import gc
import platform
from typing import Any

import psutil
import torch

from envs.errors import BadInputError

# When a model spans cards, the rest of each is left for caches and training.
_WEIGHTS_SHARE = 0.8


def resolve_device(wanted: str) -> str:
    """One device that is present, or several cards with commas between them."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.insert(0, "mps")
    if torch.cuda.is_available():
        present[:0] = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if wanted == "auto":
        return present[0]
    devices = list(dict.fromkeys(part.strip() for part in wanted.split(",")))
    for device in devices:
        if device not in present:
            raise BadInputError(f"There is no device {device!r} here. Choose from: auto, {', '.join(present)}.")
    if len(devices) > 1 and not all(device.startswith("cuda:") for device in devices):
        raise BadInputError(f"A model can span numbered cards only, as in cuda:0,cuda:1, and not {wanted}.")
    return ",".join(devices)


def default_dtype(device: str) -> str:
    """Before Ampere, a card only emulates bfloat16, and has no fused attention for it."""
    if not device.startswith("cuda"):
        return "float32"
    return "bfloat16" if min(map(torch.cuda.get_device_capability, device.split(","))) >= (8, 0) else "float16"


def free_bytes(device: str) -> int:
    if device.startswith("cuda"):
        # The driver counts as used whatever torch keeps from a model that is gone.
        release_memory()
        return sum(torch.cuda.mem_get_info(card)[0] for card in device.split(","))
    return int(psutil.virtual_memory().available)


def release_memory() -> None:
    """Give the system back what is no longer used. Dropped models and replaced adapter layers are in cycles."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
    # glibc keeps freed memory that lies between blocks in use, so each update would raise the floor.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def placement(device: str) -> dict[str, Any]:
    """Arguments for `from_pretrained`."""
    if "," not in device:
        return {"device_map": device}
    room = {torch.device(card).index: int(free_bytes(card) * _WEIGHTS_SHARE) for card in device.split(",")}
    return {"device_map": "balanced", "max_memory": room}
