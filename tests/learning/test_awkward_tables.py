"""What must hold under default settings, however the table came about."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import coachable
from benchmarks import generated
from coachable.asking.stopping import StoppingRule
from coachable.scoring.trace import trace
from tests.builders import QUICK, fitting

SETTINGS = coachable.Settings(**QUICK)


@pytest.fixture(autouse=True, scope="module")
def _heads_that_could_go_wrong():
    with fitting([75, 24, 200]):
        yield


def trained(frame, settings=SETTINGS, **options):
    return coachable.train(coachable.read_table(frame, input="x*", target="y", split="split", **options), settings)


def traced(model, reliability=None, policy="random", cases=None):
    cases = model.encode(model.split("test")) if cases is None else cases
    return trace(model.network, model.belief(reliability), model.policy(policy), cases)


def losses(found):
    """After 0, 1, … answers."""
    is_number = found.truth.dtype.kind == "f"
    return (
        (found.decision_values - found.truth[:, None]) ** 2 if is_number else found.labels != found.truth[:, None]
    ).mean(0)


TASKS = {
    "signs": lambda: generated.signs(0, (280, 60, 1500)),
    "species": lambda: generated.species(1, (300, 60, 1000), classes=4),
    "mean": lambda: generated.mean_of_ratings(2, (300, 60, 600), features=12),
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("rated", ["one class", "hard cases", "25 cases"])
def test_true_answers_never_do_harm_whichever_cases_were_rated(task, rated):
    frame = TASKS[task]()
    inputs, is_number = frame.filter(like="x"), task == "mean"
    errors = (LinearRegression() if is_number else LogisticRegression()).fit(inputs, frame.y).predict(inputs) - frame.y
    chosen = {
        "one class": frame.y > 3.3 if is_number else frame.y == 1,
        "hard cases": errors.abs() > 0.5,
        "25 cases": frame.index < 25,
    }
    model = trained(generated.rated_only(frame, chosen[rated]))
    for reliability in (None, 1.0):
        start, *later = losses(traced(model, reliability))
        assert max(later) < start + 0.005
        assert later[-1] < 0.6 * start or rated == "one class"


@pytest.mark.parametrize(("classes", "each", "seed"), [(5, 12, 0), (5, 12, 1), (2, 30, 2), (20, 4, 3)])
def test_unrelated_answers_leave_the_labels_nearly_alone(classes, each, seed):
    frame = generated.unrelated_concepts(seed, classes, each, 500)
    labels = traced(trained(frame.assign(y="class " + frame.y.astype(str))), 1.0).labels
    assert (labels[:, -1] != labels[:, 0]).mean() < 0.07


@pytest.mark.parametrize("skewed", [False, True])
def test_an_extreme_measurement_keeps_its_label_and_loses_certainty(skewed):
    model = trained(frame := generated.marker(0, (600, 130, 10), skewed))
    levels = np.array([5, 10, 12, 14, 40, -20])
    cases = frame.head(6).assign(x0=np.exp(levels / 2) if skewed else levels, x1=0, x2=0, x3=0)
    found = model.predict(cases)
    assert [own.label for own in found] == [*"011110"]
    assert found[4].unfamiliar and found[4].probability < 0.8 < found[1].probability
    assert [own.label for own in model.predict(cases.head(2).assign(x2=[1e4, -1e4]))] == [*"01"]


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_keeps_its_probability_when_validation_lacks_it(seed):
    frame = generated.signs(seed, (128, 22, 1000), shares=[0.93, 0.07])
    frame.loc[(frame.split == "val") & (frame.y == 1), "split"] = "train"
    found = trained(frame).predict(frame[frame.split == "test"])
    assert 0.03 < np.mean([own.probabilities["1"] for own in found]) < 0.16


@pytest.mark.parametrize("seed", range(2))
def test_one_mistyped_number_leaves_the_answer_its_worth(seed):
    rng = np.random.default_rng(seed)
    label = rng.integers(2, size=1100)
    sizes = (20 + 8 * label + 2 * rng.normal(size=1100)).round(1)
    sizes[3] *= 10
    frame = generated.table(label[:, None] + rng.normal(size=(1100, 1)), sizes, label, (500, 100, 500))
    start, end = losses(traced(trained(generated.rated_only(frame, frame.index < 60)), 1.0))
    assert start > 0.25 and end < 0.07


@pytest.mark.parametrize("seed", range(2))
def test_rows_of_one_patient_do_not_pass_for_a_pattern(seed):
    frame = generated.patients(seed)
    model, inputs, is_test = trained(frame, group="patient"), frame.filter(like="x"), frame.split == "test"
    linear = LinearRegression().fit(inputs[~is_test], frame.y[~is_test]).predict(inputs[is_test])
    found, truth = model.predict(frame[is_test]), frame.y[is_test]
    assert np.std([own.label for own in found] - truth) < 1.025 * np.std(linear - truth)
    low, high = np.array([own.interval for own in found]).T
    assert ((low <= truth) & (truth <= high)).mean() > 0.85


def test_guesses_and_intervals_stay_within_the_scale():
    frame = generated.mean_of_ratings(0, (300, 60, 200), features=12)
    frame = frame.assign(y=(3 * frame.y - 6).clip(1, 5))
    model, test = trained(frame), frame[frame.split == "test"]
    found = [*model.predict(test), *model.predict(test, answers=test.assign(id=range(1, 201), c0=50), reliability=1)]
    assert (min(own.interval[0] for own in found), max(own.interval[1] for own in found)) == (1, 5)
    assert all(1 <= own.label <= 5 and 1 <= own.concepts["c1"].value <= 5 for own in found)


@pytest.fixture(scope="module")
def birds():
    """Twelve species are known, and four are not."""
    frame = generated.species(0, (900, 200, 1600), classes=16, concepts=14, noise=0.8)
    frame = frame.assign(y=(frame.y + 100).map("species {}".format))
    is_known = frame.y < "species 112"
    return trained(frame[is_known]), frame[is_known & (frame.split == "test")], frame[~is_known].head(200)


def with_all_answers(model, cases, **options):
    return model.predict(cases, answers=cases.drop(columns="y").assign(id=range(1, len(cases) + 1)), **options)


def test_truthful_answers_about_an_unknown_class_end_in_none_of_these(birds):
    model, known, unknown = birds
    found = with_all_answers(model, unknown, reliability=1)
    assert np.mean([own.none_of_these > 0.5 for own in found]) > 0.7
    assert np.mean([own.probability >= 0.95 for own in found]) < 0.1
    assert np.mean([own.none_of_these > 0.5 for own in with_all_answers(model, known, reliability=1)]) < 0.01
    for own in found[:5]:
        assert sum(own.probabilities.values()) == pytest.approx(1)
        assert own.probability == pytest.approx(own.probabilities[own.label] * (1 - own.none_of_these), abs=1e-6)


def test_such_a_case_is_never_decided_and_says_so(birds):
    model, _, unknown = birds
    rule = {"guarantee": {"max_error": 0.1}, "threshold": 0, "budget": 14, "policy": "random", "calibration_cases": 99}
    rule = StoppingRule(**rule, reliabilities=[1] * 14)
    lax = replace(model, fitted=model.fitted.with_choices(stopping=rule))
    found = with_all_answers(model, unknown, reliability=1)
    case = lax.open(row := unknown.iloc[np.argmax([own.none_of_these for own in found])], reliability=1)
    assert case.status == "decided"
    for name in model.schema.names:
        case.answer(name, row[name])
    assert case.status == "referred" and str(case.prediction).startswith("None of these")
    assert found.to_frame()["none of these"].tolist() == [own.none_of_these for own in found]


def test_by_default_one_answer_in_ten_may_be_wrong_and_a_certain_one_is_believed_at_once():
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=1500)
    frame = generated.table(5 * label[:, None] + rng.normal(size=(1500, 2)), label, label, (900, 200, 400))
    model, plain = trained(frame), pd.Series({"x0": 5, "x1": 5})
    assert model.open(plain).answer("c0", 0) == model.open(plain, reliability=0.9).answer("c0", 0)
    assert model.open(plain).answer("c0", 0).label == "1"
    assert model.open(plain, reliability=1).answer("c0", 0).label == "0"
    assert model.open(plain).answer("c0", 0, override=True).label == "0"
    assert coachable.evaluate(model, questions=0).reliability == {"c0": pytest.approx(0.9)}
    instrument = trained(frame, describe={"c0": {"reliability": 1}})
    assert instrument.open(plain).answer("c0", 0).label == "0"
