"""A saved model with every kind of scale, twelve measurements, and a numeric target."""

from functools import cache

import numpy as np
import pandas as pd

import coachable
from tests.builders import QUICK

MEASURED = ["pH", "eGFR", *(f"level_{index}" for index in range(10))]


def rating_frame(rows, seed):
    rng = np.random.default_rng(seed)
    subtlety = rng.integers(2, 11, size=rows) / 2
    return pd.DataFrame(rng.normal(size=(rows, 12)).round(3), columns=MEASURED).assign(
        subtlety=subtlety,
        pain=rng.integers(11, size=rows),
        base_excess=rng.normal(size=rows).round(3),
        streaks=rng.integers(2, size=rows),
        round=rng.choice(["no", "yes"], size=rows),
        **{f"marks::{mark}": rng.integers(2, size=rows) for mark in ("dots", "rings", "stripes")},
        malignancy=(subtlety + rng.normal(0, 0.3, size=rows)).clip(1, 5).round(3),
    )


@cache
def _trained():
    data = coachable.read_table(rating_frame(300, 0), input=MEASURED, target="malignancy")
    return coachable.train(data, coachable.Settings(**QUICK))


def rating_folder(home, rows=4):
    """Saves the model as `model`, beside a table of new cases."""
    _trained().save(home / "model")
    rating_frame(rows, 1)[MEASURED].to_csv(home / "table.csv", index=False)
    return home / "model"
