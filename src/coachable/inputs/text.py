"""Texts as inputs."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from coachable._utils.spelling import folded
from coachable.errors import import_extra
from coachable.inputs import uploads
from coachable.inputs.base import Augmentation, Digests, Inputs, Load, Preprocessing, View, digests_of, require_kind
from coachable.tables.csv import SEPARATORS
from coachable.tables.layout import Layout
from coachable.tables.load import read_text
from coachable.tables.table import Rows, Table, as_text

MOST_TOKENS = 16_384


class TextPreprocessing(Preprocessing):
    kind: Literal["text"] = "text"
    tokens: int
    """The length of a window, which the backbone reads at once."""
    windows: int = Field(1, ge=1)
    """A text is cut off after so many. Models of format version 1 read one."""
    tokenizer: str = Field(repr=False)
    """The whole tokenizer as JSON, so that a saved model needs no hub."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.tokens,) if self.windows == 1 else (self.windows, self.tokens)

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = import_extra("tokenizers", "transformers").Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def windows_of(self, text: str) -> list[Any]:
        """The tokenizer's encoding of each window, with its special tokens. The windows are about equally long."""
        whole = self._tokenizer.encode(text, add_special_tokens=False)
        count = math.ceil(len(whole) / self._text_tokens)
        whole.truncate(math.ceil(len(whole) / count) if 1 < count <= self.windows else self._text_tokens)
        whole = self._tokenizer.post_process(whole)
        return [whole, *whole.overflowing][: self.windows]

    @property
    def _text_tokens(self) -> int:
        """The tokens of a window that are left beside the special ones."""
        return max(self.tokens - int(self._tokenizer.num_special_tokens_to_add(False)), 1)

    def loader(self, inputs: Inputs) -> Load:
        """Batches of token ids, padded with -1: [texts, windows, tokens], or [texts, tokens] for one window."""
        texts = require_kind(inputs, Texts).texts

        def load(rows: Rows, _: Augmentation | None) -> NDArray[Any]:
            encoded = [[window.ids for window in self.windows_of(texts[row])] for row in rows]
            longest = max(1, *(len(ids) for windows in encoded for ids in windows))
            batch = np.full((len(rows), max(map(len, encoded)), longest), -1, dtype=np.int64)
            for padded, windows in zip(batch, encoded, strict=True):
                for window, ids in zip(padded, windows, strict=False):
                    window[: len(ids)] = ids
            return batch if self.windows > 1 else batch[:, 0]

        return load

    def warning(self, inputs: Inputs) -> str | None:
        texts, most = require_kind(inputs, Texts).texts, self.windows * self._text_tokens
        long = (text for text in texts if len(text.encode(errors="replace")) > most)  # No token is shorter than a byte.
        if not (cut := sum(len(self._tokenizer.encode(text, add_special_tokens=False)) > most for text in long)):
            return None
        remedy = "Train the model again to read them whole." if self.windows == 1 else "Shorten or divide them."
        return f"{cut:,} of {len(texts):,} texts are cut off after {most:,} tokens, and the rest is not read. {remedy}"


@dataclass(frozen=True)
class Texts(Inputs):
    texts: Sequence[str]

    kind = "text"
    preprocessing = TextPreprocessing
    wanted = "a text"
    suffixes = (".txt", ".md")
    is_costly = True
    needs_transformer = True
    default_backbone = "sentence-transformers/all-MiniLM-L6-v2"

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Rows) -> Self:
        return type(self)([self.texts[row] for row in rows])

    @classmethod
    def from_table(cls, table: Table, layout: Layout) -> Self:
        return cls(table.text(layout.input[0]).cells())

    @classmethod
    def from_value(cls, value: Any, layout: Layout) -> Self | None:
        return cls.from_values([value])

    @classmethod
    def from_values(cls, values: Any) -> Self | None:
        are_texts = hasattr(values, "__iter__") and all(isinstance(text, str) for text in values)
        return cls([as_text(text).strip() for text in values]) if are_texts else None

    @classmethod
    def is_input_file(cls, path: Path, layout: Layout) -> bool:
        """A .txt file is a table if its first line names the input column."""
        if not super().is_input_file(path, layout):
            return False
        first_line = re.split("[\r\n]", read_text(path), maxsplit=1)[0]
        header = [folded(cell).strip('"') for cell in re.split(f"[{SEPARATORS}]", first_line)]
        return folded(layout.input[0]) not in header

    @classmethod
    def from_files(cls, paths: Sequence[Path]) -> Self:
        return cls([read_text(path).strip() for path in paths])

    def digests(self) -> Digests:
        return digests_of(" ".join(text.split()).encode() for text in self.texts)

    def contents(self) -> Iterator[bytes]:
        return map(str.encode, self.texts)

    def fit(self, config: Mapping[str, Any], image_size: int | None, whole_picture: bool = False) -> TextPreprocessing:
        return TextPreprocessing(**config, windows=max(math.ceil(MOST_TOKENS / config["tokens"]), 2))

    def batching(self, rows: Rows, shape: Sequence[int]) -> tuple[Rows, int]:
        """Texts of similar length go together, which saves padding."""
        return np.argsort([len(self.texts[row]) for row in rows], kind="stable"), 64

    def view(self, row: int) -> View:
        return View(text=self.texts[row])

    def stored(self, store: Path) -> Sequence[str]:
        return self.texts

    @classmethod
    def restored(cls, stored: Sequence[str], layout: Layout, store: Path) -> Self:
        return cls(stored)

    @classmethod
    def from_upload(cls, body: bytes, layout: Layout, store: Path) -> tuple[str, str]:
        text = uploads.plain_text(body)
        return uploads.case_id(text.encode()), text

    @classmethod
    def stored_view(cls, stored: str, layout: Layout) -> View:
        return View(text=stored)


def is_prose(texts: Sequence[str]) -> bool:
    """Whether most texts have several words, or are in a script that needs no spaces."""
    wordy = sum(len(text.split()) > 2 or bool(re.search("[\u0e00-\u0eff\u3040-\u9fff]{4}", text)) for text in texts)
    return 2 * wordy > len(texts)
