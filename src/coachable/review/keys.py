"""Which digits stand for which value, on the page and in the terminal."""

import re
from collections.abc import Sequence

from coachable._utils.spelling import folded, no_and_yes, number, truth, value_key

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_MEANINGS = {"absent": False, "negative": False, "nil": False, "none": False, "present": True, "positive": True}


def keys_of(values: Sequence[str]) -> tuple[str | None, ...]:
    """A key for each value, or None where any would mislead.

    A value that is or starts with a number has that number: 2 must never mean "one". Other values are counted from 1,
    but a no is always 0 and a yes always 1.
    """
    if sides := no_and_yes(values):
        return tuple(str(sides.index(value)) for value in values)
    own = [_own_number(value) for value in values]
    if any(own):
        return tuple(key if own.count(key) == 1 else None for key in own)
    meanings = [_MEANINGS.get(folded(value), truth(value)) for value in values]
    first = [meanings.index(meaning) for meaning in (False, True) if meanings.count(meaning) == 1]
    order = [*first, *(position for position in range(len(values)) if position not in first)]
    start = 0 if meanings.count(False) == 1 else 1
    return tuple(str(start + order.index(position)) for position in range(len(values)))


def _own_number(value: str) -> str | None:
    if folded(value) in _DIGITS:
        return str(_DIGITS.index(folded(value)))
    if number(value) is not None:
        return value_key(value)
    leading = re.match(r"-?\d+(\.\d+)?", value, re.ASCII)
    return leading[0] if leading else None
