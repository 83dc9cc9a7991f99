"""Numbers that lie apart from all others in their column, as a mistyped one does."""

import numpy as np
from numpy.typing import NDArray

_FEWEST_NUMBERS = 10


def outliers(amounts: NDArray[np.float64], gap: float = 1.0, most: int | None = None) -> NDArray[np.bool_]:
    """Which amounts lie beyond a gap that is `gap` times as wide as the others spread. A long tail has no such gap.

    At either end, `most` can. By default that is one to three, since more are a rare kind of case and no slip.
    """
    known = np.sort(amounts[np.isfinite(amounts)])
    most = most or min(1 + len(known) // 100, 3)
    if len(known) < _FEWEST_NUMBERS or len(np.unique(known[most:-most])) < 3:
        return np.zeros(len(amounts), dtype=bool)

    def first_beyond(ordered: NDArray[np.float64]) -> float:
        below, above = ordered[-most - 1 : -1], ordered[-most:]
        return float(above[above - below > gap * (below - ordered[most])].min(initial=np.inf))

    return (amounts >= first_beyond(known)) | (-amounts >= first_beyond(-known[::-1]))
