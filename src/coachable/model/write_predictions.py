"""Predictions as a file."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain, count
from pathlib import Path

import pandas as pd

from coachable._utils.files import atomically, require_writable, write_text
from coachable._utils.spelling import folded
from coachable._utils.text import as_csv, as_xlsx
from coachable.asking.prediction import Prediction, Shown
from coachable.errors import InputError
from coachable.schema import Schema
from coachable.tables.load import file_and_sheet
from coachable.tables.table import NO_TICKS

SUFFIXES = (".csv", ".xlsx", ".json")


class Predictions(list[Prediction]):
    """What `Model.predict` gives: a list with a `Prediction` for each case."""

    def __init__(self, found: Iterable[Prediction], schema: Schema) -> None:
        super().__init__(found)
        self._schema = schema

    def to_frame(self) -> pd.DataFrame:
        """The predictions as a flat frame.

        Returns:
            A row per case, with the columns of `coachable predict --probabilities`. `unfamiliar` is True or False.
        """
        header, *rows = prediction_rows(self._schema, self, every_class=True, flags=(False, True))
        return pd.DataFrame(rows, columns=header)

    def _repr_html_(self) -> str:
        return str(self.to_frame()._repr_html_())  # type: ignore[operator]


def check_export(path: Path, inputs: Iterable[Path | None]) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    if path.resolve() in (file_and_sheet(given)[0].resolve() for given in inputs if given):
        raise InputError(f"{path} is also an input, and would be lost. Choose another name.")
    require_writable(path)


def prediction_rows(
    schema: Schema,
    predictions: Sequence[Prediction],
    every_class: bool = False,
    flags: tuple[object, object] = ("no", "yes"),
) -> Iterator[list[object]]:
    """A header, then per case: id, label, each concept's value, all with probabilities, and what was answered.

    After them come a number's interval, the flag for unfamiliar inputs and the probability of "none of these", where
    the model has those, and on request every class's probability.
    """

    def further(prediction: Prediction) -> dict[str, object]:
        columns: dict[str, object] = dict(zip(("low", "high"), prediction.interval or (), strict=False))
        if prediction.novelty is not None:
            columns |= {"unfamiliar": flags[prediction.unfamiliar], "novelty": prediction.novelty}
        if schema.target.kind == "categorical":
            columns["none of these"] = prediction.none_of_these
        classes = schema.target.values if every_class and not schema.target.is_numeric else ()
        return columns | {f"probability of {name}": prediction.probabilities[name] for name in classes}

    yield _header(schema.target.name, list(predictions[0].concepts), further(predictions[0]))
    for prediction in predictions:
        row = [prediction.id, _cell(prediction.label), prediction.probability]
        for held in prediction.concepts.values():
            row += [_cell(held.value), held.probability]
        answered = "; ".join(name for name, held in prediction.concepts.items() if held.answered)
        yield [*row, answered, *further(prediction).values()]


def _header(target: str, concepts: Sequence[str], further: Iterable[str]) -> list[object]:
    """The concepts keep their names, then the target. Any other column whose name is taken gets a number."""
    taken = {folded(name) for name in concepts}

    def unique(wanted: str) -> str:
        candidates = chain([wanted], (f"{wanted} ({number})" for number in count(2)))
        name = next(candidate for candidate in candidates if folded(candidate) not in taken)
        taken.add(folded(name))
        return name

    target = unique(target)
    header: list[object] = [unique("id"), target, unique("probability")]
    for name in concepts:
        header += [name, unique(f"{name} probability")]
    return [*header, unique("answered"), *map(unique, further)]


def write_predictions(path: Path, schema: Schema, predictions: Sequence[Prediction], every_class: bool = False) -> None:
    if path.suffix.lower() == ".json":
        write_text(path, json.dumps([asdict(prediction) for prediction in predictions], ensure_ascii=False))
    elif path.suffix.lower() == ".xlsx":
        workbook = as_xlsx(prediction_rows(schema, predictions, every_class))
        with atomically(path) as scratch:
            scratch.write_bytes(workbook)
    else:
        write_text(path, as_csv(prediction_rows(schema, predictions, every_class)))


def _cell(value: Shown) -> str | float:
    if isinstance(value, tuple):
        return "; ".join(value) or NO_TICKS
    return value
