"""Concepts that say nothing, that repeat each other, or that give the target away."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from coachable.data.cases import Data
from coachable.data.labels import concept_slots, targets
from coachable.errors import listed
from coachable.tables.table import Rows

FEWEST_ROWS = 20
"""In fewer rows, two columns may well agree by chance."""


def constants_and_copies(data: Data) -> Iterator[str]:
    """Two concepts are copies if they divide the training rows in the same way, whatever their values are called."""
    schema, table = data.schema, data.train.table
    slots = np.nan_to_num(concept_slots(table, schema), nan=np.inf)
    column = table.values(schema.target.name)
    target = column.mapped(schema.target.key).codes
    alike = defaultdict[bytes, list[str]](list)
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        labels = slots[:, span]
        codes, known = _row_codes(labels), np.isfinite(labels).any(1)
        distinct = len(np.unique(codes[known]))
        if not known.any() or (concept.is_sparse and known.sum() < FEWEST_ROWS):
            continue
        if (np.where(np.isfinite(labels), labels, -np.inf).max(0) <= labels.min(0)).all():
            yield f"{concept.name!r} is constant in the training rows, so nothing can be learnt of it."
        elif known.sum() >= FEWEST_ROWS:
            # Numbers that differ in every row divide the rows alike without being copies.
            is_amount = concept.kind == "continuous"
            alike[(labels.round(4) + 0 if is_amount else np.where(known, codes, -1)).tobytes()].append(concept.name)
            if is_amount and schema.target.kind == "continuous":
                amounts = column.amounts[known]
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


def giveaways(data: Data) -> Iterator[str]:
    """Concepts that determine the target: one whose values subdivide the classes, or a yes/no for each class."""
    schema, splits = data.schema, data.splits.values()
    if schema.target.is_numeric:
        return
    slots = np.concatenate([concept_slots(cases.table, schema) for cases in splits])
    target = np.concatenate([targets(cases.table, schema.target) for cases in splits])
    remedy, ticks = "Then one answer is the label. Leave out what an expert would not know, with --ignore.", {}
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        known = np.isfinite(slots[:, span]).all(1)
        if concept.by_class or known.sum() < FEWEST_ROWS:
            continue
        if concept.kind == "binary" and len(set(target[slots[:, span.start] == 1])) == 1:
            ticks[concept.name] = slots[:, span.start] == 1
        if concept.kind == "categorical":
            codes, classes = _row_codes(slots[known, span]), target[known]
            values, pairs = codes.max() + 1, len(np.unique(codes * schema.outputs + classes))
            if 1 < len(set(classes)) < values == pairs <= known.sum() / 3:
                yield f"{concept.name!r} determines the target {schema.target.name!r}. {remedy}"
    if len(ticks) > 1 and (count := np.sum(list(ticks.values()), 0)).max() == 1 and len(set(target[count == 0])) <= 1:
        yield f"{listed(ticks, 5)} together determine the target {schema.target.name!r}. {remedy}"
