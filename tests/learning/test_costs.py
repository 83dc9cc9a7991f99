"""Unequal mistakes steer the label, the questions, stopping and the queue."""

import json
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binomtest
from sklearn.metrics import precision_score, recall_score

import coachable
from benchmarks import generated
from coachable import Guarantee, InputError
from coachable.learning.costs import sensitive_threshold
from coachable.review.service import ReviewService
from coachable.scoring.guarantee import certified_threshold
from coachable.scoring.stopping import stopping_outcome
from coachable.scoring.trace import Trace
from tests.builders import QUICK

SETTINGS = QUICK


def lesions(sizes=(1500, 1200, 3000), seed=0):
    """c0 speaks of the rare class, and c1 tells the two common ones apart."""
    rng = np.random.default_rng(seed)
    label = rng.choice(["mole", "wart", "melanoma"], sum(sizes), p=[0.42, 0.42, 0.16])
    signs = np.stack([label == "melanoma", label == "wart", label == "melanoma"], 1)
    concepts = signs ^ (rng.random(signs.shape) < [0.1, 0.02, 0.2])
    return generated.table(
        signs[:, :2] * [1.5, 0.3] + rng.normal(size=(len(label), 2)), concepts.astype(int), label, sizes
    )


@cache
def trained(guarantee=None, **settings):
    data = coachable.read_table(lesions(), input="x*", target="y", split="split")
    return coachable.train(data, coachable.Settings(**SETTINGS | settings), guarantee=guarantee)


@cache
def careful():
    return coachable.update(trained(), positive="melanoma", min_sensitivity=0.95)


def held_out():
    return lesions().query("split == 'test'").reset_index(drop=True)


def test_the_sensitivity_is_kept_and_specificity_rises_with_answers():
    usual = coachable.evaluate(coachable.update(trained(), positive="melanoma"), draws=1).detection
    found = coachable.evaluate(careful(), draws=1).detection
    assert usual.sensitivity[0] < 0.65
    assert all(0.945 < share < 0.995 for share in found.sensitivity)
    fallible = coachable.evaluate(careful(), wrong=0.1, draws=1).detection
    assert min(fallible.sensitivity) > 0.94
    assert found.specificity[0] + 0.1 < found.specificity[1] <= found.specificity[-1]


def test_training_with_them_is_the_same_as_updating_and_they_are_saved(tmp_path):
    trained(positive="melanoma", min_sensitivity=0.95).save(tmp_path / "model")
    assert coachable.load(tmp_path / "model").predict(held_out().head(50)) == careful().predict(held_out().head(50))


def test_the_label_has_the_least_expected_cost():
    costs = {"melanoma": {"mole": 20, "wart": 5}, "mole": {"wart": 0.1}}
    found = coachable.update(trained(), error_costs=costs).predict(held_out().head(300))
    for prediction in found:
        chances = prediction.probabilities
        risks = {
            given: sum(p * costs.get(true, {}).get(given, true != given) for true, p in chances.items())
            for given in chances
        }
        assert prediction.label == min(risks, key=risks.get)
        assert prediction.probability == pytest.approx(chances[prediction.label] * (1 - prediction.none_of_these))
    assert sum(p.label != next(iter(p.probabilities)) for p in found) > 30


def test_the_question_is_about_the_mistake_that_costs():
    def first_asked(model):
        return coachable.evaluate(model, policies=["information"], questions=1).asked["information"][0]

    free = {"mole": {"wart": 0}, "wart": {"mole": 0}}
    assert first_asked(trained())["c1"] > 0.7
    assert first_asked(coachable.update(trained(), error_costs=free))["c0"] > 0.9


def test_a_case_that_may_be_a_costly_miss_is_asked_about_and_comes_first(tmp_path):
    two = lesions().assign(y=lambda frame: frame.y.where(frame.y == "melanoma", "benign"))
    plain = coachable.train(coachable.read_table(two, input="x*", target="y"), coachable.Settings(**SETTINGS))
    pd.DataFrame({"x0": [1.85, -0.3], "x1": 0.0}).to_csv(tmp_path / "cases.csv", index=False)
    seen = {}
    for name, model in (
        ("plain", plain),
        ("costly", coachable.update(plain, error_costs={"melanoma": {"benign": 25}})),
    ):
        model.save(tmp_path / name)
        with closing(ReviewService(tmp_path / name, tmp_path / f"{name}-store")) as service:
            service.fill(tmp_path / "cases.csv")
            service.ranker.rank_some()
            seen[name] = service.next("expert"), service.look(2, "expert").advice.status
    assert seen == {"plain": (1, "enough"), "costly": (2, "ask")}


def test_recall_and_precision_are_scikit_learns():
    labels, figures = (
        [found.label for found in careful().predict(held_out())],
        coachable.evaluate(careful(), draws=1).to_dict(),
    )
    for name, metric in (("recall", recall_score), ("precision", precision_score)):
        expected = metric(held_out().y, labels, average=None)
        assert [entry[name][0] for entry in figures["classes"]] == pytest.approx(expected)
    is_positive, is_found = held_out().y == "melanoma", np.array(labels) == "melanoma"
    assert figures["detection"]["specificity"][0] == pytest.approx(recall_score(~is_positive, ~is_found))


@pytest.mark.parametrize("positives", [45, 100, 300])
def test_a_threshold_keeps_the_sensitivity_in_nine_fits_of_ten(positives):
    thresholds = sensitive_threshold(torch.tensor(np.random.default_rng(0).random((positives, 2000))), 0.95)
    assert 0.01 < (thresholds < 0.95).float().mean() < 0.115


def test_too_few_positives_are_refused_with_the_number_needed():
    data = coachable.read_table(lesions((130, 30, 10)), input="x*", target="y", split="split")
    message = r"takes 45 held-out cases of 'melanoma'. There are 3\d, which support 0\.9"
    with pytest.raises(InputError, match=message):
        coachable.train(data, coachable.Settings(positive="melanoma", min_sensitivity=0.95))
    with pytest.raises(InputError, match=message):
        coachable.update(
            coachable.train(data, coachable.Settings(**SETTINGS)), positive="melanoma", min_sensitivity=0.95
        )


def test_naming_the_positive_class_changes_nothing_else():
    named, cases = coachable.update(trained(), positive="melanoma"), held_out().head(50)
    assert named.predict(cases) == trained().predict(cases) and named.fitted.choices == trained().fitted.choices


def screened(cases, rng):
    """A fifth are positive, and a model that takes no account of the cost of missing them hears two clues."""
    truth = (rng.random(cases) < 0.2).astype(int)
    log_odds = -1.4 + rng.normal(2 * truth[:, None] - 1, 2**0.5, (cases, 3)).cumsum(1)
    sure = 1 / (1 + np.exp(-np.abs(log_odds)))
    return Trace(
        np.zeros((cases, 2)), log_odds, (log_odds > 0).astype(int), sure, truth, sure, np.zeros(cases, bool), 0 * sure
    )


def test_the_bound_on_missed_cases_holds_as_often_as_promised():
    rng, guarantee = np.random.default_rng(0), Guarantee(max_missed=0.1)
    everyone = screened(200_000, rng)
    found = [certified_threshold(screened(300, rng), screened(600, rng), guarantee, 2, 1) for _ in range(150)]
    outcomes = {threshold: stopping_outcome(everyone, threshold, 2, 1) for threshold in {0.8, *found} - {None}}
    missed = np.array([0 if t is None else outcomes[t].missed / outcomes[t].positives for t in found])
    assert binomtest(int((missed > 0.1).sum()), len(found), 0.1, alternative="greater").pvalue > 0.05
    assert np.median(missed) > 0.04 and outcomes[0.8].error < 0.1 < outcomes[0.8].missed / outcomes[0.8].positives


def test_a_rule_bounds_missed_cases_and_is_calibrated_again_for_new_costs():
    model = trained(Guarantee(max_missed=0.12), positive="melanoma")
    changed = coachable.update(model, min_sensitivity=0.9)
    outcomes = [coachable.evaluate(each, draws=1).stopping for each in (model, changed)]
    assert all(outcome.missed < 0.12 * outcome.positives and outcome.share_decided > 0.3 for outcome in outcomes)
    assert outcomes[0].threshold != outcomes[1].threshold


@pytest.mark.parametrize(
    ("settings", "guarantee", "message"),
    [
        ({"min_sensitivity": 0.9}, None, "Name it with --positive"),
        ({"positive": "melanom"}, None, "Did you mean 'melanoma'"),
        ({"error_costs": {"mole": {"mole": 1}}}, None, "is no mistake"),
        ({}, Guarantee(max_missed=0.1), "Name it with --positive"),
        ({"positive": "melanoma"}, Guarantee(max_missed=0.01), "cases of the positive class .+ at least 230"),
    ],
)
def test_what_cannot_be_done_is_refused_before_training(settings, guarantee, message, monkeypatch):
    monkeypatch.setattr("coachable.training.weights.adapted", lambda *_: pytest.fail("Training began."))
    with pytest.raises(InputError, match=message):
        trained.__wrapped__(guarantee, **settings)


def test_the_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lesions((300, 200, 200)).to_csv("table.csv", index=False)
    options = ["--input", "x*", "--target", "y", "--epochs", "2", "--positive", "melanoma", "--min-sensitivity", "0.9"]
    assert cli("train", "table.csv", *options, "--out", "model").status == 0
    (tmp_path / "costs.toml").write_text("[train.error_costs]\nmole = { wart = 3 }\n")
    assert cli("update", "model", "--config", "costs.toml", "--min-sensitivity", "0.8", "--out", "new").status == 0
    settings = coachable.load("new").settings
    assert (settings.positive, settings.min_sensitivity, settings.error_costs) == (
        "melanoma",
        0.8,
        {"mole": {"wart": 3}},
    )
    assert json.loads(cli("evaluate", "new", "--json").out)["detection"]["positive"] == "melanoma"
    assert cli("predict", "new", "table.csv", "--out", "found.csv", "--probabilities").status == 0
    chances = pd.read_csv("found.csv").filter(like="probability of ")
    assert chances.shape == (700, 3) and chances.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
