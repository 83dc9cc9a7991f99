"""A device called `mps` on any machine, with the restrictions of a real accelerator.

Its tensors are CPU tensors whose storage carries a mark, so views and parameters stay on it without further work.
"""

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("mps", 0)
_INDEXING = {"__getitem__", "__setitem__", "index_put_"}
_MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "__set__", "_has_compatible_shallow_copy_type"}


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _is_on_device(tensor):
    return hasattr(tensor.untyped_storage(), "on_device")


def _put_on_device(result):
    for tensor in _tensors(result):
        if tensor.dtype == torch.float64:
            raise TypeError("The stand-in device has no float64.")
        tensor.untyped_storage().on_device = True
    return result


def _moved(tensor, device):
    """A tensor that changes its device is copied."""
    wanted = torch.device(device).type == DEVICE.type
    if wanted != _is_on_device(tensor):
        tensor = tensor.clone().requires_grad_(tensor.requires_grad)
    return _put_on_device(tensor) if wanted else tensor


def _to(tensor, *args, **kwargs):
    if args and isinstance(args[0], Tensor):
        device, dtype, layout = DEVICE if _is_on_device(args[0]) else "cpu", args[0].dtype, None
    else:
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **{k: v for k, v in kwargs.items() if k != "copy"})
    converted = tensor.to(dtype or tensor.dtype, copy=kwargs.get("copy", False), memory_format=layout)
    return _moved(converted, device or (DEVICE if _is_on_device(tensor) else "cpu"))


class StandInDevice(TorchFunctionMode):
    """Refuses float64, operations across devices, and a conversion to NumPy without `.cpu()`."""

    operations = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func is Tensor.to:
            return _to(*args, **kwargs)
        if func is Tensor.type_as:
            return _to(*args)
        if func is Tensor.cpu:
            return _moved(args[0], "cpu")
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type in ("cpu", DEVICE.type):
            if func is torch._C._nn._parse_to:
                return func(*args, **kwargs)
            _check_generator(kwargs, torch.device(kwargs["device"]).type == DEVICE.type)
            return _moved(func(*args, **kwargs | {"device": "cpu"}), kwargs["device"])

        tensors = _tensors((args, kwargs))
        if not any(map(_is_on_device, tensors)):
            return func(*args, **kwargs)
        self.operations += 1
        if func == Tensor.device.__get__:
            return DEVICE
        if func == Tensor.is_cpu.__get__:
            return False
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("A tensor on the stand-in device needs .cpu() before it goes to NumPy.")
        if name == "adaptive_avg_pool2d" and (np.array(args[0].shape[-2:]) % args[1]).any():
            raise RuntimeError("Adaptive pooling on the stand-in device needs sizes that are divisible.")
        is_copy = name == "__setitem__" and not _tensors(args[1])
        if is_copy or name in _MAY_MIX:
            return func(*args, **kwargs)
        _check_generator(kwargs, True)
        # As on real devices, indices and single numbers may come from the CPU.
        operands = _tensors((args[0], args[2:])) if name in _INDEXING else tensors
        if any(tensor.ndim and not _is_on_device(tensor) for tensor in operands):
            raise RuntimeError(f"{name} mixes the stand-in device with the CPU.")
        return _put_on_device(func(*args, **kwargs))


def _check_generator(kwargs, on_device):
    if on_device and kwargs.get("generator") is not None:
        raise RuntimeError("A CPU generator cannot draw on the stand-in device.")


def pretend_present(monkeypatch):
    """Make torch and Lightning find the device."""
    from lightning.fabric.accelerators.mps import MPSAccelerator

    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
