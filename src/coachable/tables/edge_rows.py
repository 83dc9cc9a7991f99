"""Rows at the top or bottom of a table that are no cases: further headers, units, means and counts.

The rows in the middle show what each column holds. Rows are compared with that from each edge inwards, up to the first
that is clearly a case.
"""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from coachable._utils.spelling import folded, number
from coachable.tables.column import Column
from coachable.tables.numerals import split_unit
from coachable.tables.table import Table

_TOP_ROWS, _BOTTOM_ROWS, _FEWEST_ROWS, _SAMPLED_ROWS = 4, 12, 8, 500
_FIRST_COLUMNS, _LAST_COLUMNS, _STATISTICS = 40, 20, 7
_SUMMARY = re.compile(
    r"((grand|overall|column|sample) )?(means?|averages?|avg|median|totals?|sum|count|std(ev)?|st(d|andard)?\.? ?dev\w*"
    r"|standard error|variance|minimum|maximum)\b.{0,12}"
)
_SUMMARY_OR_NAME = re.compile(r"(n|s\.?[de]\.?|sem|min|max|cv|var|mode|range|iqr|q[13]|missing|\d*%)\W*")
_P_VALUE = 2e-4
"""A row's numbers are statistics of their columns if a case would match those with less than this probability."""


class Verdict(Enum):
    CASE = auto()
    ODD = auto()
    """It is a case, unless a row further from the edge is none."""
    UNSURE = auto()
    NO_CASE = auto()


def is_footer(cells: Sequence[str]) -> bool:
    """Whether a row that ends early is a note or a summary, and not a case that was cut short."""
    first = folded(cells[0])
    is_note = len(cells) == 1 and " " in first and first[:1] not in "0123456789"
    return is_note or _may_name_a_statistic(first)


def _may_name_a_statistic(text: str) -> bool:
    return bool(_SUMMARY.fullmatch(folded(text)) or _SUMMARY_OR_NAME.fullmatch(folded(text)))


def edge_rows(table: Table) -> tuple[list[int], list[int]]:
    """The rows that are no cases, and those that may be none."""
    count, names = len(table), list(table.columns)
    if count < _FEWEST_ROWS or len(names) < 2 or table.objects:
        return [], []
    top, bottom = range(min(_TOP_ROWS, count // 4)), range(count - min(_BOTTOM_ROWS, count // 3), count)
    edge, middle = [*top, *bottom], np.arange(top.stop, bottom.start)
    columns = [table.without_gaps(name) for name in names[:_FIRST_COLUMNS] + names[_FIRST_COLUMNS:][-_LAST_COLUMNS:]]
    profiles = [_Profile(column, column.take(middle[:: 1 + len(middle) // _SAMPLED_ROWS])) for column in columns]
    cells = dict(zip(edge, zip(*(column.take(np.array(edge)).cells() for column in columns), strict=True), strict=True))
    labels = {row: _label(profiles, own) for row, own in cells.items()}

    def verdict(row: int) -> Verdict:
        tally = Counter(profile.classify(cell) for profile, cell in zip(profiles, cells[row], strict=True))
        label, is_beside_label = labels[row], bool(labels.get(row - 1) or labels.get(row + 1))
        is_named = bool(_SUMMARY.fullmatch(label) or (label and is_beside_label))
        # A label means a summary, and a usual word means a case. With both or neither, the numbers decide.
        ends = range(row, bottom.start - 1, -1) if table.path and is_named == bool(tally["usual word"]) else ()
        is_computed = any(_holds_statistics(profiles, cells[row], end) for end in ends)
        is_header = tally["word among numbers"] + tally["caption"] > 1 and not tally["usual number"]
        if (is_named and is_computed) or (is_header and len(set(cells[row])) > 3 * tally["usual word"] + 1):
            return Verdict.NO_CASE  # Even with a usual word, as in a column that was filled down.
        return _verdict(tally, is_named or is_computed, bool(label), row in top)

    sure, unsure = set[int](), set[int]()
    for inwards in (top, bottom[::-1]):
        for depth, row in enumerate(inwards, 1):
            if (found := verdict(row)) == Verdict.CASE:
                break
            if found != Verdict.ODD:
                (sure if found == Verdict.NO_CASE else unsure).update(inwards[:depth])
    return sorted(sure), sorted(unsure - sure)


def _verdict(tally: Counter[str], is_summary: bool, has_label: bool, is_at_top: bool) -> Verdict:
    """`tally` counts what `_Profile.classify` says of the cells. A cell of the wrong type weighs twice a new value."""
    wrong = tally["word among numbers"] + tally["number among words"] + tally["caption"]
    misfits, fits = wrong + tally["new value"], tally["usual word"] + tally["usual number"]
    if is_summary or tally["number among words"] > 1:
        return Verdict.UNSURE if tally["usual word"] else Verdict.NO_CASE
    is_far_off = wrong + misfits > 2 and (wrong or is_at_top)
    if not fits and (is_far_off or (wrong and not tally["other"])):
        return Verdict.NO_CASE
    if (misfits > fits and wrong + misfits > 1) or (has_label and tally["gap"] and not tally["usual word"]):
        return Verdict.UNSURE
    return Verdict.ODD if misfits or has_label or tally["gap"] else Verdict.CASE


class _Profile:
    """What a column holds in the middle of the table."""

    def __init__(self, column: Column, middle: Column) -> None:
        self.column, counts = column, middle.counts if column.words else {}
        filled = sum(counts.values())
        self.has_units = 2 * sum(rows for text, rows in counts.items() if split_unit(text)[1]) > filled
        amounts = {text: amount for text in counts if not np.isnan(amount := self.amount(text))}
        self.holds_numbers = sum(counts[text] for text in amounts) > 0.9 * filled
        self.holds_words = filled > 0 and not amounts
        self.is_whole = all(amount.is_integer() for amount in amounts.values())
        self.is_full = not middle.is_blank().any()
        self.has_few_values = filled >= 5 and list(counts.values()).count(1) <= 0.05 * filled
        self.has_digits = filled >= 5 and all(re.search(r"\d", text) for text in counts)
        self.has_records = any(text.startswith("{") for text in counts)
        self.amounts = np.empty(0)
        if not column.words:
            self.holds_numbers, self.amounts = bool(np.isfinite(middle.amounts).any()), column.amounts
            self.is_whole = not (middle.amounts % 1 > 0).any()
        elif self.holds_numbers:
            self.amounts = np.array([*map(self.amount, column.texts)])[column.codes]

    def amount(self, text: str) -> float:
        """The number, or NaN. The file's decimal mark is not yet known, so the last point or comma is taken for it."""
        text = split_unit(text)[0] if self.has_units else text
        amount = number(re.sub(r"[\s'’]|[.,](?=.*[.,])", "", text).replace(",", "."))
        return np.nan if amount is None else amount

    def is_rare(self, text: str, most: int = 3) -> bool:
        return bool(self.column.words) and self.column.counts[text] <= most

    def classify(self, text: str) -> str:
        """How a cell compares with its column. A caption is a survey tool's question or id under the header."""
        if not text:
            return "gap" if self.is_full else "blank"
        amount = self.amount(text)
        is_question = text.endswith("?") and self.has_few_values and self.is_rare(text, 1)
        if is_question or (text.startswith('{"') and not self.has_records):
            return "caption"
        if self.holds_numbers:
            if np.isnan(amount):
                return "word among numbers" if self.is_rare(text) else "usual word"
            return "new value" if self.is_whole and amount % 1 else "usual number"
        if self.holds_words and not np.isnan(amount) and self.is_rare(text):
            return "number among words" if self.has_few_values else "other"
        if self.has_few_values:
            return "new value" if self.is_rare(text, 1) else "usual word"
        return "new value" if self.has_digits and not re.search(r"\d", text) else "other"

    def compare(self, text: str, end: int) -> tuple[NDArray[np.bool_], float]:
        """Which statistics of the rows before `end` round to this number, and how likely that is for a case."""
        amount, before = self.amount(text), self.amounts[:end]
        if len(known := before[np.isfinite(before)]) < 2:
            return np.zeros(_STATISTICS, dtype=bool), 1.0
        std, count = known.std(ddof=1), len(known)
        statistics = np.array([known.mean(), known.sum(), count, end - count, std, known.std(), std**2])
        decimals = re.search(r"[.,](\d+)\D*$", text)
        step = 10.0 ** -min(len(decimals[1]) if decimals else 0, 8)
        matches = np.abs(statistics - amount) <= 0.51 * step
        is_serial = amount == before[-1] + 1 == before[-2] + 2
        if is_serial or (known == amount).sum() > 1:
            return matches, 1.0
        return matches, min(1.0, step / (2.5 * std + 1e-300)) if known.min() <= amount <= known.max() else 0.01


def _label(profiles: Sequence[_Profile], cells: Sequence[str]) -> str:
    """The row's first cell, if that may name a statistic."""
    profile, text = next(
        ((profile, text) for profile, text in zip(profiles, cells, strict=True) if text), (profiles[0], "")
    )
    return (
        folded(text) if _may_name_a_statistic(text) and np.isnan(profile.amount(text)) and profile.is_rare(text) else ""
    )


def _holds_statistics(profiles: Sequence[_Profile], cells: Sequence[str], end: int) -> bool:
    """Whether four fifths of the row's numbers are one statistic of the rows before `end`."""
    numbers = [
        (p, text) for p, text in zip(profiles, cells, strict=True) if p.holds_numbers and not np.isnan(p.amount(text))
    ]
    misses, p_value = np.zeros(_STATISTICS), np.ones(_STATISTICS)
    for profile, text in numbers:
        matches, own = profile.compare(text, end)
        misses, p_value = misses + ~matches, np.where(matches, p_value * own, p_value)
        if misses.min() > len(numbers) / 5:
            return False
    return len(numbers) > 1 and bool(((misses <= len(numbers) / 5) & (p_value < _P_VALUE)).any())
