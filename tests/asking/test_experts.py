import numpy as np
import pytest
from scipy.stats import kstest

from coachable.asking.seeds import reseeded, uniform
from coachable.asking.simulated_experts import adversary, sometimes_wrong
from coachable.data.identity import hashes
from tests.builders import MIXED

SEEDS = hashes(map(str, range(40_000)))
SAID = ("yes", "green", ["dots"], "2", 10)


def answers(schema, rate):
    true = np.concatenate([c.encode(value) for c, value in zip(schema.concepts, SAID, strict=True)])
    labels = np.tile(true.astype("f4"), (len(SEEDS), 1))
    labels[::2, -1] = 2  # A wrong number is that of any case.
    return sometimes_wrong(schema, labels, rate, SEEDS)


def shares(slots):
    patterns, counts = np.unique(slots, axis=0, return_counts=True)
    return {tuple(pattern): count / len(slots) for pattern, count in zip(patterns.tolist(), counts, strict=True)}


def test_each_kind_goes_wrong_in_its_own_way():
    expected = [
        {(1,): 0.7, (0,): 0.3},
        {(0, 1, 0): 0.7, (1, 0, 0): 0.15, (0, 0, 1): 0.15},
        {(1, 0): 0.49, (0, 0): 0.21, (1, 1): 0.21, (0, 1): 0.09},
        {(1, 0, 0): 0.7, (0, 0, 0): 0.1, (1, 1, 0): 0.1, (1, 1, 1): 0.1},
        {(0,): 0.85, (2,): 0.15},
    ]
    said = answers(MIXED, 0.3)[1::2]
    assert [shares(said[:, span]) for span in MIXED.spans] == [pytest.approx(e, abs=0.012) for e in expected]


def test_an_ordinal_that_is_a_number_still_errs_by_levels():
    said = answers(MIXED.with_ordinals_as_numbers(), 0.6)[:, 6:7]
    assert shares(said) == pytest.approx({(-0.5,): 0.4, (-1.5,): 0.2, (0.5,): 0.2, (1.5,): 0.2}, abs=0.012)


def test_missing_labels_stay_missing():
    nothing = np.full((50, MIXED.slots), np.nan, dtype="f4")
    assert np.isnan(sometimes_wrong(MIXED, nothing, 1.0, SEEDS[:50])).all()


def test_the_adversary_flips_every_slot():
    flipped = adversary(MIXED, np.array([[1, 0, 1, 0, 1, 0, 1, 0, 0, 0.5]]))
    assert flipped.tolist() == [[0, 1, 0, 1, 0, 1, 0, 1, 1, -0.5]]


def test_a_cases_numbers_are_uniform_and_independent():
    numbers = np.hstack([uniform(SEEDS, 3), uniform(reseeded(SEEDS, "again"), 3)])
    assert kstest(numbers.ravel(), "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(numbers.T) - np.eye(6)).max() < 0.03
