"""Text files: their encoding, and tables that commas, semicolons or tabs separate."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from coachable._utils import limits
from coachable._utils.console import log
from coachable.errors import InputError
from coachable.tables.grid import Row, table_from_rows
from coachable.tables.table import Table

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_SAMPLE = 2**20


def decoded(data: bytes, name: object) -> str:
    """Unicode in any encoding, else Windows-1252. Text that fits neither is refused."""
    encoding = next((encoding for bom, encoding in _BOMS.items() if data.startswith(bom)), "utf-8")
    even, odd = data[:1000:2].count(0), data[1:1000:2].count(0)
    if encoding == "utf-8" and abs(even - odd) > len(data[:1000]) / 8:
        encoding = "utf-16-le" if odd > even else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = _as_windows(data, name, error)
    if len(re.findall("[\x00-\x08\x0e-\x1a]", text[:1000])) > 20:
        raise InputError(f"{name} is not text. Save it as CSV or xlsx.")
    return text.replace("\0", "").lstrip("\ufeff")


def _as_windows(data: bytes, name: object, error: UnicodeDecodeError) -> str:
    # Western words have accents here and there. Long runs are another script, and UTF-8 pairs a mixed file.
    is_other = re.search(rb"[\xc0-\xff]{4}|[\x80-\xff]{6}|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]", data)
    if error.encoding == "utf-8" and not is_other:
        with suppress(UnicodeDecodeError):
            text = data.decode("cp1252")
            around = text[max(0, error.start - 10) : error.start + 10]
            log.info("Read %s as Windows-1252. If %r looks wrong, save it as UTF-8.", name, around)
            return text
    line = data.count(b"\n", 0, error.start) + 1
    raise InputError(f"{name}, line {line}: the text is not UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


def read_delimited(text: str, name: str) -> Table:
    hint = re.match(r'"?sep=(.)"? *(\r\n?|\n)', text, re.IGNORECASE)
    text = text[hint.end() :] if hint else text
    delimiter = hint[1] if hint else _delimiter(text[:_SAMPLE])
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


def _attempts(text: str, delimiter: str) -> Iterator[tuple[str, Any]]:
    """The text as it is, then without spaces after closing quotes, then as tab-separated text without quoting."""
    yield text, csv.QUOTE_MINIMAL
    quoted = rf'(?<![^{re.escape(delimiter)}\r\n]) *+("[^"]*+(?:""[^"]*+)*+") *'
    yield re.sub(quoted, r"\1", text), csv.QUOTE_MINIMAL
    if delimiter == "\t":
        yield text, csv.QUOTE_NONE


def _delimiter(sample: str) -> str:
    """The one that gives the largest share of rows the same number of cells."""

    def evenness(delimiter: str) -> tuple[float, int]:
        widths = Counter[int]()
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True)
            widths.update(len(row) for row in islice(rows, 200) if "".join(row).strip())
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        return (count / widths.total(), width) if width > 1 else (0, 0)

    return max(",;\t", key=evenness)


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
    for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n|\Z)", text):
        limits.LINE_LENGTH.check(match.end() - match.start(), name)
        yield match[0]
