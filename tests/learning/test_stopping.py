import numpy as np
import pytest
from scipy.stats import binomtest

import coachable
from coachable import Guarantee, InputError, Settings
from coachable.scoring.guarantee import certified_threshold
from coachable.scoring.stopping import stopping_outcome
from coachable.scoring.trace import Trace
from tests.builders import QUICK, toy_data, toy_frame


def trace_of(labels, confidence):
    """Of familiar cases whose true label is 1."""
    ones = np.ones(len(labels))
    return Trace(np.zeros_like(labels[:, 1:]), labels, labels, confidence, ones, confidence, ones == 0, 0 * confidence)


def overconfident(cases, rng, questions=3):
    """A model that hears one noisy clue a step, and takes each for twice what it is worth."""
    log_odds = 2 * rng.normal(1, 2**0.5, (cases, questions + 1)).cumsum(1)
    labels, confidence = (log_odds > 0).astype(int), 1 / (1 + np.exp(-np.abs(log_odds)))
    return trace_of(labels, confidence)


def test_an_outcome_by_hand():
    confidence = np.array([[0.9, 0.5, 0.5], [0.5, 0.8, 0.9], [0.5, 0.5, 0.9]])
    traced = trace_of(np.array([[1, 0, 0], [1, 0, 1], [1, 1, 1]]), confidence)
    outcome = stopping_outcome(traced, threshold=0.8, budget=1)
    assert (outcome.decided, outcome.error, outcome.mean_questions) == (2, 0.5, pytest.approx(2 / 3))


def test_the_guarantee_holds_as_often_as_promised_and_is_not_empty():
    rng, guarantee = np.random.default_rng(0), Guarantee(max_error=0.1)
    population = overconfident(100_000, rng)
    found = [certified_threshold(overconfident(300, rng), overconfident(400, rng), guarantee, 3) for _ in range(200)]
    outcomes = {threshold: stopping_outcome(population, threshold, 3) for threshold in set(found) - {None}}
    broken = sum(t is not None and outcomes[t].error > 0.1 for t in found)
    assert binomtest(broken, len(found), 0.1, alternative="greater").pvalue > 0.05  # The bound is nearly tight.
    assert np.mean([0 if t is None else outcomes[t].share_decided for t in found]) > 0.8
    assert np.median([outcomes[t].error for t in found if t]) > 0.07
    assert stopping_outcome(population, 0.9, 3).error > 0.1  # Trusting the model's own probability would fail.


def test_a_rule_is_set_saved_and_followed(tmp_path):
    data = toy_data(frame=toy_frame(3000))
    settings = Settings(**QUICK | {"epochs": 12})
    model = coachable.train(data, settings, guarantee=Guarantee(max_error=0.15, budget=3))
    assert not set(model.split("calibration").ids) & {
        *model.split("train").ids,
        *data.val.ids,
        *data.test.ids,
    }
    model.save(tmp_path / "model")
    model, frame = coachable.load(tmp_path / "model"), toy_frame(3000, seed=3)
    outcome = coachable.evaluate(model, frame, policies=["cvi"]).stopping
    assert outcome.error < 0.15 and 0.3 < outcome.share_decided < 1

    ends = []
    for _, row in frame.head(40).iterrows():
        case, truth = model.open(row), {**row, "marks": [m for m in ("dots", "stripes") if row[f"marks::{m}"]]}
        while case.status == "open":
            case.answer(name := case.next_question().concept, truth[name])
        ends.append((case.status == "decided", len(case.steps)))
    outcome = coachable.evaluate(model, frame.head(40), policies=["cvi"]).stopping
    assert np.mean(ends, 0).tolist() == pytest.approx([outcome.share_decided, outcome.mean_questions])


def test_calibration_takes_whole_groups_and_counts_each_once():
    data = toy_data(frame=toy_frame(900).assign(patient=lambda f: f.index // 3), group="patient").with_calibration()
    patients = [set(cases.table.text("patient").texts) for cases in (data.train, data.calibration)]
    assert not patients[0] & patients[1]
    rule = coachable.train(data, Settings(**QUICK), guarantee=Guarantee(max_error=0.2)).fitted.choices.stopping
    assert rule.calibration_cases == len(patients[1]) and rule.reliabilities == pytest.approx([0.9] * 5)


@pytest.mark.parametrize(("target", "message"), [("label", "takes at least 230"), ("amount", "needs a class target")])
def test_an_impossible_guarantee_is_refused_before_training(target, message):
    with pytest.raises(InputError, match=message):
        coachable.train(toy_data(target), guarantee=Guarantee(max_error=0.01))


def test_classes_that_training_lacks_count_against_the_guarantee(caplog):
    frame = toy_frame(2000, noise=0.1)
    frame.loc[::20, "sick"] = [f"rare {row}" for row in range(100)]
    data = toy_data("sick", frame).with_calibration()
    for cases in (data.calibration, data.test):
        assert 0.025 < np.mean([cell.startswith("rare") for cell in cases.table.text("sick").cells()]) < 0.085
    assert "drew every training row of 'rare" in caplog.text
    settings = Settings(**QUICK | {"model": "cbm", "epochs": 10, "cloning_epochs": 0, "evidence": False})
    model = coachable.train(data, settings, guarantee=Guarantee(max_error=0.03, budget=1))
    assert coachable.evaluate(model, policies=["cvi"]).stopping.decided == 0  # No input tells the 5% apart.


@pytest.mark.parametrize(("shared", "split"), [("inputs", "train"), ("patients", "train"), ("test inputs", "test")])
def test_a_calibration_table_that_overlaps_another_split_is_refused(shared, split):
    train, test, calibration = (
        toy_frame(100, seed).assign(patient=lambda f, s=seed: f.index + 100 * s) for seed in range(3)
    )
    copied = {"inputs": (train, "x"), "patients": (train, "patient"), "test inputs": (test, "x")}[shared]
    calibration.update(copied[0].filter(like=copied[1]).head(9))
    data = toy_data(frame=train, test=test, calibration=calibration, group="patient")
    with pytest.raises(InputError, match=f"calibration cases share an input or a group with the {split} split"):
        coachable.train(data, guarantee=Guarantee(max_error=0.2))


def test_a_drawn_calibration_split_avoids_the_cases_of_a_given_test_split():
    data = toy_data(frame=toy_frame(600), test=toy_frame(600).head(100)).with_calibration()
    assert min(map(int, data.calibration.ids)) > 100


def test_thresholds_after_the_first_failure_are_not_tried():
    """The laxest threshold would pass. But trying it after a failure would be a second chance."""

    def cases(*kinds):
        confidence, labels = np.repeat([kind[1:] for kind in kinds], [kind[0] for kind in kinds], 0).T
        return trace_of(labels[:, None], confidence[:, None])

    val, guarantee = cases((100, 0.99, 1), (100, 0.9, 0)), Guarantee(max_error=0.1)
    calibration = cases((100, 0.99, 1), (20, 0.9, 0), (1000, 0.7, 1))
    assert stopping_outcome(calibration, 0.6, 0).error < 0.02
    assert 0.9 < certified_threshold(val, calibration, guarantee, 0) < 0.91
