"""Tables whose right answer is known, for the kinds of data that real collections here lack."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

RULES = {
    "parity": (2, lambda c: c.sum(1) % 2),
    "either-or": (2, lambda c: (c[:, 0] & c[:, 1] & ~c[:, 2] | (c[:, 3] ^ c[:, 4]) & c[:, 5]) % 2),
    "first half larger": (3, lambda c: (c[:, :3].sum(1) > c[:, 3:].sum(1)).astype(int)),
    "equal pairs": (3, lambda c: (c[:, :3] == c[:, 3:]).sum(1).clip(max=2)),
}
"""Each with the number of values that its six concepts take."""


def table(inputs, concepts, target, sizes):
    columns = [pd.DataFrame(inputs).add_prefix("x"), pd.DataFrame(concepts).add_prefix("c")]
    return pd.concat(columns, axis=1).assign(y=target, split=np.repeat(["train", "val", "test"], sizes))


def joint_rule(name, seed, sizes=(1400, 300, 2000)):
    """A class that six noisily measured concepts decide together."""
    rng, (values, rule) = np.random.default_rng(seed), RULES[name]
    concepts = rng.integers(values, size=(sum(sizes), 6))
    return table(concepts + 0.6 * rng.normal(size=concepts.shape), concepts, rule(concepts), sizes)


def mean_of_ratings(seed, sizes=(900, 190, 2000), features=100):
    """A number that is nearly the mean of six correlated ratings in half points, which the inputs hint at."""
    rng, rows = np.random.default_rng(seed), sum(sizes)
    ratings = (2 * (3 + 0.55 * rng.normal(size=(rows, 1)) + 0.35 * rng.normal(size=(rows, 6)))).round().clip(2, 10) / 2
    hints = ratings + 0.5 * rng.normal(size=(rows, 1)) + 0.5 * rng.normal(size=ratings.shape)
    inputs = hints @ rng.normal(size=(6, features)) + 3 * rng.normal(size=(rows, features))
    return table(inputs, ratings, ratings.mean(1) + 0.2 * rng.normal(size=rows), sizes)


def rare_class(seed, sizes=(510, 90, 20_000)):
    """One case in a hundred lies beyond a linear boundary, in each split."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(sum(sizes), 8))
    score = inputs @ rng.normal(size=8)
    parts = np.split(score, np.cumsum(sizes)[:2])
    positive = np.concatenate([part > np.quantile(part, 0.99) for part in parts])
    return table(inputs, (inputs[:, :3] > 0).astype(int), positive.astype(int), sizes)


def non_linear(name, seed, sizes=(1250, 250, 2000)):
    """Ten measurements, of which five or fewer decide the target. Two concepts hint at it."""
    rng = np.random.default_rng(seed)
    inputs = x = rng.normal(size=(sum(sizes), 10))
    if name == "curved":
        inputs, target = make_friedman1(sum(sizes), noise=1, random_state=seed)
    elif name == "skewed":
        inputs, target = np.exp(1.5 * x), (x[:, :4].sum(1) + rng.normal(size=len(x)) > 0).astype(int)
    else:
        target = np.where(x[:, 0] > 0, x[:, 1] > 0.5, np.where(x[:, 2] * x[:, 3] > 0, 2, x[:, 4] > 0))
    hints = target[:, None] + 1.5 * target.std() * rng.normal(size=(len(x), 2)) > target.mean()
    return table(inputs, hints.astype(int), target, sizes)
