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


@dataclass(frozen=True)
class Linear(Tensors):
    weight: Tensor  # [inputs, outputs]
    bias: Tensor  # [outputs]

    def __call__(self, inputs: Tensor) -> Tensor:
        return inputs @ self.weight + self.bias


@dataclass(frozen=True)
class Roots(Tensors):
    """The square roots of pooled activations, kept within a range. Both steps tame their long tails."""

    low: Tensor  # [F]
    high: Tensor  # [F]

    def __call__(self, features: Tensor) -> Tensor:
        return features.clamp_min(0).sqrt().clamp(self.low, self.high)


@dataclass(frozen=True)
class Splines(Tensors):
    """Terms that are each a product of ramps. A ramp rises from 0 to 1 along one column of the features."""

    columns: Tensor  # [terms, ramps]
    slopes: Tensor  # [terms, ramps]
    offsets: Tensor  # [terms, ramps]

    def __call__(self, features: Tensor) -> Tensor:
        return (features[:, self.columns] * self.slopes + self.offsets).clamp(0, 1).prod(2)


def regressors(features: Tensor, roots: Roots | None, splines: Splines | None) -> Tensor:
    """What a linear model reads: the features or their roots, and then any splines."""
    read = roots(features) if roots else features
    return torch.cat([read, splines(features)], 1) if splines else read


@dataclass(frozen=True)
class Probe(Linear):
    """A linear model on the features."""

    roots: Roots | None = None
    splines: Splines | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        return super().__call__(regressors(inputs, self.roots, self.splines))


@dataclass(frozen=True)
class Perceptron(Tensors):
    first: Linear
    second: Linear
    last: Linear

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.last(self.second(self.first(inputs).relu()).relu())
