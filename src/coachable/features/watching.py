"""Pooled outputs of an image backbone's early layers, where changes of contrast, colour, focus and noise show."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

_DEPTHS = (0, 0.15, 0.4)
"""Shares of the way through the backbone's layers."""


@contextmanager
def watching(module: nn.Module, positions: Sequence[int]) -> Iterator[dict[int, Tensor]]:
    """During the block, the mean size of each channel of the layers at these positions, [B, channels]."""
    layers, pooled = _layers(module), dict[int, Tensor]()
    with ExitStack() as hooks:
        for position in positions:

            def keep(layer: nn.Module, _: object, output: Tensor, position: int = position) -> None:
                by_channel = output if isinstance(layer, nn.Conv2d) else output.movedim(-1, 1)
                if by_channel.ndim > 2:
                    pooled[position] = by_channel.abs().flatten(2).mean(2, dtype=torch.float32)

            hooks.enter_context(layers[position].register_forward_hook(keep))
        yield pooled


@torch.no_grad()
def early_layers(backbone: nn.Module, example: Tensor, has_early_stages: bool) -> dict[int, int]:
    """The positions of the layers to watch, and their numbers of channels, from a batch of one example.

    Features that hold the early stages already lack only the first layer.
    """
    with watching(backbone, range(len(_layers(backbone)))) as pooled:
        backbone(example)
    # A layer that works on windows or on a pooled picture does not give one row of many places per case.
    usable = [position for position, output in pooled.items() if len(output) == 1]
    depths = _DEPTHS[:1] if has_early_stages else _DEPTHS
    chosen = sorted({usable[int(depth * len(usable))] for depth in depths if usable})
    return {position: pooled[position].shape[1] for position in chosen}


def _layers(module: nn.Module) -> list[nn.Module]:
    """Stored models name layers by their position here, since libraries rename them."""
    return [layer for layer in module.modules() if isinstance(layer, nn.Conv2d | nn.LayerNorm)]
