"""Numbers with decimal commas, grouped thousands or units, and dates.

An ambiguous number is read like the rest of its column or file.
"""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import pandas as pd

from coachable._utils.spelling import number
from coachable.errors import InputError
from coachable.options import Mark
from coachable.tables.column import Column, Numbers

_LEADING = r"[+−-]?[1-9]\d{0,2}"
_EITHER = re.compile(rf"{_LEADING}[.,]\d{{3}}")
_COMMA = re.compile(r"[+−-]?\d*,\d+([eE][+-]?\d+)?")
_POINT = re.compile(r"[+−-]?\d*\.\d+([eE][+-]?\d+)?")
_GROUPED_BY_POINTS = re.compile(rf"{_LEADING}(\.\d{{3}})+(,\d+)?")
_GROUPED_BY_COMMAS = re.compile(rf"{_LEADING}(,\d{{3}})+(\.\d+)?")
_GROUPED_BY_SPACES = re.compile(rf"{_LEADING}([ \xa0\u2009\u202f'’]\d{{3}})+([.,]\d+)?")


_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = rf"\d{{4}}[-/]\d\d[-/]\d\d|(\d\d?[./-]\d\d?[./-]|\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?, )\d{{4}}"
_DATE = re.compile(rf"({_DAY})([ T]\d\d?:\d\d.{{0,25}})?")
_FIGURES = r"(?:\d+(?:[.,'’ \xa0\u2009\u202f]\d+)*|\.\d+)"
_UNIT_AFTER = re.compile(rf"([+−-]?{_FIGURES})\s*((?:[^\W\d_]|[%‰°$€£¥₹/])(?:[^\W\d_]|[%°/^*·.]|(?<=\D)\d){{0,11}})")
_UNIT_BEFORE = re.compile(rf"([+−-]?)([A-Z]{{0,2}}[$€£¥₹%]|(?:USD|EUR|GBP|CHF)(?=\s))\s*([+−-]?{_FIGURES})")


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def days(text: str) -> float | None:
    """The days since 1970 of a date that starts with its year, or the days of a duration as pandas writes it."""
    try:
        if re.match(r"-?\d+ days? \+?\d\d:", text):
            return float(pd.Timedelta(text) / pd.Timedelta(days=1))
        moment = datetime.datetime.fromisoformat(text.replace("/", "-") if re.match(r"\d{4}[-/]\d\d[-/]", text) else "")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() / 86_400


@lru_cache(4096)
def split_unit(text: str) -> tuple[str, str]:
    """The number as it is written and its unit, as in `155,5 g` or `$4`. Any other text comes back with no unit."""
    if (found := _UNIT_AFTER.fullmatch(text)) and number(text) is None:
        unit = found[2].removesuffix("s") if len(found[2]) > 3 and found[2].isalpha() else found[2]  # 1 day, 2 days
        return found[1], unit.lower() if len(unit) > 2 or unit.lower() in ("kg", "g", "cm", "ml", "l") else unit
    return (found[1] + found[3], found[2]) if (found := _UNIT_BEFORE.fullmatch(text)) else (text, "")


def without_unit(unit: str, text: str) -> str:
    amount, found = split_unit(text)
    return amount if found == unit else text


@dataclass(frozen=True)
class Notation:
    """Works out a file's decimal mark from the cells that leave no doubt, such as 0,5."""

    columns: Mapping[str, Column] = field(default_factory=dict)
    points_may_group: bool = False
    """Only in text that commas do not separate can 1.234 be a whole number."""

    @cached_property
    def commas(self) -> frozenset[str]:
        """The columns in which some cell has a decimal comma beyond doubt."""
        return frozenset(
            name
            for name, own in self.columns.items()
            if (own.mark == "," if isinstance(own, Numbers) else _shows(own.texts, ",", _COMMA, _GROUPED_BY_POINTS))
        )

    @cached_property
    def points(self) -> frozenset[str]:
        return frozenset(
            name for name, own in self.columns.items() if _shows(own.texts, ".", _POINT, _GROUPED_BY_COMMAS)
        )

    def may_change_plain_numbers(self, chosen: Mark | None) -> bool:
        return self.points_may_group and (chosen == "," or bool(self.commas))

    def plain(self, text: str, column: str, chosen: Mark | None) -> str:
        """A number with a decimal point and no grouping. Any other text stays as it is."""
        if not text[-1:].isdigit():
            return text
        if _EITHER.fullmatch(text):
            is_decimal = text[-4] == self._mark(text, column, chosen)
            return text.replace(text[-4], "." if is_decimal else "")
        if _POINT.fullmatch(text):
            return text
        if _COMMA.fullmatch(text) or _GROUPED_BY_POINTS.fullmatch(text):
            return text.replace(".", "").replace(",", ".")
        if _GROUPED_BY_COMMAS.fullmatch(text):
            return text.replace(",", "")
        return re.sub(r"[\s'’]", "", text).replace(",", ".") if _GROUPED_BY_SPACES.fullmatch(text) else text

    def _mark(self, text: str, column: str, chosen: Mark | None) -> Mark:
        """The decimal mark for a cell such as 1,234: the column's, else the user's, else the file's."""
        has_point = text[-4] == "."
        if has_point and not self.may_change_plain_numbers(chosen):
            return "."
        if (column in self.commas) != (column in self.points):
            return "," if column in self.commas else "."
        if chosen:
            return chosen
        if not self.commas and self.points:
            return "."
        if self.commas and not self.points and not has_point:
            return ","
        raise InputError(
            f"{text!r} could be {text[:-4]}.{text[-3:]} or {text[:-4]}{text[-3:]}. Give the decimal mark with "
            "--decimal , or --decimal . when you train, or save the table as xlsx."
        )


def _shows(texts: Sequence[str], mark: str, plain: re.Pattern[str], grouped: re.Pattern[str]) -> bool:
    return any(mark in t and (plain.fullmatch(t) or grouped.fullmatch(t)) and not _EITHER.fullmatch(t) for t in texts)
