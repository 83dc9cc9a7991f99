"""Dividing a long text inside the graph, so that a program only has to run the tokenizer."""

import torch
from torch import Tensor, nn

from coachable.inputs.text import TextPreprocessing


class Windows(nn.Module):
    """`TextPreprocessing.windows_of` on token ids. The shapes follow from the input's shape, not from its values."""

    special: Tensor

    def __init__(self, how: TextPreprocessing) -> None:
        super().__init__()
        (sample,) = how.windows_of("a")
        marks = sample.special_tokens_mask
        special = [token for token, is_special in zip(sample.ids, marks, strict=True) if is_special]
        self.leading = marks.index(0)
        self.trailing, self.room = len(special) - self.leading, how.tokens - len(special)
        self.tokens, self.most = how.tokens, how.windows
        self.register_buffer("special", torch.tensor([*special, -1]))

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """From rows of ids, each with its special tokens and any padding of -1, to the windows and their weights."""
        is_token = ids >= 0
        rank = is_token.long().cumsum(1)
        is_word = (is_token & (rank > self.leading) & (rank <= rank[:, -1:] - self.trailing)).flatten().long()
        places, count = is_word.cumsum(0) * is_word, is_word.sum()
        words = ids.new_zeros(ids.numel() + 1).scatter(0, places, ids.flatten())  # The text begins at 1.

        needed = ((count + self.room - 1) // self.room).clamp(min=1)
        length = torch.where(needed <= self.most, (count + needed - 1) // needed, self.room)
        rows = torch.sym_min((ids.numel() + self.room - 1) // self.room, self.most)
        starts = torch.arange(rows)[:, None] * length  # [windows, 1]
        lengths = (count - starts).clamp(min=0).minimum(length)
        column = torch.arange(torch.sym_min(ids.numel(), self.tokens))[None]  # [1, tokens]
        offset = column - self.leading
        own = words[(1 + starts + offset).clamp(min=0).minimum(count)]
        special = self.special[torch.where(offset < 0, column, column - lengths).clamp(0, len(self.special) - 1)]
        windows = torch.where((offset >= 0) & (offset < lengths), own, special)

        is_used = (lengths > 0) | (torch.arange(rows)[:, None] == 0)
        weights = (lengths + self.leading + self.trailing).clamp(min=1) * is_used
        return windows, weights / weights.sum()
