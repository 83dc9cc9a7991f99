"""When two pieces of a user's text mean the same name, number or yes-or-no."""

import math
import re
import unicodedata
from decimal import Context, Decimal

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_YES = frozenset({"1", "yes", "y", "true", "t", "x", "✓", "✔"})
_NO = frozenset({"0", "no", "n", "false", "f"})


def number(text: str) -> float | None:
    """The finite number that the text spells, if any."""
    text = text.strip()
    value = float(text) if _NUMBER.fullmatch(text) else math.inf
    return value if math.isfinite(value) else None


def folded(text: str) -> str:
    """The text without differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def value_key(text: str) -> str:
    """Equal for two spellings of one value: `Red ` and `red`, `1.0` and `1`."""
    if number(text) is None:
        return folded(text)
    amount = Decimal(text.strip())
    return format(amount.normalize(Context(prec=len(text))), "f") if amount else "0"


def truth(text: str) -> bool | None:
    """Yes or no in any usual spelling, else None."""
    key = value_key(text)
    return True if key in _YES else False if key in _NO else None
