"""Numbers that lie apart from all others in their column: mistyped ones, and codes for "unknown"."""

import numpy as np
from numpy.typing import NDArray

from coachable.tables.column import Amounts, Column

_FEWEST_NUMBERS = 10
_LOW_CODES = frozenset({-1, -2, -3, -7, -8, -9, -77, -88, -97, -98, -99, -777, -888, -999, -9999})
_HIGH_CODES = frozenset({7, 8, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 8888, 9998, 9999})


def outliers(amounts: Amounts, gap: float = 1.0, share: float = 0.0) -> NDArray[np.bool_]:
    """Which amounts are cut off from the rest by a gap `gap` times as wide as the rest's range. A long tail is not.

    At most this `share` at either end can be outliers. By default it is one to three: more are unlikely to be errors.
    """
    known = np.sort(amounts[np.isfinite(amounts)])
    most = int(share * len(known)) or min(1 + len(known) // 100, 3)
    has_no_room = len(known) < _FEWEST_NUMBERS or known[-1] - known[0] <= gap * (known[-most - 1] - known[most])
    if has_no_room or len(np.unique(known[most:-most])) < 3:
        return np.zeros(len(amounts), dtype=bool)

    def first_beyond(ordered: Amounts) -> float:
        below, above = ordered[-most - 1 : -1], ordered[-most:]
        return float(above[above - below > gap * (below - ordered[most])].min(initial=np.inf))

    return (amounts >= first_beyond(known)) | (-amounts >= first_beyond(-known[::-1]))


def codes_in(amounts: Amounts) -> list[float]:
    """Numbers such as -1 and 99 at either end, if they stand apart from the rest."""
    if float(np.fmin.reduce(amounts)) not in _LOW_CODES and float(np.fmax.reduce(amounts)) not in _HIGH_CODES:
        return []
    values = np.unique(amounts[np.isfinite(amounts)]).tolist()
    if values == [-1, 1]:
        return []
    low = [value for value in values[:3] if value in _LOW_CODES]
    while low and not _is_apart_below(low, values):
        low.pop()
    high = [value for value in values[len(low) :][-3:] if value in _HIGH_CODES]
    while high and not _is_apart_above(high, values[len(low) :]):
        high.pop(0)
    return [*low, *high]


def _is_apart_below(codes: list[float], values: list[float]) -> bool:
    """Whether these lowest values are codes. -2 and -1 in a scale up to 3 are not."""
    rest = values[len(codes) :]
    if not rest or values[: len(codes)] != codes or (codes[0] in (-2, -3) and rest[-1] <= 3):
        return False
    return bool(rest[0] >= 0 or (codes[-1] <= -9 and rest[0] > codes[-1] / 4))


def _is_apart_above(codes: list[float], values: list[float]) -> bool:
    rest = values[: -len(codes)]
    if not rest or values[-len(codes) :] != codes or codes[-1] < 9:
        return False
    return 0 <= rest[-1] < 0.65 * codes[0] and (codes[0] > 9 or all(value.is_integer() for value in rest))


def codes_among(column: Column) -> list[float]:
    """As `codes_in`, but also finds such numbers in a column of words."""
    numbers = np.unique(column.amounts[np.isfinite(column.amounts)]).tolist()
    if len(column.counts) - len(numbers) > 1 and set(numbers) <= _LOW_CODES | _HIGH_CODES:
        return list(numbers)
    return codes_in(column.amounts)
