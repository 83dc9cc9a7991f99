"""Recording which split each training row was drawn for, and dividing the rows that way again."""

from dataclasses import replace

import numpy as np

from coachable.data.cases import Data
from coachable.data.read import complete

LETTERS = {"train": "t", "val": "v", "test": "e", "calibration": "c"}
"""A division has one of these for each row that was given for training, or "-" for a row that was left out."""


def division_of(data: Data, final: Data) -> str:
    """`final` is `data` with all the splits that a run draws."""
    positions = data.given["train"].table.positions
    letters = np.full(len(positions), "-")
    for name in final.splits.keys() - (data.given.keys() - {"train"}):
        letters[np.isin(positions, final.splits[name].table.positions)] = LETTERS[name]
    return "".join(letters.tolist())


def divided(data: Data, division: str) -> Data:
    """The same rows in the splits that `division` gives them. The schema follows from the new training rows."""
    cases, letters = data.given["train"], np.array(list(division))
    if data.source:
        given, options = data.source
        drawn = {name: letters == LETTERS[name] for name in ("val", "test") if name not in given}
        is_held_out = np.any(list(drawn.values()), axis=0)
        parts = {name: cases.take(np.flatnonzero(rows)) for name, rows in (drawn | {"train": ~is_held_out}).items()}
        data = replace(complete({**given, **parts}, data.layout, options), source=data.source, preset=data.preset)
        letters = letters[~is_held_out]
    if LETTERS["calibration"] not in division:
        return data
    train, calibration = (data.train.take(np.flatnonzero(letters == LETTERS[n])) for n in ("train", "calibration"))
    return replace(data, train=train, calibration=calibration)
