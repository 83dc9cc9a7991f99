"""Intervals against exact results, and against the truth of simulations."""

import numpy as np
import pytest
from scipy import stats

from coachable.schema import Concept
from coachable.scoring.intervals import Estimate

TARGETS = {
    "accuracy": Concept(name="y", kind="categorical", values=("a", "b", "c")),
    "auc": Concept(name="y", kind="binary", values=("no", "yes")),
    "rmse": Concept(name="y", kind="continuous", mean=0.0, std=1.0),
}


def estimate(metric, values, truth, groups=None):
    groups = np.arange(len(truth)) if groups is None else groups
    return Estimate.of(TARGETS[metric], np.reshape(values, (len(truth), -1)), np.asarray(truth), groups)


def simulated(metric, rng, groups, size):
    """Two correlated models on cases that are alike within a group, and their true metrics."""
    group = np.repeat(np.arange(groups), size)
    noise = 0.8 * rng.normal(size=(groups, 2))[group] + 0.6 * rng.normal(size=(len(group), 2))
    noise[:, 1] = 0.8 * noise[:, 0] + 0.6 * noise[:, 1]
    true, truth = np.array([0.75, 0.9]), (group % 3 == 0) * (metric == "auc") * 1
    values = {
        "accuracy": 1.0 * (noise > stats.norm.ppf(true)),
        "auc": noise + truth[:, None] * stats.norm.ppf(true) * 2**0.5,
        "rmse": noise * true,
    }[metric]
    return estimate(metric, values, truth, group), true


@pytest.mark.parametrize(("right", "cases"), [(9, 9), (0, 9), (1, 1), (37, 50)])
def test_the_accuracy_of_independent_cases_has_the_exact_binomial_interval(right, cases):
    found = estimate("accuracy", np.arange(cases) >= right, np.zeros(cases)).intervals()[0]
    assert found == pytest.approx(tuple(stats.binomtest(right, cases).proportion_ci()))


def test_a_perfect_score_is_as_sure_as_its_groups_and_no_surer():
    found = estimate("accuracy", np.zeros(900), np.zeros(900), np.arange(900) // 100)
    assert found.intervals()[0] == pytest.approx([0.025 ** (1 / 9), 1])
    low, high = found.change_from(found)
    assert low < -0.2 and high > 0.2


@pytest.mark.parametrize("rank", [89, 80, 45])
def test_an_auc_from_one_positive_says_next_to_nothing(rank):
    low, high = estimate("auc", np.arange(90.0), np.arange(90) == rank).intervals()[0]
    assert low < 0.1 and high > 0.9


def test_an_auc_of_one_class_has_no_interval_and_beats_nothing():
    found = estimate("auc", np.arange(9.0), np.ones(9))
    assert np.isnan(found.intervals()).all() and not found.clearly_beats(found)


@pytest.mark.parametrize("metric", TARGETS)
@pytest.mark.parametrize(("groups", "size"), [(200, 1), (60, 8)])
def test_intervals_cover_the_truth_and_are_not_needlessly_wide(metric, groups, size):
    rng = np.random.default_rng(0)
    runs, (true, *_) = zip(*(simulated(metric, rng, groups, size) for _ in range(200)), strict=True)
    values = np.array([run.values for run in runs])
    own = [run.intervals()[0] for run in runs], values[:, 0], true[0]
    paired = [run.at(1).change_from(run.at(0)) for run in runs], np.diff(values), np.diff(true)
    for intervals, found, expected in (own, paired):
        low, high = np.transpose(intervals)
        assert ((low <= expected) & (expected <= high)).mean() > 0.91
        assert (high - low).mean() < 1.7 * 2 * 1.96 * found.std()


def test_a_group_that_holds_most_rows_leaves_few_effective_groups():
    groups = np.concatenate([np.zeros(90, dtype=int), np.arange(1, 11)])
    assert estimate("accuracy", np.zeros(100), np.zeros(100), groups).units == pytest.approx(100**2 / (90**2 + 10))


@pytest.mark.parametrize("metric", TARGETS)
def test_only_a_gain_beyond_doubt_clearly_beats(metric):
    found, _ = simulated(metric, np.random.default_rng(0), 1000, 1)
    better, worse = (found.at(0), found.at(1)) if metric == "rmse" else (found.at(1), found.at(0))
    assert better.clearly_beats(worse)
    assert not worse.clearly_beats(better) and not better.clearly_beats(better)
