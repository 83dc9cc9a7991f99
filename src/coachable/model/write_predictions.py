"""Predictions as a file."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from coachable._utils.files import atomically, write_text
from coachable._utils.text import as_csv, as_xlsx
from coachable.asking.prediction import Prediction, Shown
from coachable.errors import InputError
from coachable.schema import Schema
from coachable.tables.load import file_and_sheet
from coachable.tables.table import NO_TICKS

SUFFIXES = (".csv", ".xlsx", ".json")


def check_export(path: Path, inputs: Iterable[Path | None]) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    if path.resolve() in (file_and_sheet(given)[0].resolve() for given in inputs if given):
        raise InputError(f"{path} is also an input, and would be lost. Choose another name.")


def prediction_rows(schema: Schema, predictions: Sequence[Prediction]) -> Iterator[list[object]]:
    """A header, then per case: id, label, each concept's value, all with probabilities, and what was answered."""
    names = list(predictions[0].concepts)
    yield [
        "id",
        schema.target.name,
        "probability",
        *(c for n in names for c in (n, f"{n} probability")),
        "answered",
    ]
    for prediction in predictions:
        held = prediction.concepts
        shown = [
            (prediction.label, prediction.probability),
            *((h.value, h.probability) for h in held.values()),
        ]
        cells = [_cell(entry) for pair in shown for entry in pair]
        yield [prediction.id, *cells, "; ".join(name for name in names if held[name].answered)]


def write_predictions(path: Path, schema: Schema, predictions: Sequence[Prediction]) -> None:
    if path.suffix.lower() == ".json":
        write_text(path, json.dumps([asdict(prediction) for prediction in predictions], ensure_ascii=False))
    elif path.suffix.lower() == ".xlsx":
        workbook = as_xlsx(prediction_rows(schema, predictions))
        with atomically(path) as scratch:
            scratch.write_bytes(workbook)
    else:
        write_text(path, as_csv(prediction_rows(schema, predictions)))


def _cell(value: Shown | None) -> object:
    if isinstance(value, tuple):
        return "; ".join(value) or NO_TICKS
    return float(f"{value:.6g}") if isinstance(value, float) else value
