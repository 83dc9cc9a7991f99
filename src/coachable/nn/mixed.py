"""A backbone for several inputs: one for each, with their features side by side."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from coachable.nn.backbones import Architecture, Backbone, Branch, build
from coachable.nn.transformer import Weights

_MOMENTUM = 0.05


class Branches(nn.Module):
    """An input that a case lacks gets its mean features. If training had such cases, a further feature marks them."""

    fill: Tensor

    def __init__(self, backbones: Sequence[Backbone], branches: Sequence[Branch]) -> None:
        super().__init__()
        self.backbones, self.branches = nn.ModuleList(backbones), branches
        self.register_buffer("fill", torch.zeros(sum(branch.width for branch in branches)))
        for backbone, branch in zip(backbones, branches, strict=True):
            if branch.frozen:
                backbone.requires_grad_(False)

    @property
    def fills(self) -> tuple[Tensor, ...]:
        return torch.split(self.fill, [branch.width for branch in self.branches])

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for backbone, branch in zip(self.backbones, self.branches, strict=True):
            backbone.train(mode and not branch.frozen)
        return self

    def forward(self, packed: Tensor) -> Tensor:
        """From the rows that `MixedPreprocessing` makes."""
        blocks = packed.split([1 + math.prod(branch.architecture.shape) for branch in self.branches], 1)
        features: list[Tensor] = []
        for block, backbone, branch, fill in zip(blocks, self.backbones, self.branches, self.fills, strict=True):
            is_given, shape = block[:, 0] > 0, branch.architecture.shape
            inputs = block[is_given, 1:].view(-1, *shape)
            own = fill.repeat(len(block), 1)
            if len(inputs):
                is_text = branch.architecture.family == "transformers" and len(shape) < 3
                backbone.train(backbone.training and len(inputs) > 1)  # Batch norm needs two cases.
                own[is_given] = backbone(inputs.long() if is_text else inputs).to(own.dtype)
                backbone.train(self.training and not branch.frozen)
                if backbone.training:
                    fill.lerp_(own[is_given].detach().mean(0), _MOMENTUM)
            features += [own, 1 - block[:, :1]] if branch.gaps else [own]
        return torch.cat(features, 1)


class MixedBackbone(Backbone):
    module: Branches

    def __init__(self, backbones: Sequence[Backbone], architecture: Architecture) -> None:
        super().__init__(Branches(backbones, architecture.branches), architecture)
        self.each = tuple(backbones)

    @classmethod
    def empty(cls, architecture: Architecture) -> Self:
        """With random weights."""
        own = (branch.architecture for branch in architecture.branches)
        return cls([Backbone(build(part, pretrained=False), part) for part in own], architecture)

    def stored_weights(self) -> Weights:
        return self._together([backbone.stored_weights() for backbone in self.each], self.module.state_dict())

    def current_weights(self, stored: Weights) -> Weights:
        def own(prefix: str) -> Weights:
            return {name.removeprefix(prefix): tensor for name, tensor in stored.items() if name.startswith(prefix)}

        return self._together(
            [b.current_weights(own(f"backbones.{i}.module.")) for i, b in enumerate(self.each)], stored
        )

    @staticmethod
    def _together(each: Sequence[Weights], whole: Weights) -> Weights:
        named = {f"backbones.{i}.module.{name}": w for i, own in enumerate(each) for name, w in own.items()}
        return named | {name: tensor for name, tensor in whole.items() if name == "fill"}
