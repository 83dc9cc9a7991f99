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


def signs(seed, sizes=(280, 60, 3000), classes=2, follows=0.85, noise=1.0, shares=None):
    """Four yes/no concepts mostly follow the class, and two are coin flips. The inputs are the concepts plus noise."""
    rng, rows = np.random.default_rng(seed), sum(sizes)
    label = rng.choice(classes, size=rows, p=shares)
    typical = np.array([[0, 0, 0, 0], [1, 1, 1, 1], [1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 1, 0]])[label]
    concepts = np.hstack([typical ^ (rng.random((rows, 4)) > follows), rng.integers(2, size=(rows, 2))])
    return table(concepts + noise * rng.normal(size=concepts.shape), concepts, label, sizes)


def unrelated_concepts(seed, classes, per_class, test=1000):
    """The inputs show the class, and the concepts are coin flips."""
    rng, rows = np.random.default_rng(seed), classes * per_class
    label = np.r_[np.arange(rows), rng.integers(classes, size=test)] % classes
    inputs = 1.2 * rng.normal(size=(classes, 8))[label] + rng.normal(size=(len(label), 8))
    val = max(rows // 6, classes)
    return table(inputs, rng.integers(2, size=(len(label), 3)), label, (rows - val, val, test))


def marker(seed, sizes=(600, 130, 2000), skewed=False):
    """x0 is 5 ± 1 when well and 9 ± 1.5 when ill, or the exponential of half that. 15% are ill."""
    rng, rows = np.random.default_rng(seed), sum(sizes)
    is_ill = rng.random(rows) < 0.15
    level = np.where(is_ill, rng.normal(9, 1.5, rows), rng.normal(5, 1, rows))
    inputs = np.c_[np.exp(level / 2) if skewed else level, rng.normal(size=(rows, 3))]
    return table(inputs, (is_ill[:, None] ^ (rng.random((rows, 2)) < 0.2)).astype(int), is_ill.astype(int), sizes)


def patients(seed, count=150, rows_each=6):
    """A linear truth. A patient's rows have nearly the same inputs, and share most of their noise."""
    rng, own = np.random.default_rng(seed), np.repeat(np.arange(count + 500), rows_each)
    inputs = rng.normal(size=(count + 500, 6))[own] + 0.1 * rng.normal(size=(len(own), 6))
    target = inputs[:, :3].sum(1) + rng.normal(size=count + 500)[own] + 0.4 * rng.normal(size=len(own))
    sizes = np.array([count - count // 6, count // 6, 500]) * rows_each
    return table(inputs, (inputs[:, :2] > 0).astype(int), target, sizes).assign(patient=own)


def species(seed, sizes=(600, 200, 1500), classes=6, concepts=6, noise=1.0):
    """Each class has its own concepts, as birds do."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(2**concepts, classes, replace=False)[:, None] >> np.arange(concepts) & 1
    label = rng.integers(classes, size=sum(sizes))
    return table(1.5 * codes[label] + noise * rng.normal(size=(len(label), concepts)), codes[label], label, sizes)


def rated_only(frame, is_rated):
    """The same table with the other training and validation rows' concepts blank."""
    return frame.assign(
        **{name: frame[name].where(is_rated | (frame.split == "test")) for name in frame.filter(regex="^c")}
    )
