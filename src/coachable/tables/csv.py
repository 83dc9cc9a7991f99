"""Text files: their encoding, and tables that commas, semicolons, tabs, bars or spaces separate."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import chardet

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import number
from coachable.errors import InputError
from coachable.tables.grid import Row, table_from_rows
from coachable.tables.table import Table

SEPARATORS = ",;\t|"
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""A table has too few words to tell code pages apart. With more of them here, a lone `Müller` becomes Greek or Thai."""
_SAMPLE = 2**20


def decoded(data: bytes, name: object) -> str:
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    try:
        text = data.decode(found["encoding"] or "")
    except (LookupError, UnicodeDecodeError):
        raise InputError(f"{name} is not text in Unicode or Windows-1252. Save it as UTF-8, or as xlsx.") from None
    if found["encoding"] == "cp1252" and (word := re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text)):
        log.warning("Read %s as Windows-1252. If %r looks wrong, save it as UTF-8.", name, word[0])
    return text.replace("\0", "").lstrip("\ufeff")


def read_delimited(text: str, name: str) -> Table:
    hint = re.match(r'"?sep=(.)"? *(\r\n?|\n)', text, re.IGNORECASE)
    text = text[hint.end() :] if hint else text
    delimiter = hint[1] if hint else _delimiter(text[:_SAMPLE])
    if not hint and (spaced := _spaced_rows(text, name, delimiter)):
        return table_from_rows(name, spaced, " ")
    limits.CELLS.check(text.count(delimiter) + text.count("\n"), name)
    for attempt, quoting in _attempts(text, delimiter):
        try:
            return table_from_rows(name, _rows(attempt, name, delimiter, quoting), delimiter)
        except csv.Error as error:
            problem = error
    raise InputError(
        f"{name}, {problem}. A cell that starts with a quote must end with one, with any inside it doubled, "
        f"and holds at most {csv.field_size_limit():,} characters."
    )


def _spaced_rows(text: str, name: str, delimiter: str) -> list[Row] | None:
    """The rows, if nothing but spaces divides them and all have the same three or more cells.

    A line with the number of rows may come first, and the header may lack a name for the first column.
    """
    lines = [line for line in text[:_SAMPLE].splitlines()[:200] if line.strip()]
    if len(lines) < 3 or delimiter in lines[0] + lines[1] or len(lines[1].split()) + len(lines[0].split()) < 4:
        return None
    limits.CELLS.check(text.count(" "), name)
    try:
        rows = [row for row in _rows(re.sub(r"(?m)^ +| +(?=\r?$)", "", text), name, " ", csv.QUOTE_MINIMAL) if row[1]]
    except csv.Error:
        return None
    (line, header), *body = rows[len(rows[0][1]) == 1 and rows[0][1][0].isdigit() :]
    width = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    has_numbers = any(number(cell) is not None for cell in body[0][1])
    is_even = has_numbers or all(len(cells) == width for _, cells in body)  # A row of numbers that is cut is reported.
    if width < 3 or len(header) not in (width - 1, width) or not is_even:
        return None
    return [(line, [""] * (width - len(header)) + header), *body]


def _attempts(text: str, delimiter: str) -> Iterator[tuple[str, Any]]:
    """The text as it is, then without spaces after closing quotes, then as tab-separated text without quoting."""
    yield text, csv.QUOTE_MINIMAL
    quoted = rf'(?<![^{re.escape(delimiter)}\r\n]) *+("[^"]*+(?:""[^"]*+)*+") *'
    yield re.sub(quoted, r"\1", text), csv.QUOTE_MINIMAL
    if delimiter == "\t":
        yield text, csv.QUOTE_NONE


def _delimiter(sample: str) -> str:
    """The separator that gives the largest share of rows the same number of cells.

    `csv.Sniffer` is misled by a title above the header, and CleverCSV by one column or by `a|b|c` cells.
    """

    def evenness(delimiter: str) -> tuple[float, int]:
        widths = Counter[int]()
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True)
            widths.update(len(row) for row in islice(rows, 200) if any(map(str.strip, row)))
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        return (count / widths.total(), width) if width > 1 else (0, 0)

    return max(SEPARATORS, key=evenness)


def _rows(text: str, name: str, delimiter: str, quoting: Any) -> Iterator[Row]:
    row = 0
    try:
        reader = csv.reader(
            _lines(text, name), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )
        for row, cells in enumerate(reader, 1):
            limits.COLUMNS.check(len(cells), name)
            yield row, cells
    except csv.Error as error:
        raise csv.Error(f"row {row + 1}: {error}") from None


def _lines(text: str, name: str) -> Iterator[str]:
    # A StringIO would hold four bytes a character.
    for line in io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline=""):
        limits.LINE_LENGTH.check(len(line), name)
        yield line
