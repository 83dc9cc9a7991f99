"""Attention pooling over the patches of a timm vision transformer."""

from typing import Any

import torch
from torch import Tensor, nn


class AttentionPooling(nn.Module):
    """The class token, and for each query a weighted mean of one block's patches. A zero query gives the plain mean.

    Shapes: B cases, L blocks that are read, P patches, W channels, Q queries per block.
    """

    def __init__(self, blocks: int, width: int, queries: int) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.zeros(blocks, width, queries))

    @property
    def widths(self) -> list[int]:
        """Of each block's features, and of the class token."""
        blocks, width, queries = self.queries.shape
        return [*[width * queries] * blocks, width]

    def forward(self, tokens: Tensor, hidden: Tensor | None = None) -> Tensor:
        """From the output of `tokens_of`. `hidden`, [B, P], marks patches to leave out."""
        with torch.autocast(tokens.device.type, enabled=False):
            patches = tokens[:, :, 1:].float()  # [B, L, P, W]
            scores = patches @ self.queries  # [B, L, P, Q]
            if hidden is not None:
                scores = scores.masked_fill(hidden[:, None, :, None], -torch.inf)
            pooled = scores.softmax(2).transpose(2, 3) @ patches  # [B, L, Q, W]
            return torch.cat([pooled.flatten(1), tokens[:, -1, 0].float()], 1)


def can_pool(module: nn.Module) -> bool:
    from timm.models import VisionTransformer

    return type(module) is VisionTransformer and module.has_class_token


def tokens_of(vit: Any, images: Tensor, blocks: tuple[int, ...]) -> Tensor:
    """The normalised class token and patches after each of these blocks, counted from 1, [B, L, 1 + P, W]."""
    with torch.autocast(images.device.type, enabled=False):  # Rounded pixels would look like another camera's.
        tokens = vit.patch_embed(images)
    tokens, kept = vit.norm_pre(vit._pos_embed(tokens)), []
    for depth, block in enumerate(vit.blocks[: blocks[-1]], 1):
        tokens = block(tokens)
        if depth in blocks:
            kept.append(vit.norm(torch.cat([tokens[:, :1], tokens[:, vit.num_prefix_tokens :]], 1)))
    return torch.stack(kept, 1)
