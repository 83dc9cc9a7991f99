"""When two pieces of a user's text mean the same name, number or yes-or-no."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Context, Decimal
from functools import lru_cache

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
TICKS = frozenset({"x", "✓", "✔", "☑"})
_YES = frozenset({"1", "yes", "y", "true", "t", *TICKS})
_NO = frozenset({"0", "no", "n", "false", "f"})
_PARTNERS = {"x": set(), "t": {"f", "true", "false"}, "f": {"t", "true", "false"}, "n": {"y", "yes", "no"}}
"""Letters that are also codes for other things, with the values beside which they mean yes or no."""
_PAIRS: tuple[tuple[str, str], ...]
_PAIRS = (("-1", "1"), ("-", "+"), ("unchecked", "checked"), ("unticked", "ticked"), ("unselected", "selected"))
_PAIRS += (("absent", "present"), ("negative", "positive"))
"""Pairs that mean no and yes, but only in a column that holds nothing else."""
# What word processors and East Asian keyboards make of ASCII, and marks that cannot be seen.
_PLAIN = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | str.maketrans(
    "−–—‘’“”", "---''\"\"", "\u200b\u200e\u200f\ufe0f\ufeff\xad"
)


def _plain(text: str) -> str:
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).translate(_PLAIN).strip()


@lru_cache(4096)
def number(text: str) -> float | None:
    """The finite number that the text spells, if any."""
    text = _plain(text)
    value = float(text) if NUMBER.fullmatch(text) else math.inf
    return value if math.isfinite(value) else None


@lru_cache(4096)
def folded(text: str) -> str:
    """The text without differences of case, spacing and Unicode form."""
    return " ".join((text if text.isascii() else _plain(text)).casefold().split())


@lru_cache(4096)
def value_key(text: str) -> str:
    """Equal for two spellings of one value: `Red ` and `red`, `1.0` and `1`."""
    if number(text) is None:
        return folded(text)
    amount = Decimal(_plain(text))
    return format(amount.normalize(Context(prec=len(text))), "f") if amount else "0"


def cased_key(text: str) -> str:
    """As `value_key`, but `Rr` is not `rr`."""
    return " ".join(_plain(text).split()) if number(text) is None else value_key(text)


@lru_cache(4096)
def truth(text: str) -> bool | None:
    """Yes or no in any usual spelling, else None."""
    key = value_key(text)
    return True if key in _YES else False if key in _NO else None


def meaning_key(text: str) -> object:
    """Equal for two spellings of one value, and for all that mean yes, or no."""
    return value_key(text) if truth(text) is None else truth(text)


def no_and_yes(values: Sequence[str]) -> tuple[str, str] | None:
    """The two values in that order, if they are a way to write no and yes."""
    for pair in (values, values[::-1]) if len(values) == 2 else ():
        if tuple(map(truth, pair)) == (False, True) or tuple(map(value_key, pair)) in _PAIRS:
            return pair[0], pair[1]
    return None


def unclear_letter(values: Collection[str]) -> str | None:
    """A letter that would count as yes or no beside another code for that, as the X among 0, 1 and X would."""
    if any(value and truth(value) is None for value in values):
        return None
    spelt = {value_key(value): value for value in values if value}
    for letter, partners in _PARTNERS.items():
        same_side = spelt.keys() & (_YES if letter in _YES else _NO)
        if letter in spelt and len(same_side) > 1 and not partners & spelt.keys():
            return spelt[letter]
    return None


def is_yes_or_no(values: Collection[str]) -> bool:
    """Whether all values mean yes or no beyond doubt, and both occur."""
    are_truths = all(truth(value) is not None for value in values)
    return are_truths and len(set(map(truth, values))) == 2 and not unclear_letter(values)


def word_for_no(values: Sequence[str]) -> str | None:
    """The value that means no, if all are from one pair such as absent and present."""
    spelt = {value_key(value): value for value in values}
    return next((spelt[no] for no, yes in _PAIRS if no in spelt and spelt.keys() <= {no, yes}), None)
