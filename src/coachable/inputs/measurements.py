"""How one column of measurements becomes numbers."""

import numpy as np
from numpy.typing import NDArray

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import number, truth, value_key
from coachable.errors import InputError, listed
from coachable.schema import Record
from coachable.tables.table import Table


class Measure(Record):
    name: str
    categories: tuple[str, ...] = ()
    """Each has an input of its own. Without any, the column is one standardised number."""
    yes_or_no: bool = False
    mean: float = 0.0
    std: float = 1.0
    gaps: bool = False
    """Whether training had gaps. A further input then marks them."""

    @classmethod
    def fit(cls, table: Table, name: str, kind: str | None = None) -> "Measure":
        column = table.values(name)
        texts, gaps = [text for text in column.texts if text], bool(column.is_blank().any())
        yes_or_no = bool(texts) and all(truth(text) is not None for text in texts)
        yes_or_no &= {truth(text) for text in texts} == {True, False} and any(number(t) is None for t in texts)
        words = sum(number(text) is None for text in texts)
        # A stray word among numbers is an error, not a reason to make each number a category.
        is_numeric = kind in ("continuous", "ordinal") if kind else yes_or_no or 2 * words <= len(texts)
        if not is_numeric:
            categories = sorted({value_key(text) for text in texts})
            limits.CATEGORIES.check(len(categories), f"The input column {name!r}")
            return cls(name=name, categories=tuple(categories), gaps=gaps)
        amounts = cls(name=name, yes_or_no=yes_or_no)._amounts(table)
        known = amounts[np.isfinite(amounts)] if texts else np.zeros(1)
        if np.abs(known).max() > 1e100:
            raise table.error(int(np.nanargmax(np.abs(amounts))), name, "the number is too large. See --missing.")
        spread = float(known.std()) if np.ptp(known) else 1.0
        return cls(name=name, yes_or_no=yes_or_no, mean=float(known.mean()), std=spread, gaps=gaps)

    @property
    def width(self) -> int:
        return max(len(self.categories), 1) + self.gaps

    def encode(self, table: Table) -> NDArray[np.float32]:
        """[rows, width]. A gap gets the training mean, or no category."""
        column = table.values(self.name)
        encoded = np.zeros((len(table), self.width), dtype=np.float32)
        if self.gaps:
            encoded[:, -1] = column.is_blank()
        if not self.categories:
            encoded[:, 0] = np.nan_to_num((self._amounts(table) - self.mean) / self.std)
            return encoded
        known = {category: position for position, category in enumerate(self.categories)}
        positions = np.array([known.get(value_key(text), -1) for text in column.texts])[column.codes]
        encoded[positions >= 0, positions[positions >= 0]] = 1
        if new := [text for text in column.texts if text and value_key(text) not in known]:
            log.warning("Training never saw %s in column %r, so that counts as no category.", listed(new), self.name)
        return encoded

    def _amounts(self, table: Table) -> NDArray[np.float64]:
        def parse(text: str) -> list[float]:
            amount = truth(text) if self.yes_or_no else number(text)
            if amount is None and self.yes_or_no:
                raise InputError(f"{text!r} is neither yes nor no.")
            if amount is None:
                raise InputError(f"{text!r} is not a number. For categories, add --kind {self.name}=categorical.")
            return [float(amount)]

        return table.parsed(self.name, table.values(self.name), parse, 1, np.float64)[:, 0]
