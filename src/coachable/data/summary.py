"""What was understood of a data set, as figures and in words."""

from typing import Any

import numpy as np

from coachable._utils.text import aligned
from coachable.data.cases import Data
from coachable.data.labels import concept_slots, targets
from coachable.errors import listed
from coachable.schema import Concept

_MOST_SHOWN = 6


def describe(data: Data) -> str:
    """Kinds, values and splits in brief."""
    concepts = [[concept.name, concept.kind, _values(concept)] for concept in data.schema.concepts]
    target = data.schema.target
    rows = [["Concept", "Kind", "Values"], *concepts, [f"Target: {target.name}", target.kind, _values(target)]]
    return f"{aligned(rows, left=range(3))}\nCases: {data.sizes}"


def figures(data: Data) -> dict[str, Any]:
    """Over all splits. `counts` go with `values`, and `missing` counts the cases without any label."""
    schema, splits = data.schema, data.splits.values()
    slots = np.concatenate([concept_slots(cases.table, schema) for cases in splits])
    target = np.concatenate([targets(cases.table, schema.target) for cases in splits])
    classes = [] if schema.target.is_numeric else np.bincount(target, minlength=len(schema.target.values)).tolist()
    held_out = [cases.table for name, cases in data.splits.items() if name != "train"]
    return {
        "rows": len(slots),
        "splits": {name: len(cases) for name, cases in data.splits.items()},
        "input": {"kind": data.layout.input_kind, "columns": list(data.layout.input), "images": data.layout.images},
        "parts": [
            part.model_dump(mode="json") | {"missing": len(slots) - sum(len(rows) for _, rows, _ in given)}
            for part, *given in zip(data.layout.parts, *(cases.inputs.split_up() for cases in splits), strict=False)
        ],
        "measurements": data.train.inputs.describe_columns(held_out),
        "target": _entry(schema.target, classes, 0),
        "concepts": [
            _entry(concept, _counts(concept, slots[:, span]), int(np.isnan(slots[:, span]).all(1).sum()))
            for concept, span in zip(schema.concepts, schema.spans, strict=True)
        ],
        "unused": list(data.layout.unused),
    }


def describe_fully(data: Data) -> str:
    """With the input, the missing shares and the balance of values."""
    found, layout = figures(data), data.layout

    def row(label: str, concept: Concept, entry: dict[str, Any]) -> list[str]:
        shares = [count / max(found["rows"] - entry["missing"], 1) for count in entry["counts"]]
        return [label, concept.kind, _percent(entry["missing"] / found["rows"]), _values(concept, shares)]

    rows = [row(c.name, c, entry) for c, entry in zip(data.schema.concepts, found["concepts"], strict=True)]
    rows.append(row(f"Target: {data.schema.target.name}", data.schema.target, found["target"]))
    inputs = "; ".join(f"{own.input_kind}, {listed(own.input, 8)}".removesuffix(", ") for own in layout.split_up)
    lines = [
        aligned([["Concept", "Kind", "Missing", "Values"], *rows], left=(0, 1, 3)),
        "",
        f"Input: {inputs}" + (f" in {layout.images}" if layout.images else ""),
        f"Cases: {found['rows']:,} ({data.sizes})" + (f", split by column {layout.split!r}" if layout.split else ""),
    ]
    for label, key in (("Categorical inputs", "categories"), ("Inputs with gaps", "gaps")):
        if names := [measure["name"] for measure in found["measurements"] if measure[key]]:
            lines.append(f"{label}: {listed(names)}")
    for part in found["parts"]:
        if part["missing"]:
            lines.append(f"Cases without {part['columns'][0]!r}: {part['missing']:,}")
    if layout.unused:
        lines.append(f"Not used: {listed(layout.unused)}")
    return "\n".join(lines)


def _entry(concept: Concept, counts: list[int], missing: int) -> dict[str, Any]:
    entry = {"name": concept.name, "kind": concept.kind, "values": list(concept.values), "counts": counts}
    return entry | {"missing": missing} | ({} if concept.values else {"mean": concept.mean, "std": concept.std})


def _counts(concept: Concept, slots: np.ndarray) -> list[int]:
    if concept.is_numeric:
        return []
    if concept.kind in ("categorical", "multilabel"):
        return [int(count) for count in (slots == 1).sum(0)]
    passed = slots[np.isfinite(slots).all(1)].sum(1).astype(int)
    return [int(count) for count in np.bincount(passed, minlength=len(concept.values))]


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _values(concept: Concept, shares: list[float] | None = None) -> str:
    if concept.kind == "continuous":
        return f"mean {concept.mean:.4g}, standard deviation {concept.std:.4g}"
    values = [" ".join(value.split()) for value in concept.values]
    if shares:
        values = [f"{value} ({_percent(share)})" for value, share in zip(values, shares, strict=True)]
    separator = " < " if concept.kind == "ordinal" else ", "
    if len(values) <= _MOST_SHOWN:
        return separator.join(values)
    spread = f", from {_percent(min(shares))} to {_percent(max(shares))}" if shares else ""
    return f"{separator.join(values[: 3 if shares else _MOST_SHOWN])}, … ({len(values):,} in all{spread})"
