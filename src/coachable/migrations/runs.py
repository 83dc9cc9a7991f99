"""What training runs of format versions 1 and 2 did not write down: their splits, defaults and hashed texts."""

import json
from typing import Any

import numpy as np

from coachable._utils.spelling import folded
from coachable.data.cases import Cases, Data
from coachable.data.division import LETTERS, divided
from coachable.data.splits import strata
from coachable.schema import Schema
from coachable.tables.table import Column

IMAGE_BACKBONE = "resnet18.a1_in1k"
_CONCEPT_FIELDS = {"name", "kind", "values", "mean", "std", "as_number", "question", "cost", "by_class"}


def former_defaults(data: Data) -> dict[str, Any]:
    """The settings under which today's code trains as those versions did by default."""
    for_images = {"backbone": IMAGE_BACKBONE, "whole_picture": False}
    return {"cloning_epochs": 20, "search_coop": True, "precision": "32-true"} | (
        for_images if has_images(data) else {}
    )


def has_images(data: Data) -> bool:
    return "image" in (data.layout.input_kind, *(part.kind for part in data.layout.parts))


def schema_text(schema: Schema) -> str:
    fields = {"concepts": {"__all__": _CONCEPT_FIELDS}, "target": _CONCEPT_FIELDS}
    return json.dumps(schema.model_dump(mode="json", include=fields, exclude_defaults=True), sort_keys=True)  # type: ignore[arg-type]


def fingerprint(cases: Cases, version: int) -> str:
    """Version 1 left out the inputs."""
    return cases.table_fingerprint() if version == 1 else cases.fingerprint()


def in_version_1_splits(data: Data, calibration: bool) -> Data | None:
    """The data as version 1 divided it, with `calibration` for a guarantee. None if it has too few rows for that."""
    cases = data.given["train"]
    letters = np.full(len(cases), LETTERS["train"])
    if data.source:
        shares = {name: 0.15 for name in ("val", "test") if name not in data.source[0]}
        letters = _carve(cases, shares, data, data.split_seed)
        if len(set(letters)) <= len(shares):
            return None
    if not calibration or data.calibration is not None:
        return divided(data, "".join(letters))
    rows = np.flatnonzero(letters == LETTERS["train"])
    letters[rows] = _carve(cases.take(rows), {"calibration": 0.2}, data, seed=0)
    return divided(data, "".join(letters)).without_calibration_overlap() if len(set(letters[rows])) == 2 else None


def _carve(cases: Cases, shares: dict[str, float], data: Data, seed: int) -> np.ndarray:
    """Walk the groups stratum by stratum, and hand each to the split that is furthest below its share."""
    if name := data.group or (data.layout.input[0] if data.layout.input_kind == "text" else None):
        column = cases.table.present(name) if data.group else cases.table.text(name)
    else:
        column = Column.of_texts(cases.ids)
    codes = column.mapped(folded).codes
    groups = np.where(column.is_blank(), len(codes) + np.arange(len(codes)), codes)
    _, first_rows, group_of_row, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    stratum_of_group = strata(cases.table.values(data.schema.target.name))[first_rows]

    wanted = {"train": 1 - sum(shares.values()), **shares}
    held, split_of_group = [0] * len(wanted), np.zeros(len(sizes), dtype=int)
    dealt, previous = 0, None
    for group in np.lexsort((np.random.default_rng(seed).random(len(sizes)), stratum_of_group)).tolist():
        size, stratum = int(sizes[group]), stratum_of_group[group]
        dealt += size
        lacks = [share * dealt - count for share, count in zip(wanted.values(), held, strict=True)]
        split = lacks.index(max(lacks)) if stratum == previous else 0
        split_of_group[group], previous = split, stratum
        held[split] += size
    return np.array([LETTERS[name] for name in wanted])[split_of_group[group_of_row]]
