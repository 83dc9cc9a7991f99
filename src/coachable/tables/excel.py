"""A sheet of an xlsx workbook, as a spreadsheet program shows it."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.errors import InputError, listed, unknown
from coachable.tables.grid import Row, table_from_rows
from coachable.tables.table import Table, as_text, numbered

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_NOT_CALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_RESULTS = re.compile(rb'<c r="(\w+)"[^>]*><f[^<]*(?:</f>)?<v>([^<]*)</v>')
_HIDDEN_ROWS = re.compile(rb'<row (?=[^>]*hidden="(?:1|true)")[^>]*?\br="(\d+)"[^>]*(?<!/)>')
_HIDDEN_COLUMNS = re.compile(rb'<col (?=[^>]*hidden="(?:1|true)")(?=[^>]*min="(\d+)")(?=[^>]*max="(\d+)")')


def read_workbook(path: Path, wanted: str | None) -> Table:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which are not read.
            with zipfile.ZipFile(file) as archive:
                limits.FILE_BYTES.check(sum(entry.file_size for entry in archive.infolist()), f"{path}, unpacked,")
                settings = archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheet = _choose(book.worksheets, wanted, path)
            name = f"{path}#{sheet.title}" if len(book.worksheets) > 1 else str(path)
            with sheet._get_source() as source:  # In read-only mode, openpyxl reports nothing but the cells.
                xml = source.read()
            _require_results(xml, name, may_be_placeholders=bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings)))
            table = table_from_rows(name, _rows(sheet, xml))
            _warn_of_hidden(sheet, xml, table)
            return replace(table, sheet=sheet.title)
    except InputError:
        raise
    except Exception as error:  # A damaged archive fails in zipfile, zlib, the XML parser or openpyxl.
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again as xlsx or CSV.") from error


def _choose(sheets: list[Any], wanted: str | None, path: Path) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs record them wrongly, which would cut the table short.
    if wanted is not None:
        if matches := [sheet for sheet in sheets if folded(sheet.title) == folded(wanted)]:
            return matches[0]
        raise InputError(f"{path}: {unknown('sheet', wanted, [sheet.title for sheet in sheets])}")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    tables = visible if len(visible) == 1 else _with_rows(visible, 2) or _with_rows(visible, 1) or visible[:1]
    if len(tables) > 1:
        titles = [sheet.title for sheet in tables]
        raise InputError(f'{path} has tables on the sheets {listed(titles)}. Name one, as in "{path}#{titles[0]}".')
    if len(visible) > 1:
        log.info("Read sheet %r of %s.", tables[0].title, path)
    return tables[0]


def _with_rows(sheets: list[Any], cells: int) -> list[Any]:
    """The sheets with two rows or more of at least this many cells."""

    def rows(sheet: Any) -> int:
        top = islice(sheet.iter_rows(values_only=True), 100)
        return sum(sum(value is not None for value in row) >= cells for row in top)

    return [sheet for sheet in sheets if rows(sheet) > 1]


def _require_results(xml: bytes, name: str, may_be_placeholders: bool) -> None:
    """Refuse a formula without a saved result. XlsxWriter saves 0 for each, and marks the file for calculation."""
    cells = [formula[1]] if (formula := _NOT_CALCULATED.search(xml)) else []
    results = _RESULTS.findall(xml) if may_be_placeholders else []
    if {result for _, result in results} == {b"0"}:
        cells.append(results[0][0])
    if cells:
        raise InputError(
            f"{name}: the formula in {cells[0].decode()} has never been calculated. "
            "Open the workbook in a spreadsheet program, have it calculate everything, and save it."
        )


def _warn_of_hidden(sheet: Any, xml: bytes, table: Table) -> None:
    from openpyxl.utils import get_column_letter

    if rows := sorted(set(map(int, _HIDDEN_ROWS.findall(xml))) & set(table.lines.tolist())):
        log.warning("Read the hidden rows of %s too: %s. Delete any that should not count.", table.name, numbered(rows))
    if spans := [range(int(first), int(last) + 1) for first, last in _HIDDEN_COLUMNS.findall(xml)]:
        top = islice(sheet.iter_rows(values_only=True), 100)
        filled = {position for row in top for position, value in enumerate(row, 1) if value is not None}
        if letters := [get_column_letter(at) for at in sorted(filled) if any(at in span for span in spans)]:
            log.warning("Read the hidden columns of %s too: %s. See --ignore.", table.name, listed(letters))


def _rows(sheet: Any, xml: bytes) -> Iterator[Row]:
    """A cell that is merged downwards counts in each of its rows."""
    from openpyxl.utils import range_boundaries

    merges: dict[int, list[tuple[int, int]]] = {}
    for left, top, _, bottom in (range_boundaries(area.decode()) for area in _MERGED.findall(xml)):
        merges.setdefault(top, []).append((left - 1, bottom))
    carried: list[tuple[int, int, str]] = []
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = [_shown(cell) for cell in row]
        carried = [(column, bottom, text) for column, bottom, text in carried if bottom >= line]
        for column, _, text in carried if any(cells) else ():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = text
        carried += [(column, bottom, cells[column]) for column, bottom in merges.get(line, ()) if column < len(cells)]
        yield line, cells


def _shown(cell: Any) -> str:
    """The cell's text, with the leading zeros that its format gives a number such as an id."""
    text = as_text(cell.value)
    if cell.data_type == "n" and text.isdigit() and not cell.number_format.strip("0"):
        return text.zfill(len(cell.number_format))
    return text
