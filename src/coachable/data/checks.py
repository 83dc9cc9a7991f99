"""What looks wrong in a data set that can nonetheless be read."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rapidfuzz.distance import OSA

from coachable._utils.console import log
from coachable._utils.spelling import folded, number, value_key
from coachable.data.cases import Cases, Data, Mask
from coachable.data.labels import concept_slots
from coachable.errors import InputError, listed
from coachable.inputs.kinds import SKIP_REMEDY, Images, Inputs, Measurements, Texts, absent_files, problems
from coachable.schema import Concept
from coachable.tables.table import Rows, Table, numbered

_FEWEST_ROWS = 20
"""In fewer rows, two columns may well agree by chance."""
_MOST_COMPARED = 300
"""Comparing all pairs of spellings takes too long for more values than this."""
_OUTLIER_GAP = 20
"""An outlier lies this many times further from the other values than those spread. A long tail has no such gap."""


NO_CONCEPT = (
    "{} has no column left that could be a concept, so only --model blackbox can learn from it. For a model that asks, "
    "give a row per class in --class-concepts, or name each concept in a config: "
    '[data.describe.size] values = ["small", "big"]'
)


def warn_of_findings(data: Data) -> None:
    for finding in findings(data):
        log.warning("Warning: %s", finding)


def findings(data: Data) -> list[str]:
    described = (*data.schema.concepts, data.schema.target)
    return [
        *(finding for concept in described for finding in _odd_values(concept)),
        *_constants_and_copies(data),
        *_outliers(data),
        *_unseen_classes(data),
        *_leaks(data),
        *_lacking_inputs(data),
    ]


def _odd_values(concept: Concept) -> Iterator[str]:
    words = [value for value in concept.values if number(value) is None]
    if 0 < 2 * len(words) <= len(concept.values) - len(words) and concept.kind == "categorical":
        yield (
            f"{concept.name!r} holds numbers, and also {listed(words)}, so each is a class of its own. "
            f'If that means no value, add --missing "{words[0]}".'
        )
    for first, second in combinations([(w, folded(w)) for w in words] if len(words) <= _MOST_COMPARED else (), 2):
        if _nearly_the_same(first[1], second[1]):
            yield f"{concept.name!r} has both {first[0]!r} and {second[0]!r}. If they are one value, spell it one way."


def _nearly_the_same(first: str, second: str) -> bool:
    """They differ only in punctuation, or by one slip of the hand. `type 1` and `type 2` are meant to differ."""
    if abs(len(first) - len(second)) > 2 or re.findall(r"\d+|[<>+≤≥]", first) != re.findall(r"\d+|[<>+≤≥]", second):
        return False
    letters = [re.sub(r"[\W_]", "", text) for text in (first, second)]
    if letters[0] == letters[1]:
        return bool(letters[0])
    if min(map(len, letters)) < 4:
        return False
    if len(first) == len(second) and min(len(first.split()[-1]), len(second.split()[-1])) == 1:
        return False  # Such as `type a` and `type b`.
    return OSA.distance(letters[0], letters[1]) == 1


def _constants_and_copies(data: Data) -> Iterator[str]:
    """Two concepts are copies if they divide the training rows in the same way, whatever their values are called."""
    schema, table = data.schema, data.train.table
    slots = np.nan_to_num(concept_slots(table, schema), nan=np.inf)
    column = table.values(schema.target.name)
    target = column.respelt([value_key(text) for text in column.texts]).codes
    alike = defaultdict[bytes, list[str]](list)
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        labels = slots[:, span]
        codes, known = _row_codes(labels), np.isfinite(labels).any(1)
        distinct = len(np.unique(codes[known]))
        if not known.any() or (concept.is_sparse and known.sum() < _FEWEST_ROWS):
            continue
        if (np.where(np.isfinite(labels), labels, -np.inf).max(0) <= labels.min(0)).all():
            yield f"{concept.name!r} is constant in the training rows, so nothing can be learnt of it."
        elif known.sum() >= _FEWEST_ROWS:
            # Numbers that differ in every row divide the rows alike without being copies.
            is_amount = concept.kind == "continuous"
            alike[(labels.round(4) + 0 if is_amount else np.where(known, codes, -1)).tobytes()].append(concept.name)
            if is_amount and schema.target.kind == "continuous":
                amounts = np.array([number(text) for text in column.texts])[column.codes][known]
                copies = np.ptp(amounts) > 0 and abs(np.corrcoef(labels[known, 0], amounts)[0, 1]) > 0.9999
            else:
                same = np.array_equal(pd.factorize(codes[known])[0], pd.factorize(target[known])[0])
                copies = same and distinct < known.sum()
            if copies and not concept.by_class:
                yield f"{concept.name!r} copies the target {schema.target.name!r}. Leave it out with --ignore."
    for names in alike.values():
        if len(names) > 1:
            yield f"The concepts {listed(names)} are duplicates in the training rows. Keep one, and --ignore the rest."


def _row_codes(matrix: np.ndarray) -> Rows:
    """A number per distinct row, in the order in which they first come."""
    codes = np.zeros(len(matrix), dtype=np.intp)
    for entries in matrix.T:
        own, distinct = pd.factorize(entries)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes


def _outliers(data: Data) -> Iterator[str]:
    splits = data.splits.values()
    for concept in (*data.schema.concepts, data.schema.target):
        if concept.kind in ("continuous", "ordinal"):
            yield from _outliers_in(concept.name, [cases.table for cases in splits if cases.table.has(concept.name)])
    if measured := [cases.inputs.table for cases in splits if isinstance(cases.inputs, Measurements)]:
        for name in data.layout.input:
            if data.layout.kinds.get(name) != "categorical":
                yield from _outliers_in(name, measured)


def _outliers_in(name: str, tables: list[Table]) -> Iterator[str]:
    columns = [table.values(name) for table in tables]
    parts = [pd.to_numeric(pd.Series(c.texts), errors="coerce").to_numpy(float)[c.codes] for c in columns]
    amounts = np.concatenate([np.empty(0), *parts])
    far = _far_above(amounts) | _far_above(-amounts)
    if not far.any():
        return
    files = np.repeat([table.name for table in tables], [len(table) for table in tables])
    lines = np.concatenate([table.lines for table in tables])
    for file in dict.fromkeys(files[far].tolist()):
        rows = np.flatnonzero(far & (files == file))
        rows = rows[lines[rows].argsort()]
        yield (
            f"{name!r} has an outlier in {file}, row {numbered(lines[rows].tolist())}: {amounts[rows[0]]:.12g}, "
            f"where the other values run from {np.nanmin(amounts[~far]):.6g} to {np.nanmax(amounts[~far]):.6g}. "
            "Correct it, or add --missing if it means no value."
        )


def _far_above(amounts: NDArray[np.float64]) -> Mask:
    """Which amounts lie above a wide gap. At most a twentieth can, and NaN never does."""
    ordered = np.sort(amounts[np.isfinite(amounts)])
    tail = max(len(ordered) // 20, 1)
    if len(ordered) < _FEWEST_ROWS or len(np.unique(ordered[tail:-tail])) < 3:
        return np.zeros(len(amounts), dtype=bool)
    below, above = ordered[-tail - 1 : -1], ordered[-tail:]
    is_wide = above - below > _OUTLIER_GAP * (below - ordered[tail])
    return np.asarray(amounts >= above[is_wide].min(initial=np.inf))


def _unseen_classes(data: Data) -> Iterator[str]:
    for concept in (*data.schema.concepts, data.schema.target):
        if concept.kind in ("categorical", "ordinal") and data.train.table.has(concept.name) and not concept.is_sparse:
            seen = {concept.position(text) for text in data.train.table.values(concept.name).texts if text}
            if unseen := [value for position, value in enumerate(concept.values) if position not in seen]:
                remedy = " Add rows that have it, or try another --split-seed." if data.source else ""
                yield f"No training row has {listed(unseen)} in {concept.name!r}, so that cannot be learnt.{remedy}"
    target = data.schema.target
    for split in ("val", "test") if not target.is_numeric else ():
        held = {target.position(text) for text in data.splits[split].table.values(target.name).texts}
        if len(held) == 1:
            yield f"Every {split} row has {target.values[held.pop()]!r} in {target.name!r}, so its figures say little."


def _leaks(data: Data) -> Iterator[str]:
    if data.coarse and not data.group:
        yield (
            "The measurements take so few values that different cases are often equal in all of them, so copies "
            "cannot be recognised. If the table repeats cases, name the column that identifies them with --group."
        )
    inputs = {"image": "files", "text": "texts"}.get(data.layout.input_kind, "inputs")
    for (first, earlier), (second, cases) in combinations(data.splits.items(), 2):
        share = f"The {first} and {second} splits share"
        if len(rows := np.flatnonzero(cases.repeats(earlier, data.coarse))):
            yield (
                f"{share} {inputs}, which flatters the results: {len(rows):,} of the {len(cases):,} {second} cases, "
                f"in {cases.table.name}, row {numbered(cases.table.lines[rows].tolist())}."
            )
        for column in filter(None, (data.group, data.layout.id)):
            if both := sorted(_values(earlier.table, column) & _values(cases.table, column)):
                yield f"{share} values of {column!r}, which flatters the results: {listed(both, 2)}."


def _values(table: Table, column: str) -> set[str]:
    return {folded(text) for text in table.present(column).texts if text} if table.has(column) else set()


def _lacking_inputs(data: Data) -> Iterator[str]:
    splits = data.splits.values()
    if absent := [cases.ids[row] for cases in splits for row in absent_files(cases.inputs)]:
        yield f"Image files are not in {data.layout.images}: {listed(absent, 5)}. See --images and --skip-unreadable."
    texts = [(cases.ids, cases.inputs.texts) for cases in splits if isinstance(cases.inputs, Texts)]
    if empty := [case for ids, cells in texts for case, text in zip(ids, cells, strict=True) if not text]:
        yield f"The text is empty in the cases {listed(empty, 5)}."


def require_files(parts: Mapping[str, Cases], column: str) -> None:
    """Where a file is absent, say so together with all else that is wrong."""
    if any(absent_files(cases.inputs) for cases in parts.values()):
        found = [line for cases in parts.values() for line in _problems(cases, column).values()]
        raise InputError("\n".join([*found, SKIP_REMEDY]))


def readable(cases: Cases, column: str) -> Cases:
    """The cases that can be read. The others are listed."""
    return cases.take(_others(_problems(cases, column), len(cases)))


def readable_inputs(ids: list[str], inputs: Inputs) -> tuple[list[str], Inputs]:
    rows = _others(problems(inputs), len(ids))
    return [ids[row] for row in rows], inputs.take(rows)


def _others(found: Mapping[int, str], cases: int) -> Rows:
    if len(found) == cases:
        raise InputError(f"No image can be read. The first: {found[0]}")
    if found:
        log.warning("Left out %s cases that cannot be read:\n%s", f"{len(found):,}", "\n".join(found.values()))
    return np.setdiff1d(np.arange(cases), np.array(list(found), dtype=np.intp))


def _problems(cases: Cases, column: str) -> dict[int, str]:
    inputs, table = cases.inputs, cases.table
    if isinstance(inputs, Images) and len(absent_files(inputs)) == len(inputs) > 1:
        problem = f"there is no file {inputs.sources[0]!s}, nor any of the others. Give their folder in --images."
        raise table.error(0, column, problem)
    return {row: str(table.error(row, column, problem)) for row, problem in problems(inputs).items()}
