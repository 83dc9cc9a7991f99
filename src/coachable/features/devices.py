"""Which device a model runs on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from coachable.errors import InputError, listed

_forced: ContextVar[str | None] = ContextVar("forced_device", default=None)


def best_device(name: str = "auto") -> torch.device:
    """The device for `auto`, `gpu`, or one of torch's names, such as `cpu`, `mps` or `cuda:1`.

    Where the name leaves the choice of a CUDA device open, each process of a distributed run takes its own.

    Raises:
        InputError: The name is unknown, or this machine has no such device.
    """
    name = _forced.get() or name
    gpus = [kind for kind in ("cuda", "mps") if _count(kind)]
    if name == "auto" or (name == "gpu" and gpus):
        name = gpus[0] if gpus else "cpu"
    try:
        device = torch.device(name)
        count = _count(device.type)
    except RuntimeError:  # torch does not know the name.
        count = 0
    if not count or (device.index or 0) not in range(count):
        present = ["auto", "cpu", *gpus, *(f"cuda:{index}" for index in range(_count("cuda")))]
        raise InputError(f"This machine has no device {name!r}. Choose from {listed(present)}.")
    if device.type == "cuda" and device.index is None:
        rank = int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)
        return torch.device("cuda", rank % count)
    return device


def _count(kind: str) -> int:
    module = torch.get_device_module(kind)
    return int(module.device_count()) if module.is_available() else 0


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. An emulation is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    is_native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return device.type == "cpu" and is_native and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def training_devices(name: str, count: int) -> tuple[str, int | list[int]]:
    """Lightning's `accelerator` and `devices` for training on so many devices of this name."""
    name = _forced.get() or name
    device = best_device(name)
    if count > 1 and ":" in name:
        raise InputError(f"{name!r} is one device, but `devices` is {count}. Name only the kind: {device.type!r}.")
    return device.type, [device.index] if device.type == "cuda" and count == 1 else count


@contextmanager
def forced_device(name: str | None) -> Iterator[None]:
    """Inside the block, this device is used whatever the settings say. None changes nothing.

    The runs of a comparison are named after their settings, so moving them to a device must leave those alone.
    """
    token = _forced.set(name)
    try:
        best_device()
        yield
    finally:
        _forced.reset(token)
