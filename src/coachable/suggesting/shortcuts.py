"""What else a direction follows: a column of the table, the picture's border, or a known concept."""

import numpy as np
import pandas as pd
from PIL import Image

from coachable._utils.spelling import number
from coachable.data.cases import Cases
from coachable.model.model import Model
from coachable.suggesting.ridge import Floats, Ridge
from coachable.tables.table import Column, Rows

_FOLLOWS, _REPEATS = 0.25, 0.5
"""The shares of a score's variance from which a column is named, and from which a known concept is."""
_BINS, _MOST_COLUMNS, _MOST_PICTURES, _GRID = 10, 300, 300, 24
BORDER = "the picture's border"


def shortcuts_and_remarks(model: Model, cases: Cases, scores: Floats, residual: Floats) -> tuple[list[str], list[str]]:
    """What may be a shortcut, and remarks in words. `residual` is what the concepts leave of the scores."""
    table, schema = cases.whole_table, model.schema
    shares, measured, remarks = {BORDER: _border_share(cases, residual)}, dict[str, float](), []
    names = sorted((name for name in table.columns if name != schema.target.name), key=model.layout.input.__contains__)
    for name in names[:_MOST_COLUMNS]:
        levels, is_number = _levels(table.values(name))
        if table.concept_of(name) not in schema.names:
            is_measured = is_number and name in model.layout.input
            (measured if is_measured else shares)[f"the column {name}"] = _share(residual, levels)
        elif (share := _share(scores, levels)) > _REPEATS:
            remarks.append(
                f"It goes with the known concept {name} ({share:.0%} of its variance), so it may only be a finer "
                "reading of that, or mend errors in its ratings."
            )
    shortcuts = _strongest(shares)
    if columns := [f"{name} ({measured[name]:.0%} of its variance)" for name in _strongest(measured)]:
        remarks.insert(0, f"Among the measurements, it follows {', '.join(columns)}.")
    warnings = [f"It may be a shortcut: it follows {name} ({shares[name]:.0%} of its variance)." for name in shortcuts]
    return [name.removeprefix("the column ") for name in shortcuts], warnings + remarks


def _strongest(shares: dict[str, float]) -> list[str]:
    return sorted((name for name in shares if shares[name] > _FOLLOWS), key=lambda name: -shares[name])[:3]


def _levels(column: Column) -> tuple[Rows, bool]:
    """Each row's category, or its decile in a column of many numbers; and whether it is such a column."""
    amounts = np.array([number(text) for text in column.texts], dtype=float)
    if len(amounts) <= _BINS or np.isnan(amounts).sum() > 1:
        return column.codes.astype(np.intp), False
    deciles = pd.qcut(amounts[column.codes], _BINS, labels=False, duplicates="drop")
    return np.nan_to_num(deciles + 1).astype(np.intp), True


def _share(scores: Floats, levels: Rows) -> float:
    """Adjusted R². A column that has a level for every few cases, such as an id or the patient, gets 0."""
    if (count := len(np.unique(levels))) > max(len(levels) / 20, 2) or len(levels) <= count or not scores.any():
        return 0.0
    means = np.bincount(levels, scores) / np.bincount(levels).clip(min=1)
    return float(1 - np.square(scores - means[levels]).sum() / (len(levels) - count) / scores.var(ddof=1))


def _border_share(cases: Cases, scores: Floats) -> float:
    """Out-of-fold R² of the scores, from the colours along the edge of the pictures."""
    rows = np.random.default_rng(0).permutation(len(cases))[:_MOST_PICTURES]
    is_edge, edges = np.pad(np.zeros((_GRID - 2, _GRID - 2), bool), 1, constant_values=True), {}
    for row in rows.tolist():
        if picture := cases.inputs.view(row).picture:
            edges[row] = np.asarray(picture.convert("RGB").resize((_GRID, _GRID), Image.Resampling.BOX))[is_edge]
    if len(edges) < 20 or not (own := scores[list(edges)]).any():
        return 0.0
    colours = np.stack(list(edges.values())).reshape(len(edges), -1).astype(float)
    predicted = Ridge(colours, np.arange(len(own))).fit(own[:, None])[1][:, 0]
    return float(1 - np.square(own - predicted).mean() / own.var())
