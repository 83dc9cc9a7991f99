"""The intervals that judge the papers' claims in docs/reproduction.md."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.claims.runs import difference_cell, interval, verdict


def test_the_interval_over_seeds_is_that_of_the_paired_t_test():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 5))
    assert interval(ours - theirs) == pytest.approx(tuple(stats.ttest_rel(ours, theirs).confidence_interval()))


def test_five_folds_widen_the_interval_by_half():
    differences = np.array([0.1, 0.3, 0.2, 0.0, 0.4])
    assert np.ptp(interval(differences, folds=5)) == pytest.approx(1.5 * np.ptp(interval(differences)))


def test_a_shared_sign_is_no_verdict():
    assert verdict(np.array([0.3, 0.5, 4.2])) == "unclear"
    assert [verdict(np.array([1.0, 1.1, 1.2]), margin=margin) for margin in (0, 1, 2)] == ["yes", "unclear", "no"]
    assert difference_cell(-np.array([1.0, 1.1, 1.2])) == "−1.10 [−1.35, −0.85]"
