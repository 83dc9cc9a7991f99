"""Fitted values as plain tensors, which can be saved by name and moved to a device."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self, get_args

import torch
from torch import Tensor


@dataclass(frozen=True)
class Tensors:
    """Each field is a tensor or another such record, which may be optional."""

    def named(self, prefix: str = "") -> dict[str, Tensor]:
        named: dict[str, Tensor] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Tensors):
                named |= value.named(f"{prefix}{field.name}.")
            elif value is not None:
                named[prefix + field.name] = value
        return named

    @classmethod
    def from_named(cls, named: Mapping[str, Tensor], prefix: str = "") -> Self:
        values: dict[str, Any] = {}
        for field in fields(cls):
            name = prefix + field.name
            kind: Any = (*get_args(field.type), field.type)[0]  # Of an optional field, the record.
            if name in named:
                values[field.name] = named[name]
            elif any(key.startswith(f"{name}.") for key in named):
                values[field.name] = kind.from_named(named, f"{name}.")
        return cls(**values)

    def to(self, device: torch.device) -> Self:
        return self.from_named({name: tensor.to(device) for name, tensor in self.named().items()})
