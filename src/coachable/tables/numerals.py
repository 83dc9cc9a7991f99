"""Numbers with decimal commas or grouped thousands. An ambiguous cell is read like the rest of its column or file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from coachable.errors import InputError

Mark: TypeAlias = Literal[".", ","]

_LEADING = r"[+−-]?[1-9]\d{0,2}"
_EITHER = re.compile(rf"{_LEADING}[.,]\d{{3}}")
_COMMA = re.compile(r"[+−-]?\d*,\d+([eE][+-]?\d+)?")
_POINT = re.compile(r"[+−-]?\d*\.\d+([eE][+-]?\d+)?")
_GROUPED_BY_POINTS = re.compile(rf"{_LEADING}(\.\d{{3}})+(,\d+)?")
_GROUPED_BY_COMMAS = re.compile(rf"{_LEADING}(,\d{{3}})+(\.\d+)?")
_GROUPED_BY_SPACES = re.compile(rf"{_LEADING}([ \xa0\u2009\u202f'’]\d{{3}})+([.,]\d+)?")


@dataclass(frozen=True)
class Notation:
    """The columns of a file in which some cell shows the decimal mark beyond doubt."""

    commas: frozenset[str] = frozenset()
    points: frozenset[str] = frozenset()
    points_may_group: bool = False
    """Only in text that commas do not separate can 1.234 be a whole number."""

    @classmethod
    def of(cls, columns: Mapping[str, Sequence[str]], points_may_group: bool) -> "Notation":
        def showing(mark: str, plain: re.Pattern[str], grouped: re.Pattern[str]) -> frozenset[str]:
            def shows(text: str) -> bool:
                return bool(plain.fullmatch(text) or grouped.fullmatch(text)) and not _EITHER.fullmatch(text)

            return frozenset(name for name, texts in columns.items() if any(mark in t and shows(t) for t in texts))

        return cls(showing(",", _COMMA, _GROUPED_BY_POINTS), showing(".", _POINT, _GROUPED_BY_COMMAS), points_may_group)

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
        """The decimal mark for a cell such as 1,234 or 1.234."""
        has_point = text[-4] == "."
        if has_point and not self.points_may_group:
            return "."
        if (column in self.commas) != (column in self.points):
            return "," if column in self.commas else "."
        if chosen:
            return chosen
        if not self.commas and (has_point or self.points):
            return "."
        if self.commas and not self.points and not has_point:
            return ","
        raise InputError(
            f"{text!r} could be {text[:-4]}.{text[-3:]} or {text[:-4]}{text[-3:]}. Give the decimal mark with "
            "--decimal , or --decimal . when you train, or save the table as xlsx."
        )
