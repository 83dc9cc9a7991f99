"""A table of what experts said, joined to cases by id."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.spelling import folded, value_key
from coachable.data.labels import concept_slots, has_concept
from coachable.data.read import case_ids, id_column, require_ids
from coachable.data.reshape import as_trained
from coachable.errors import InputError, did_you_mean, listed
from coachable.inputs.kinds import file_column
from coachable.inputs.paths import as_posix, stem_key
from coachable.schema import Schema
from coachable.tables.layout import NOTE_COLUMNS, Layout
from coachable.tables.table import Rows, Table

_Key = tuple[str, ...]


@dataclass(frozen=True)
class Ratings:
    """A row per rating, and perhaps several for one case."""

    ids: list[str]
    slots: NDArray[np.float32]  # NaN where nothing was said
    by_file: bool
    """Whether the ids are paths, which match by their endings."""
    raters: list[str] | None = None

    def join(self, ids: Sequence[str]) -> tuple[Rows, Rows]:
        """The positions of the cases and the ratings that belong together, pair by pair."""
        # Ids match as written where they can. Otherwise letter case, leading zeros and extensions are ignored.
        strict, lax = _Index(ids, self.by_file, False), _Index(ids, self.by_file, True)
        pairs = [(case, rating) for rating, rated in enumerate(self.ids) for case in strict[rated] or lax[rated]]
        joined = np.array(sorted(pairs), dtype=np.intp).reshape(-1, 2)
        return joined[:, 0], joined[:, 1]

    def for_every_case(self, ids: Sequence[str]) -> tuple[Rows, "Ratings"]:
        """The ratings in the cases' order, with each one's case. A case without any gets an empty rating."""
        cases, ratings = self.join(ids)
        unrated = np.setdiff1d(np.arange(len(ids)), cases)
        if len(unrated):
            log.warning("%s of %s cases have no row of answers.", f"{len(unrated):,}", f"{len(ids):,}")
        rows = np.concatenate([cases, unrated])
        slots = np.concatenate([self.slots[ratings], np.full((len(unrated), self.slots.shape[1]), np.float32("nan"))])
        order = np.argsort(rows, kind="stable")
        raters = self.raters and [*(self.raters[rating] for rating in ratings), *[""] * len(unrated)]
        in_order = Ratings(
            [ids[row] for row in rows[order]], slots[order], self.by_file, raters and [raters[i] for i in order]
        )
        return rows[order], in_order


class _Index:
    """Finds cases by id. Where ids are files, either side may spell out more of the path than the other."""

    def __init__(self, ids: Sequence[str], by_file: bool, lax: bool) -> None:
        self.by_file, self.lax = by_file, lax
        self.ids, self.whole, self.endings = ids, defaultdict[_Key, list[int]](list), defaultdict[_Key, list[int]](list)
        for position, case_id in enumerate(ids):
            key = self._key(case_id)
            self.whole[key].append(position)
            for start in range(1, len(key)):
                self.endings[key[start:]].append(position)

    def __getitem__(self, rated: str) -> list[int]:
        key = self._key(rated)
        shorter = (self.whole[key[start:]] for start in range(len(key)) if key[start:] in self.whole)
        cases = self.whole.get(key) or self.endings.get(key) or next(shorter, [])
        if len(matched := sorted({self.ids[case] for case in cases})) > 1:
            raise InputError(f"The answers for {rated!r} fit more than one case: {listed(matched)}.")
        return cases

    def _key(self, case_id: str) -> _Key:
        if not self.by_file:
            return (value_key(case_id) if self.lax else case_id,)
        parts = tuple(part for part in as_posix(case_id).split("/") if part not in ("", "."))
        return (*map(folded, parts[:-1]), *map(stem_key, parts[-1:])) if self.lax else parts


def read_ratings(table: Table, schema: Schema, layout: Layout, rater: str | None = None) -> Ratings:
    """`rater` is the column that names who answered, if the table has it."""
    table = as_trained(table, layout, are_answers=True)
    raters = table.text(rater).cells() if rater and table.has(rater) else None
    table = table.without([rater] if rater else [])
    column = _id_column(table, schema, layout)
    if column is None:
        log.warning("Rows are matched to the cases by their numbers, since %s has no column 'id'.", table.name)
    require_ids(table, None if column == "id" != layout.id else column)
    roles = filter(None, (schema.target.name, column, layout.id, layout.split, *layout.input))
    rest = table.without([*layout.unused, *table.unnamed, *table.bookkeeping, *roles])
    concepts = {folded(name) for name in schema.names}
    unanswered = [concept.name for concept in schema.concepts if not has_concept(rest, concept)]
    strange = [n for n in rest.columns if not {folded(n), folded(rest.concept_of(n))} & {*concepts, "id"}]
    strange = [name for name in strange if folded(name) not in NOTE_COLUMNS]
    for name in strange:
        # A near miss of a concept that has no column is a typing error, not an extra column.
        if hint := did_you_mean(name.partition("::")[0], unanswered):
            raise InputError(f"{table.name}: unknown concept {name!r}. {hint}")
    if len(unanswered) == len(concepts):
        raise InputError(
            f"{table.name} has no column for any concept. It has {listed(table.columns)}, "
            f"and the concepts are {listed(schema.names)}."
        )
    if strange:
        log.warning("Ignored columns of %s that are no concepts: %s.", table.name, listed(strange))
    by_file = bool(file_column(layout)) and not layout.id and column != "case id"
    return Ratings(case_ids(table, column), concept_slots(rest, schema), by_file, raters)


def _id_column(table: Table, schema: Schema, layout: Layout) -> str | None:
    """The training table's id column, or one that coachable writes: `id`, or else `row` or `case id`."""
    usual, trained = layout.id or file_column(layout), set(map(folded, (*layout.unused, *layout.input, *schema.names)))
    new = {name for name in ("id", "row", "case id") if table.has(name) and name not in trained}
    if "row" in new and not usual and not table.has("id"):
        return "row"
    if "case id" in new and not layout.id:
        return "case id"
    if (table.has("id") and not table.has(usual)) if usual else "id" in new:
        return "id"
    return id_column(table, layout)
