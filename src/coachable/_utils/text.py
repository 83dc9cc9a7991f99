"""Users' text on its way out: into a terminal, or into a spreadsheet."""

import csv
import io
import re
from collections.abc import Container, Iterable, Sequence

from tabulate import tabulate

from coachable._utils.spelling import number
from coachable.errors import InputError

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384


def printable(text: str) -> str:
    """With the control characters that a terminal would obey written out."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def aligned(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """A plain table. The columns in `left` are aligned left, the others right."""
    sides = ["left" if column in left else "right" for column in range(len(rows[0]))]
    return tabulate(rows, tablefmt="plain", colalign=sides, disable_numparse=True, preserve_whitespace=True)


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """A cell that a spreadsheet would run as a formula gets an apostrophe, which `unguarded` takes off."""
    out = io.StringIO()
    csv.writer(out).writerows([_guarded("" if cell is None else str(cell)) for cell in row] for row in rows)
    return out.getvalue()


def as_xlsx(rows: Iterable[Sequence[object]]) -> bytes:
    """A workbook in which every text is stored as text, so that none is a formula."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    table = list(rows)
    if len(table) > _SHEET_ROWS or max(map(len, table)) > _SHEET_COLUMNS:
        raise InputError(f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} cells at most. Write a .csv file.")
    book, out = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()

    def stored(value: object) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, printable(_guarded(value) if value.startswith("'") else value))
        cell.data_type, cell.quotePrefix = "s", value.startswith(_FORMULA_STARTS)  # It stays text when edited.
        return cell

    for row in table:
        sheet.append([stored(value) for value in row])
    book.save(out)
    return out.getvalue()


def _guarded(cell: str) -> str:
    return f"'{cell}" if cell.lstrip("' ").startswith(_FORMULA_STARTS) and number(cell) is None else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell.lstrip("' ").startswith(_FORMULA_STARTS) else cell


def markdown_text(text: str) -> str:
    return re.sub(r"([\\|*`<\[])", r"\\\1", " ".join(text.split()))


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    header, *body = ([markdown_text(cell) for cell in row] for row in rows)
    return tabulate(body, header, "github", stralign=None, disable_numparse=True)
