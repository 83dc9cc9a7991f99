"""Cells that list several values."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

from coachable._utils.spelling import folded, value_key
from coachable.errors import InputError
from coachable.options import MOST_LEVELS, MOST_VALUES
from coachable.tables.table import NO_TICKS, Column

_QUOTED = r"""'([^']*)'|"([^"]*)\""""
_SAVED_LIST = re.compile(rf"\[\s*+((?:{_QUOTED}|\d++)[,\s]*+)*+\]|[({{]((?:{_QUOTED})[,\s]*+)*+[)}}]|set\(\)")
"""A list, tuple or set, as pandas writes it to a CSV file."""
_BRACKETED = re.compile(r"\[[^][]*\]|\{[^{}]*\}|\([^()]*\)")
_JOINERS = (re.compile(r"(\s*[&+/]\s*| and )"), *map(re.compile, ("( - )", "( +)", "(-)")))
"""These may join several values, but are as often part of one."""
_LONGEST_VALUE = 15


def split_cell(text: str, known: Collection[str] = ()) -> list[str]:
    """The values that a cell lists. A value whose key is `known` stays whole even if it holds a separator."""
    if folded(text) == NO_TICKS and NO_TICKS not in known:
        return []
    text = text[1:] if text.startswith('c("') and not any(key.startswith("c(") for key in known) else text  # R's list
    if _SAVED_LIST.fullmatch(text):
        return ["".join(groups) for groups in re.findall(rf"{_QUOTED}|(\d+)", text)]
    if is_bracketed(text) and not any(key.startswith(text[0]) for key in known):
        return [value[1:-1] if re.fullmatch(_QUOTED, value) else value for value in split_cell(text[1:-1], known)]
    pieces = re.split(r"([;|,\n])" if known or not re.search(r"[;|\n]", text) else r"([;|\n])", text)
    return [piece for part in _grouped(pieces, known) for piece in _unjoined(part, known)]


def is_bracketed(text: str) -> bool:
    return bool(_BRACKETED.fullmatch(text)) and folded(text) != NO_TICKS


def _grouped(pieces: list[str], known: Collection[str]) -> list[str]:
    """Join the longest runs of pieces that are known values. Every second entry of `pieces` is a separator."""
    parts, start = [], 0
    while start < len(pieces):
        ends = range(min(len(pieces), start + _LONGEST_VALUE), start + 1, -2) if known else ()
        end = next((end for end in ends if value_key("".join(pieces[start:end])) in known), start + 1)
        parts.append("".join(pieces[start:end]).strip())
        start = end + 1
    return [part for part in parts if part]


def _unjoined(part: str, known: Collection[str]) -> list[str]:
    """Split at spaces or signs, but only if that gives nothing but known values."""
    splits = (_grouped(joiner.split(part), known) for joiner in _JOINERS if known)
    return next((values for values in splits if values and all(value_key(value) in known for value in values)), [part])


def joined_values(values: Sequence[str], is_list: bool = False) -> dict[str, list[str]]:
    """The pieces of each value that joins independent ones, such as `spot&scar`, `spot scar` and `spot-scar`.

    A piece is free if it occurs alone, or with different neighbours on both sides. `light` in `light brown` is not.
    `is_list` says that the user has declared the column to hold lists, and none of the usual separators is in it.
    """
    for joiner in _JOINERS:
        pieces = {value: own for value in values if all((own := joiner.split(value))[::2])}
        keys = {value: [value_key(piece) for piece in own[::2]] for value, own in pieces.items()}
        before, after = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        for first, second in (pair for own in keys.values() for pair in pairwise(["", *own, ""])):
            after[first].add(second)
            before[second].add(first)
        free = {own[0] for own in keys.values() if len(own) == 1}
        free |= {key for key in before if len(before[key]) > 1 and len(after[key]) > 1}
        uses = Counter(key for own in keys.values() for key in set(own))
        shared = [own for own in keys.values() if len(own) > 1 and min(uses[key] for key in own) > 1]
        is_sign = joiner is _JOINERS[0]
        if not any(is_sign or free >= set(own) or (is_list and free & set(own)) for own in shared):
            continue
        free |= {key for own in shared for key in own} if is_sign else set()
        free |= {value_key(part) for own in pieces.values() for part in _cut(own, free)}
        return {value: parts for value, own in pieces.items() if len(parts := _cut(own, free)) > 1}
    return {}


def _cut(pieces: list[str], free: Collection[str]) -> list[str]:
    """Cut on both sides of each free piece."""
    parts = [pieces[0]]
    for earlier, joiner, piece in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        if value_key(earlier) in free or value_key(piece) in free:
            parts.append(piece)
        else:
            parts[-1] += joiner + piece
    return parts


def holds_lists(name: str, column: Column) -> bool:
    """Whether cells hold several values each, which shows when one value occurs in different combinations."""
    if not any(re.search(r"[;|,\n\[({]", text) for text in column.texts):
        return False
    cells = {value_key(text): split_cell(text) for text in column.texts[:10_000] if text}
    parts = Counter(value_key(part) for cell in cells.values() for part in set(cell))
    if len(parts) > min(MOST_VALUES, max(MOST_LEVELS, len(column.codes) / 2)) or not parts:
        return False
    if NO_TICKS in cells or any(
        len(cell) != 1 and text.startswith(("[", "{", "('", 'c("')) for text, cell in cells.items()
    ):
        return True
    several = {text: cell for text, cell in cells.items() if len(cell) > 1}
    if not several or max(parts.values()) < 2:
        return False
    if any("," not in text for text in several):
        return True
    pairs = [
        cell for text, cell in several.items() if re.fullmatch(r"[+-]?[\d.]*,\d+(e[+-]?\d+)?|\d+,\d{3}[\d,.]+", text)
    ]
    if len(pairs) < len(several):
        # In "Smith, John" each part has its place. The values of a list come in any place, or alone.
        places = {(value_key(part), place) for cell in several.values() for place, part in enumerate(cell)}
        return len(places) > len({part for part, _ in places}) or (
            len(parts) < len(cells) and bool(parts.keys() & cells)
        )
    are_codes = all(len(p) == 2 and set(p) <= cells.keys() and (len(p[0]), p[0]) < (len(p[1]), p[1]) for p in pairs)
    if are_codes and {pair[1] for pair in pairs} != {"5"}:
        raise InputError(
            f"In column {name!r}, {','.join(pairs[0])!r} could be one number or two values. "
            f"Say which with --kind {name}=continuous or --kind {name}=multilabel."
        )
    return False
