"""Generated tasks whose hidden concept is known, for the tests and the benchmark."""

import numpy as np
import pandas as pd

import coachable
from tests.builders import QUICK

KNOWN = ["a", "b", "c", "d"]
HIDDEN = {
    "and": lambda c, h, rng: c[:, 0] & h,
    "xor": lambda c, h, rng: c[:, 0] ^ h,
    "classes": lambda c, h, rng: np.where(c[:, 1], 2 * c[:, 2] + h, 4),
    "sum": lambda c, h, rng: c[:, 0] + c[:, 1] + h + rng.normal(0, 0.3, len(h)),
    "product": lambda c, h, rng: (2 * c[:, 0] - 1) * h + c[:, 1] + rng.normal(0, 0.3, len(h)),
}
COMPLETE = {
    "and": lambda c, h, rng: c[:, 0] & c[:, 1],
    "parity": lambda c, h, rng: c.sum(1) % 2,
    "noisy": lambda c, h, rng: (c[:, :3].sum(1) > 1) ^ (rng.random(len(h)) < 0.2),
    "classes": lambda c, h, rng: np.where(rng.random(len(h)) < 0.3, rng.integers(5, size=len(h)), c.sum(1)),
    "number": lambda c, h, rng: 2 * c[:, 0] * c[:, 1] - c[:, 2] + rng.normal(0, 0.5, len(h)),
}


def task(rule, rows=600, seed=0, columns=16):
    """A table whose inputs mix five yes/no concepts with noise, and the fifth, which the table lacks."""
    rng = np.random.default_rng(seed)
    bits, mixing = rng.integers(2, size=(rows, 5)), rng.normal(size=(5, columns))
    frame = pd.DataFrame(bits @ mixing + rng.normal(0, 0.7, (rows, columns))).add_prefix("x").round(3)
    frame[KNOWN] = np.array(["no", "yes"])[bits[:, :4]]
    target = rule(bits[:, :4], bits[:, 4], rng)
    return frame.assign(y=target if target.dtype == float else [f"class {int(y)}" for y in target]), bits[:, 4]


def trained(frame, settings=None, **options):
    """The search reads features and ratings, so no belief is fitted."""
    data = coachable.read_table(frame, input="x*", target="y", concepts=KNOWN, **options)
    return coachable.train(data, coachable.Settings(**QUICK | (settings or {}), evidence=False))
