"""Paragraphs, tables and pictures as the HTML that a notebook displays."""

from collections.abc import Iterable
from html import escape
from typing import TypeAlias

from tabulate import tabulate


class Pictures(dict[str, str]):
    """Data URLs, by their captions."""


Block: TypeAlias = str | list[list[str]] | Pictures
"""A paragraph, a table whose first row is its header, or a row of pictures."""


def as_html(blocks: Iterable[Block]) -> str:
    parts = (_block(block) for block in blocks if block)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _block(block: Block) -> str:
    if not isinstance(block, Pictures):
        return f"<p>{_text(block)}</p>" if isinstance(block, str) else _table(block)
    return "".join(
        f'<figure style="display: inline-block; margin: 4px"><img src="{escape(url)}" alt="" width="160">'
        f"<figcaption>{_text(caption)}</figcaption></figure>"
        for caption, url in block.items()
    )


def _table(rows: list[list[str]]) -> str:
    header, *body = ([_text(cell) for cell in row] for row in rows)
    return tabulate(body, header, "unsafehtml", stralign=None, disable_numparse=True)


def _text(text: str) -> str:
    """A dollar sign in an element of its own cannot open a formula."""
    return escape(text).replace("$", "<span>$</span>").replace("\n", "<br>")
