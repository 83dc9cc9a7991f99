"""What looks wrong in a data set that can nonetheless be read."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.data.cases import Data, Mask
from coachable.data.copies import constants_and_copies, giveaways
from coachable.data.doubts import doubts_of_raters, doubts_of_values
from coachable.data.outliers import codes_in, outliers
from coachable.errors import listed
from coachable.inputs.kinds import Texts, kind_of
from coachable.schema import Concept
from coachable.tables.table import Table, numbered

_MOST_REPORTED = 5
_RATING_GAP, _MEASUREMENT_GAP = 2, 20
"""An outlier is reported if it lies this many times further from the other values than those spread."""

NO_CONCEPT = (
    "{} has no column left that could be a concept, so only --model blackbox can learn from it. For a model that asks, "
    "give a row per class in --class-concepts, or name each concept in a config: "
    '[data.describe.size] values = ["small", "big"]'
)


def warn_of_findings(data: Data) -> None:
    for finding in findings(data):
        log.warning("Warning: %s", finding)


def findings(data: Data) -> list[str]:
    """All that concerns one column's values is one finding."""
    tables = [cases.table for cases in data.splits.values()]
    is_open = {name for ambiguity in data.ambiguities for name in ambiguity.columns}
    described = [concept for concept in (*data.schema.concepts, data.schema.target) if concept.name not in is_open]
    return [
        *filter(None, (" ".join(_of_values(data, concept, tables)) for concept in described)),
        *_of_measurements(data, [cases.table for cases in (data.source[0] if data.source else data.splits).values()]),
        *_one_class(data),
        *doubts_of_raters([*data.schema.concepts, data.schema.target], data.train.table),
        *constants_and_copies(data),
        *giveaways(data),
        *_leaks(data),
        *_lacking_inputs(data),
    ]


def _of_values(data: Data, concept: Concept, tables: list[Table]) -> Iterator[str]:
    tables = [table for table in tables if table.has(concept.name)]
    if concept.kind in ("categorical", "ordinal") and data.train.table.has(concept.name) and not concept.is_sparse:
        seen = set(map(concept.position, data.train.table.values(concept.name).counts))
        if unseen := [value for position, value in enumerate(concept.values) if position not in seen]:
            remedy = " Add rows that have it, or try another --split-seed." if data.source else ""
            yield f"No training row has {listed(unseen)} in {concept.name!r}, so that cannot be learnt.{remedy}"
    yield from doubts_of_values(concept, tables)
    if concept.kind in ("continuous", "ordinal") and tables:
        amounts = _amounts(concept.name, tables)
        if (far := outliers(amounts, _RATING_GAP) | outliers(amounts, _MEASUREMENT_GAP, 0.05)).any():
            yield _outlier(concept.name, tables, far)


def _of_measurements(data: Data, tables: list[Table]) -> Iterator[str]:
    """A code or an outlier among the inputs changes no label, so it stops nothing."""
    coded, spoilt = defaultdict[float, list[str]](list), {}
    for name in (name for own in data.layout.split_up if kind_of(own).are_values for name in own.input):
        if data.layout.kinds.get(name) == "categorical" or not all(table.has(name) for table in tables):
            continue
        amounts = _amounts(name, tables)
        if (far := outliers(amounts, _MEASUREMENT_GAP, 0.05)).any():
            spoilt[name] = far
        else:
            for code in codes_in(amounts):
                coded[code].append(name)
    for code, names in coded.items():
        remedy = f'If it is a code for "unknown", add --missing {code:.0f}, or --missing COL={code:.0f} for one column.'
        yield f"{code:.0f} counts as a value in {listed(names, 5)}. {remedy}"
    yield from (_outlier(name, tables, far) for name, far in islice(spoilt.items(), _MOST_REPORTED))
    if len(spoilt) > _MOST_REPORTED:
        yield f"{listed(list(spoilt)[_MOST_REPORTED:], 5)} have outliers too."


def _amounts(name: str, tables: list[Table]) -> NDArray[np.float64]:
    return np.concatenate([table.values(name).amounts for table in tables])


def _outlier(name: str, tables: list[Table], far: Mask) -> str:
    amounts, lines = _amounts(name, tables), np.concatenate([table.lines for table in tables])
    files = np.repeat([table.name for table in tables], [len(table) for table in tables])
    places = [f"{file}, row {numbered(sorted(lines[far & (files == file)]))}" for file in dict.fromkeys(files[far])]
    return (
        f"{name!r} has an outlier in {' and '.join(places)}: {amounts[far][lines[far].argmin()]:.12g}, "
        f"where the other values run from {np.nanmin(amounts[~far]):.6g} to {np.nanmax(amounts[~far]):.6g}. "
        "Correct it, or add --missing if it means no value."
    )


def _one_class(data: Data) -> Iterator[str]:
    target = data.schema.target
    for split in ("val", "test") if not target.is_numeric else ():
        held = {target.position(text) for text in data.splits[split].table.values(target.name).texts}
        if len(held) == 1:
            yield f"Every {split} row has {target.values[held.pop()]!r} in {target.name!r}, so its figures say little."


def equal_measurements(data: Data) -> str | None:
    """Only `inspect` says this, since it holds for every table of a few yes-or-no columns."""
    may_hide_copies = data.coarse and kind_of(data.layout).are_values and not data.group and not data.layout.id
    if may_hide_copies and (equal := int(np.isin(data.test.digests, data.train.digests).sum())):
        return (
            f"{equal:,} test cases equal a training case in all measurements. These take so few values that it may "
            "be chance. If the table repeats cases, name the column that identifies them with --group."
        )
    return None


def _leaks(data: Data) -> Iterator[str]:
    if data.coarse and not kind_of(data.layout).are_values:
        yield "The table repeats five different inputs or fewer, so the figures say nothing about new ones."
    inputs = {"image": "files", "text": "texts"}.get(data.layout.input_kind, "inputs")
    for (first, earlier), (second, cases) in combinations(data.splits.items(), 2):
        share = f"The {first} and {second} splits share"
        if len(rows := np.flatnonzero(cases.repeats(earlier, data.coarse))):
            yield (
                f"{share} {inputs}, which flatters the results: {len(rows):,} of the {len(cases):,} {second} cases, "
                f"in {cases.table.name}, row {numbered(cases.table.lines[rows])}."
            )
        for column in filter(None, (data.group, data.layout.id)):
            if both := sorted(_values(earlier.table, column) & _values(cases.table, column)):
                yield f"{share} values of {column!r}, which flatters the results: {listed(both, 2)}."


def _values(table: Table, column: str) -> set[str]:
    return {folded(text) for text in table.present(column).texts if text} if table.has(column) else set()


def _lacking_inputs(data: Data) -> Iterator[str]:
    splits = data.splits.values()
    if absent := [cases.ids[row] for cases in splits for row in cases.inputs.absent()]:
        yield f"Image files are not in {data.layout.images}: {listed(absent, 5)}. See --images and --skip-unreadable."
    texts = [(cases.ids, cases.inputs.texts) for cases in splits if isinstance(cases.inputs, Texts)]
    if empty := [case for ids, cells in texts for case, text in zip(ids, cells, strict=True) if not text]:
        yield f"The text is empty in the cases {listed(empty, 5)}."
