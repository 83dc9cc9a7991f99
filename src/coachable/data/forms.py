"""Forms that nobody filled in. REDCap exports their checkboxes as 0, just like those that were left unticked."""

import re
from collections.abc import Collection, Iterable
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from coachable._utils.spelling import folded, truth, value_key
from coachable.tables.layout import Form
from coachable.tables.table import UNRATED, Table

CHECKBOX = re.compile(r".+(___\w+|\(choice=.*\))")
_STATUS = re.compile(r"(.*[_ ])?complete\??", re.IGNORECASE)
_STATES = {"", UNRATED, "0", "1", "2", "incomplete", "unverified", "complete"}


def is_form_status(table: Table, name: str) -> bool:
    """Whether this is the column that REDCap puts at the end of each form."""
    if not _STATUS.fullmatch(name) or not set(map(value_key, table.text(name).texts)) <= _STATES:
        return False
    is_redcap = any(CHECKBOX.fullmatch(other) or other.startswith("redcap_") for other in table.columns)
    return is_redcap or table.has("record_id") or table.has("record id")


def form_of(table: Table, patterns: Iterable[str], roles: Collection[str]) -> Form:
    """The form that has these columns. A status column means all since the previous status, input or target."""
    names = table.select(patterns)
    if len(names) == 1 and is_form_status(table, names[0]):
        earlier = list(table.columns)[1:]
        earlier = earlier[: earlier.index(names[0])] if names[0] in earlier else []
        earlier = earlier[max((at + 1 for at, name in enumerate(earlier) if is_form_status(table, name)), default=0) :]
        leading = takewhile(lambda name: not CHECKBOX.fullmatch(name), earlier)
        start = max((at + 1 for at, name in enumerate(leading) if name in roles), default=0)
        names += [name for name in earlier[start:] if not re.search("^redcap_|_timestamp$", name)]

    def is_tick(name: str) -> bool:
        holds_ticks = all(text and (truth(text) or _is_unticked(text)) for text in table.text(name).texts)
        return bool(CHECKBOX.fullmatch(name)) or is_form_status(table, name) or (holds_ticks and name not in roles)

    ticks = tuple(filter(is_tick, names))
    return Form(ticks=ticks, others=tuple(name for name in names if name not in ticks))


def _is_unticked(text: str) -> bool:
    return truth(text) is False or folded(text) in ("", "unchecked", "incomplete")


def unfilled_rows(table: Table, form: Form) -> NDArray[np.bool_]:
    """The rows with only blanks and unticked boxes. A table that lacks part of the form has none."""
    if not all(map(table.has, (*form.ticks, *form.others))):
        return np.zeros(len(table), dtype=bool)
    empty = [table.text(name).where(_is_unticked) for name in form.ticks]
    return np.asarray(np.all([*empty, *(table.without_gaps(name).is_blank() for name in form.others)], axis=0))


def with_form_unrated(table: Table, form: Form) -> Table:
    if (is_unfilled := unfilled_rows(table, form)).any():
        for name in (*form.ticks, *form.others):
            table = table.with_column(name, table.text(name).overwritten(is_unfilled, UNRATED))
    return table
