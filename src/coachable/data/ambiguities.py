"""Finding what a table leaves open, where a wrong guess would change labels or splits."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from coachable._utils.console import log
from coachable._utils.spelling import folded, number, truth, unclear_letter, value_key
from coachable.data.cases import Cases, Data
from coachable.data.forms import CHECKBOX, form_of, is_form_status, unfilled_rows
from coachable.data.outliers import codes_among
from coachable.data.roles import holds_ids, holds_split_codes, words_of
from coachable.errors import InputError, listed
from coachable.options import Ambiguity, DataOptions
from coachable.tables.layout import Form
from coachable.tables.table import Column, Table, numbered

_STATUS = re.compile(r"(.* )?(status|state|approval|review)( .*)?")
_REJECTED = re.compile(r"rejected|returned|timed.?out|expired|spam|survey (preview|test)")
_ACCEPTED = re.compile(r"approved|accepted|submitted|awaiting review|ip address|anonymous")
_LEAST_REPEATS = 0.1
"""If an id repeats in a smaller share of the rows, those are double entries and the column names no groups."""


def require_unambiguous(ambiguities: Sequence[Ambiguity]) -> None:
    if ambiguities:
        points = "\n".join(f"- {ambiguity}" for ambiguity in ambiguities)
        raise InputError(f"The table can be read in more than one way. Add one option for each point:\n{points}")


def row_ambiguity(table: Table, sure: Sequence[int], unsure: Sequence[int]) -> Ambiguity:
    def option(rows: Sequence[int]) -> list[tuple[str, str]]:
        return [("skip_rows", ",".join(map(str, table.lines[sorted(rows)])) or "none")]

    cells = [column.cell(unsure[0]) for column in list(table.columns.values())[:4]]
    return Ambiguity(
        f"Row {numbered(table.lines[list(unsure)])} of {table.name} is unlike the others: {listed(cells)}.",
        {"A header or a summary": option([*sure, *unsure]), "A case": option(sure)},
    )


def column_ambiguities(data: Data, given: Sequence[Cases], options: DataOptions) -> Iterator[Ambiguity]:
    """`given` are the cases of each table with all of their columns, the training table first."""
    tables, layout = [cases.table for cases in given], data.layout
    table = tables[0]
    settled = set(table.select(options.as_written))
    roles = {*layout.input, *table.select(filter(None, (options.target, layout.split, layout.group, layout.id)))}
    used = list(table.without([*roles, *layout.unused]).columns)
    labels = [name for name in (*used, table.find(options.target), *layout.reading.sources) if name not in settled]
    yield from _missing_codes(labels, tables, options)
    yield from _unfilled_forms(table, [name for name in used if name not in settled], roles, layout.reading.forms)

    ignored = set(table.select(options.ignore))
    named = {name for name in used if options.concepts or options.description(table.concept_of(name))}
    for name in table.without([*roles, *settled, *layout.reading.kept_rows, *table.bookkeeping]).columns:
        if (rejections := _rejected_rows(table, name)) and name in ignored:
            log.warning(
                "Warning: %s To leave them out, add %s.", rejections.problem, rejections.flags("Leave them out")
            )
        elif rejections and name not in named:
            yield rejections
        elif name in ignored or name in named:
            continue
        elif data.source and not layout.group and (groups := _repeated_ids(data, given[0], name)):
            yield groups
        elif data.source and not layout.split and len(tables) == 1 and holds_split_codes(table, name):
            yield _coded_splits(table, name)


def _column_list(names: Sequence[str]) -> str:
    """Names joined by commas, for an option. A comma within a name becomes the wildcard `?`."""
    return ",".join(glob.escape(name).replace(",", "?") if "," in name else name for name in names)


def _role_ambiguity(
    name: str, problem: str, meaning: str, options: Sequence[tuple[str, str]], if_ignored: str
) -> Ambiguity:
    """A column with three readings: the role that `options` give it, no use, or a concept."""
    own = _column_list([name])
    readings = {meaning: options, if_ignored: [("ignore", own)], "It is a concept": [("as_written", own)]}
    return Ambiguity(problem, readings, (name,))


def _missing_codes(names: Sequence[str], tables: Sequence[Table], options: DataOptions) -> Iterator[Ambiguity]:
    """A number such as -1 or 99 that stands apart, or a letter such as X beside 0 and 1."""
    found = defaultdict[tuple[str, ...], list[str]](list)
    for name in names:
        column = Column.concatenate([table.values(name) for table in tables if table.has(name)])
        letter = unclear_letter(column.texts)
        codes = [letter] if letter else [f"{code:.0f}" for code in codes_among(column)]
        stated = map(value_key, own.values or ()) if (own := options.description(name)) else ()
        if not set(map(value_key, codes)) <= set(stated):
            found[tuple(codes)].append(name)
    for own_codes, columns in found.items():
        is_letter = number(own_codes[0]) is None
        others = (tables[0].text(name) for name in tables[0].without(columns).columns)
        amounts = [float(code) for code in own_codes if not is_letter]
        is_elsewhere = any(
            folded(own_codes[0]) in map(folded, o.words) or np.isin(o.amounts, amounts).any() for o in others
        )
        tokens = [f"{name}={code}" for name in columns for code in own_codes] if is_elsewhere else own_codes
        readings = {"No value": [("missing", token) for token in tokens]}
        if is_letter:
            for meaning, side in (("Yes", True), ("No", False)):
                readings[meaning] = [("recode", _recoding(tables[0], name, own_codes[0], side)) for name in columns]
        if not is_letter or not any("::" in name for name in columns):  # A tick has no third value.
            readings["A value of its own"] = [("as_written", _column_list(columns))]
        problem = f'{" and ".join(own_codes)} in {listed(columns, 5)} may be a code for "unknown" or "not assessed".'
        yield Ambiguity(f"{problem} See {_place(own_codes, columns[0], tables)}.", readings, tuple(columns))


def _place(codes: Sequence[str], name: str, tables: Sequence[Table]) -> str:
    """The first table that holds these codes in this column, and the rows."""
    keys = set(map(value_key, codes))
    found = ((t, t.values(name).where(lambda text: value_key(text) in keys)) for t in tables if t.has(name))
    return next(f"{table.name}, row {numbered(table.lines[rows])}" for table, rows in found if rows.any())


def _recoding(table: Table, name: str, letter: str, side: bool) -> str:
    """The value of `--recode` that makes the letter the column's own word for yes or for no."""
    spellings = [text for text in table.values(name).counts if truth(text) is side and folded(text) != folded(letter)]
    return f"{name}:{letter}={spellings[0] if spellings else 'yes' if side else 'no'}"


def _unfilled_forms(table: Table, used: Sequence[str], roles: set[str], known: Sequence[Form]) -> Iterator[Ambiguity]:
    """Rows without any answer on a form. If no column gives its status, the concepts are taken for one form."""
    if not any(map(CHECKBOX.fullmatch, used)):
        return
    statuses = [name for name in table.columns if is_form_status(table, name)]
    for entry in statuses or [_column_list(used)]:
        form = form_of(table, [entry] if statuses else used, roles)
        boxes = [name for name in form.ticks if name in used and not any(name in own.ticks for own in known)]
        rows = table.lines[unfilled_rows(table, form)]
        if boxes and len(rows) and (statuses or _look_unfilled(table, form, len(rows))):
            problem = f"{listed(boxes, 3)} are unticked in {len(rows):,} rows that have no other answer either"
            readings = {
                "Nobody filled in the form": [("unfilled", entry)],
                "These are answers of no": [("as_written", _column_list(boxes))],
            }
            yield Ambiguity(f"{problem}: {numbered(rows)}.", readings, tuple(boxes))


def _look_unfilled(table: Table, form: Form, unfilled: int) -> bool:
    """Whether no row that lacks the form's other answers has a tick, and that is unlikely to be chance."""
    lacking = unfilled_rows(table, Form(ticks=(), others=form.others)).sum() if form.others else 0
    unticked = unfilled_rows(table, Form(ticks=form.ticks, others=())).mean()
    return bool(lacking == unfilled and unticked**unfilled < 0.05)


def _rejected_rows(table: Table, name: str) -> Ambiguity | None:
    """A crowd or survey tool exports the work that was rejected too."""
    column = table.text(name)
    if len(column.words) > 8 or not (rejected := [text for text in column.words if _REJECTED.fullmatch(folded(text))]):
        return None
    kept = [text for text in column.texts if text not in rejected]
    if not _STATUS.fullmatch(words_of(name)) or not any(_ACCEPTED.fullmatch(folded(text)) for text in kept):
        return None
    problem = f"{sum(column.counts[text] for text in rejected):,} rows are marked {listed(rejected)} in {name!r}."
    return _role_ambiguity(name, problem, "Leave them out", [("keep_rows", f"{name}={','.join(kept)}")], "They count")


def _repeated_ids(data: Data, cases: Cases, name: str) -> Ambiguity | None:
    """An id that repeats, in rows that nothing else keeps in one split."""
    if name not in data.layout.unused or not holds_ids(cases.table, name):
        return None
    column = cases.table.without_gaps(name)
    keys = cases.group_keys(data.schema.target.name, None, data.coarse)
    parts = pd.Series(keys).groupby(column.codes).transform("nunique").to_numpy()
    if ((parts > 1) & ~column.is_blank()).mean() < _LEAST_REPEATS:
        return None
    problem = f"{name!r} looks like an id, and has {len(column.counts):,} values in {len(cases):,} rows."
    return _role_ambiguity(
        name, problem, "Rows that share it belong in one split", [("group", name)], "They are independent"
    )


def _coded_splits(table: Table, name: str) -> Ambiguity:
    counts = table.values(name).counts
    train, *others = sorted(counts, key=lambda code: (-counts[code], code))
    codes = zip([train, *sorted(others)], ["train", "val", "test"] if others[1:] else ["train", "test"], strict=True)
    problem = f"{name!r} sounds like the splits, but holds codes."
    options = [("split", name), *(("split_codes", "=".join(pair)) for pair in codes)]
    return _role_ambiguity(name, problem, "It gives the splits (check each code)", options, "It has no use")
