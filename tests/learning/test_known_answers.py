"""Answers pay on tasks whose answer is known: with few ratings, joint rules, numbers and fallible experts."""

from functools import cache, reduce

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import coachable
from benchmarks import generated
from coachable.scoring.trace import trace
from tests.builders import QUICK, brief_fitting

pytestmark = pytest.mark.full_fitting


def species(sizes=(600, 200, 1500)):
    """Each of six classes has its own concepts, as birds do. The last follows the first, whatever the class."""
    rng = np.random.default_rng(0)
    label = rng.integers(6, size=sum(sizes))
    bits = (label[:, None] * 5 + 3) >> np.arange(4) & 1
    inputs, hidden = 1.2 * bits + rng.normal(size=bits.shape), rng.integers(2, size=(len(label), 1))
    return generated.table(inputs, np.hstack([bits, hidden, hidden]), label, sizes)


def with_few_ratings(frame, count=40):
    return frame.assign(**{name: frame[name].where(frame.index < count) for name in frame.filter(like="c")})


TASKS = {
    "species": species,
    "few ratings": lambda: with_few_ratings(species()),
    "mean": lambda: generated.mean_of_ratings(0, features=20),
    "mean of few ratings": lambda: with_few_ratings(generated.mean_of_ratings(1, features=20), 60),
    "rare class": lambda: generated.rare_class(0, (510, 90, 5000)),
} | {rule: lambda rule=rule: generated.joint_rule(rule, 0) for rule in ("parity", "first half larger")}


@cache
def trained(task, **settings):
    data = coachable.read_table(TASKS[task](), input="x*", target="y", split="split")
    return coachable.train(data, coachable.Settings(**QUICK | {"epochs": 10} | settings))


def rated_test_rows(task):
    frame = {"few ratings": species, "mean of few ratings": lambda: generated.mean_of_ratings(1, features=20)}.get(
        task, TASKS[task]
    )()
    return frame[frame.split == "test"]


def curve(task, **options):
    model, options = trained(task), ({} if options.get("wrong") else {"reliability": 1.0}) | options
    policy = model.default_policy(options.get("evidence", True))
    with brief_fitting():  # Of the baselines, which no test here reads.
        evaluation = coachable.evaluate(model, rated_test_rows(task), policies=[policy], draws=1, **options)
    return np.array(evaluation.curves[policy])


def test_a_few_dozen_ratings_and_none_in_validation_are_enough():
    few, everything, papers = curve("few ratings"), curve("species"), curve("few ratings", evidence=False)
    assert few[0] < 0.65 and few[4] > 0.99 and few[2] > everything[2] - 0.03 and papers[4] < 0.9
    scores = coachable.evaluate(trained("few ratings"), rated_test_rows("few ratings"), questions=0).concepts
    assert min(score.accuracy for score in scores[:4]) > 0.72


@pytest.mark.parametrize("rule", ["parity", "first half larger"])
def test_a_joint_rule_is_learnt(rule):
    model = trained(rule)
    traced = trace(model.network, model.belief(), model.policy("random"), model.encode(model.split("test")))
    start, *_, end = (traced.truth == traced.labels.T).mean(1)
    assert start < 0.85 and end >= 0.99


@pytest.mark.parametrize("task", ["species", "first half larger", "mean"])
def test_a_told_error_rate_never_ends_below_the_start_and_a_better_expert_never_ends_lower(task):
    curves = [curve(task, wrong=wrong) * (-1 if task == "mean" else 1) for wrong in (0, 0.05, 0.1, 0.3, 0.45)]
    ends = [values[-1] for values in curves]
    assert ends == sorted(ends, reverse=True) and ends[-1] >= curves[0][0] - 0.002


def test_the_papers_rule_breaks_both_so_the_check_can_fail():
    values = curve("first half larger", wrong=0.45, evidence=False)
    assert values[-1] < values[0] - 0.02


def test_knowing_the_error_rate_pays_and_keeps_probabilities_calibrated():
    assert curve("species", wrong=0.3)[-1] > curve("species", wrong=0.3, reliability=1.0)[-1] + 0.03
    model = trained("species")
    cases, gaps = model.encode(model.split("test")), []
    for draw in ("test", "a", "b", "c", "d"):
        erring = cases.drawn(draw, 0.2, model.schema)
        traced = trace(model.network, model.belief(0.8), model.policy("information"), erring)
        among_known = traced.confidence / (1 - traced.none_of_these)  # No test case is of an unknown class.
        gaps.append((among_known - (traced.labels == traced.truth[:, None])).mean(0))
    assert np.abs(np.mean(gaps, 0)).max() < 0.05


def test_an_answer_settles_a_related_concept_and_it_is_not_asked_next():
    case, seen = trained("species").open(species().iloc[-1], reliability=1), []
    assert case.prediction.concepts["c5"].probability < 0.7
    for value in ("0", "1"):
        guess = case.answer("c4", value).concepts["c5"]
        assert (guess.value, guess.answered) == (value, False) and guess.probability > 0.97
    case.next_question(lambda state: seen.append(float(state.predicted[0, 5])) or state.predicted)
    assert seen[0] > 0.97


def test_a_mean_of_ratings_ends_near_a_regression_on_them():
    frame = TASKS["mean"]()
    train, test = frame[frame.split == "train"], frame[frame.split == "test"]
    errors = LinearRegression().fit(train.filter(like="c"), train.y).predict(test.filter(like="c")) - test.y
    assert curve("mean")[-1] < 1.05 * np.sqrt((errors**2).mean()) < 0.6 * curve("mean")[0]


@pytest.mark.parametrize(("task", "within"), [("mean", 0.045), ("mean of few ratings", 0.085)])
def test_an_interval_narrows_with_answers_and_keeps_its_coverage(task, within):
    test, widths = rated_test_rows(task).reset_index(drop=True), []
    for count in (0, 1, 3, 6):
        answers = test.filter(like="c").astype(float).assign(id=test.index + 1)
        answers.iloc[:, count:6] = np.nan
        low, high = np.array(
            [found.interval for found in trained(task).predict(test, answers=answers, reliability=1)]
        ).T
        assert ((low <= test.y) & (test.y <= high)).mean() == pytest.approx(0.9, abs=within)
        widths.append((high - low).mean())
    assert widths == sorted(widths, reverse=True) and widths[-1] < 0.65 * widths[0]


def test_wrong_answers_about_the_terms_of_a_sum_cost_little_more_than_they_must():
    rng, noise, wrong, sizes = np.random.default_rng(1), 0.28, 0.1, (1500, 400, 1500)
    terms, names, edges = rng.integers(4, size=(sum(sizes), 5)), np.array(list("abcd")), [6.5, 8.5]
    inputs = np.eye(4)[terms] + noise * rng.normal(size=(*terms.shape, 4))
    frame = generated.table(inputs.reshape(len(terms), -1), names[terms], np.digitize(terms.sum(1), edges), sizes)
    data = coachable.read_table(frame, input="x*", target="y", split="split")
    model, test = coachable.train(data, coachable.Settings(**QUICK | {"epochs": 20})), frame[-sizes[2] :]

    said = (terms + (rng.random(terms.shape) < wrong) * rng.integers(1, 4, terms.shape))[-len(test) :] % 4
    answers = pd.DataFrame(names[said], columns=model.schema.names).assign(id=np.arange(len(test)) + 1)
    ours = np.array([int(found.label) for found in model.predict(test, answers=answers)])
    each = np.exp(inputs[-len(test) :] / noise**2) * np.where(np.eye(4)[said], 1 - wrong, wrong / 3)
    by_sum = [reduce(np.convolve, case) for case in each]
    best = np.argmax(by_sum @ np.eye(3)[np.digitize(np.arange(16), edges)], 1)
    assert np.mean(ours == test.y.astype(int)) > np.mean(best == test.y.astype(int)) - 0.02


def test_a_rare_class_is_found_as_well_as_by_logistic_regression():
    frame = TASKS["rare class"]()
    train, test = frame[frame.split == "train"], frame[frame.split == "test"]
    scores = LogisticRegression().fit(train.filter(like="x"), train.y).decision_function(test.filter(like="x"))
    assert curve("rare class")[0] > roc_auc_score(test.y, scores) - 0.01 > curve("rare class", evidence=False)[0]


def test_a_plain_bottleneck_gets_no_way_around_its_concepts():
    assert trained("species").fitted.bypasses_concepts
    assert trained("species", model="cbm").fitted.joint and not trained("species", model="cbm").fitted.bypasses_concepts


@pytest.mark.parametrize("name", ["curved", "skewed", "thresholds"])
def test_a_table_is_predicted_within_a_standard_error_of_the_best_of_scikit_learn(name):
    frame = generated.non_linear(name, 0, (800, 160, 2000))
    model = coachable.train(
        coachable.read_table(frame.drop(columns="c1"), input="x*", target="y", split="split"),
        coachable.Settings(**QUICK),
    )
    inputs, is_test = frame.filter(like="x"), frame.split == "test"
    peers = [HistGradientBoostingClassifier(), RandomForestClassifier(30, random_state=0), LogisticRegression()]
    if name == "curved":
        peers = [HistGradientBoostingRegressor(), RandomForestRegressor(30, random_state=0), LinearRegression()]

    def losses(predicted):
        errors = np.array(predicted, dtype=float) - frame.y[is_test]
        return errors**2 if name == "curved" else errors != 0

    best = min(
        (losses(peer.fit(inputs[~is_test], frame.y[~is_test]).predict(inputs[is_test])) for peer in peers), key=np.mean
    )
    assert losses([found.label for found in model.predict(inputs[is_test])]).mean() < best.mean() + best.sem()


def test_a_blank_uses_up_the_question_and_unrated_cases_are_left_out():
    frame = species().astype(object).tail(100).assign(id=lambda f: f.index + 1)
    said = pd.concat([frame, frame.head(10)]).filter(regex="^c|id")
    said.loc[:, said.columns != "id"] = None
    evaluation = coachable.evaluate(trained("species"), answers=said, policies=["information"])
    assert (evaluation.cases, evaluation.left_out) == (110, 1400)
    assert len(set(evaluation.curves["information"])) == 1
