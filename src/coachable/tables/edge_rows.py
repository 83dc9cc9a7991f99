"""Rows at the top or bottom of a table that are no cases: further headers, units, means and counts.

One rule finds them all. The rows in the middle show what each column holds, and a row at an edge is compared with that.
"""

import re
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from coachable._utils.spelling import folded, number
from coachable.tables.column import Column
from coachable.tables.numerals import split_unit
from coachable.tables.table import Table

_TOP, _BOTTOM, _FEWEST_ROWS, _SAMPLE = 4, 12, 8, 500
_FIRST_COLUMNS, _LAST_COLUMNS, _STATISTICS = 40, 20, 7
_SUMMARY = re.compile(
    r"((grand|overall|column|sample) )?(means?|averages?|avg|median|totals?|sum|count|std(ev)?|st(d|andard)?\.? ?dev\w*"
    r"|standard error|variance|minimum|maximum)\b.{0,12}"
)
_SUMMARY_OR_NAME = re.compile(r"(n|s\.?[de]\.?|sem|min|max|cv|var|mode|range|iqr|q[13]|missing|\d*%)\W*")
_MOST_CHANCE = 2e-4
"""A row is a summary if its numbers equal a statistic of their columns, and a case's would be this unlikely to."""


class Verdict(IntEnum):
    CASE = 0
    ODD = 1
    """It is a case, unless a row further from the edge is none."""
    UNSURE = 2
    NO_CASE = 3


def is_footer(cells: Sequence[str]) -> bool:
    """Whether a row that ends early is a note or a summary, and not a case that was cut short."""
    first = folded(cells[0])
    is_note = len(cells) == 1 and " " in first and first[:1] not in "0123456789"
    return is_note or bool(_SUMMARY.fullmatch(first) or _SUMMARY_OR_NAME.fullmatch(first))


def edge_rows(table: Table) -> tuple[list[int], list[int]]:
    """The rows that are no cases, and those that may be none."""
    count, names = len(table), list(table.columns)
    if count < _FEWEST_ROWS or len(names) < 2 or table.objects:
        return [], []
    top, bottom = range(min(_TOP, count // 4)), range(count - min(_BOTTOM, count // 3), count)
    edge, middle = [*top, *bottom], np.arange(top.stop, bottom.start)
    columns = [table.without_gaps(name) for name in names[:_FIRST_COLUMNS] + names[_FIRST_COLUMNS:][-_LAST_COLUMNS:]]
    sample = middle[:: 1 + len(middle) // _SAMPLE]
    profiles = [_Profile(column, column.take(sample)) for column in columns]
    cells = dict(zip(edge, zip(*(column.take(np.array(edge)).cells() for column in columns), strict=True), strict=True))
    labels = {row: _label(profiles, own) for row, own in cells.items()}

    def verdict(row: int) -> Verdict:
        signs = Counter(profile.judge(cell) for profile, cell in zip(profiles, cells[row], strict=True))
        label, is_beside_label = labels[row], bool(labels.get(row - 1) or labels.get(row + 1))
        is_named = bool(_SUMMARY.fullmatch(label) or (label and is_beside_label))
        # The numbers decide where the label and the words disagree, or where there are neither.
        ends = range(row, bottom.start - 1, -1) if table.path and is_named == bool(signs["usual word"]) else ()
        is_computed = any(_summarises(profiles, cells[row], end) for end in ends)
        is_header = signs["word among numbers"] + signs["caption"] > 1 and not signs["usual number"]
        if (is_named and is_computed) or (is_header and len(set(cells[row])) > 3 * signs["usual word"] + 1):
            return Verdict.NO_CASE  # Even with a usual word, as in a column that was filled down.
        return _verdict(signs, is_named or is_computed, bool(label), row in top)

    sure, unsure = list[int](), list[int]()
    for inwards in (top, bottom[::-1]):
        passed = []
        for row in inwards:
            if (found := verdict(row)) == Verdict.CASE:
                break
            passed.append(row)
            if found == Verdict.NO_CASE:
                sure += passed
            elif found == Verdict.UNSURE:
                unsure += passed
    return sorted(set(sure)), sorted(set(unsure) - set(sure))


def _verdict(signs: Counter[str], is_summary: bool, has_label: bool, is_at_top: bool) -> Verdict:
    """`signs` counts what `_Profile.judge` says of the cells. A cell of the wrong type weighs twice a new value."""
    wrong = signs["word among numbers"] + signs["number among words"] + signs["caption"]
    misfits, fits = wrong + signs["new value"], signs["usual word"] + signs["usual number"]
    if is_summary or signs["number among words"] > 1:
        return Verdict.UNSURE if signs["usual word"] else Verdict.NO_CASE
    is_far_off = wrong + misfits > 2 and (wrong or is_at_top)
    if not fits and (is_far_off or (wrong and not signs["other"])):
        return Verdict.NO_CASE
    if (misfits > fits and wrong + misfits > 1) or (has_label and signs["gap"] and not signs["usual word"]):
        return Verdict.UNSURE
    return Verdict.ODD if misfits or has_label or signs["gap"] else Verdict.CASE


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
        """NaN for a word. Which mark is the decimal one is not yet known, so the last is taken for it."""
        text = split_unit(text)[0] if self.has_units else text
        amount = number(re.sub(r"[\s'’]|[.,](?=.*[.,])", "", text).replace(",", "."))
        return np.nan if amount is None else amount

    def is_rare(self, text: str, most: int = 3) -> bool:
        return bool(self.column.words) and self.column.counts[text] <= most

    def judge(self, text: str) -> str:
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
        """Which statistics of the rows before `end` round to this number, and the probability that a case's would."""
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
    may_name = _SUMMARY.fullmatch(folded(text)) or _SUMMARY_OR_NAME.fullmatch(folded(text))
    return folded(text) if may_name and np.isnan(profile.amount(text)) and profile.is_rare(text) else ""


def _summarises(profiles: Sequence[_Profile], cells: Sequence[str], end: int) -> bool:
    """Whether four fifths of the row's numbers are one statistic of the rows before `end`."""
    numbers = [
        (n, text) for n, text in zip(profiles, cells, strict=True) if n.holds_numbers and not np.isnan(n.amount(text))
    ]
    misses, chance = np.zeros(_STATISTICS), np.ones(_STATISTICS)
    for profile, text in numbers:
        matches, own_chance = profile.compare(text, end)
        misses, chance = misses + ~matches, np.where(matches, chance * own_chance, chance)
        if misses.min() > len(numbers) / 5:
            return False
    return len(numbers) > 1 and bool(((misses <= len(numbers) / 5) & (chance < _MOST_CHANCE)).any())
