import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as truth

import coachable
from coachable.evaluation.leakage import oracle_impurity, reliance
from coachable.scoring.metrics import area, auc, balanced_accuracy
from tests.builders import MIXED, toy_frame, toy_model, untrained


@given(st.integers(0, 1000))
def test_auc_and_balanced_accuracy_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    scores, labels = rng.random((60, 3)).round(1), rng.choice([0, 1, np.nan], (60, 3))
    for column, known in enumerate(np.isfinite(labels).T):
        said, actual = scores[known, column], labels[known, column]
        assert auc(scores, labels)[column] == pytest.approx(truth.roc_auc_score(actual, said))
        assert balanced_accuracy(scores, labels)[column] == pytest.approx(
            truth.balanced_accuracy_score(actual, said > 0.5)
        )


def test_the_area_is_by_trapezoids_and_one_class_has_no_auc():
    assert area([0.5, 0.9, 1.0]) == pytest.approx(truth.auc([0, 0.5, 1], [0.5, 0.9, 1.0]))
    assert np.isnan(auc(np.array([0.1, 0.2]), np.ones(2)))


@pytest.mark.parametrize("target", ["label", "sick", "amount"])
def test_both_ends_of_a_curve_match_scikit_learn_on_the_predictions(target):
    model, frame = toy_model(target)[0], toy_frame(200, seed=2)
    evaluation = coachable.evaluate(model, frame)
    for end, answers in ((0, None), (-1, frame)):
        found = model.predict(frame, answers=answers)
        expected = {
            "label": lambda found: truth.accuracy_score(frame.label, [p.label for p in found]),
            "sick": lambda found: truth.roc_auc_score(frame.sick, [-p.probabilities["no"] for p in found]),
            "amount": lambda found: truth.root_mean_squared_error(frame.amount, [p.label for p in found]),
        }[target](found)
        assert evaluation.curves[evaluation.default_policy][end] == pytest.approx(expected, abs=1e-4)


def test_concept_scores_match_scikit_learn_on_the_predictions():
    (model, data), frame = toy_model(), toy_frame(200, seed=2)
    evaluation, held = coachable.evaluate(model, frame), [p.concepts for p in model.predict(frame)]
    is_round, colour, _, grade, weight = evaluation.concepts
    assert is_round.auc == pytest.approx(
        truth.roc_auc_score(frame["round"], [h["round"].probabilities["yes"] for h in held])
    )
    assert colour.accuracy == truth.accuracy_score(frame.colour, [h["colour"].value for h in held])
    assert grade.accuracy == truth.accuracy_score(frame.grade, [int(h["grade"].value) for h in held])
    error = truth.root_mean_squared_error(frame.weight, [h["weight"].value for h in held])
    assert weight.rmse * model.schema.concepts[4].std == pytest.approx(error, rel=1e-4)
    for column, figure in (("colour", colour.majority), ("label", evaluation.baseline)):
        cells = data.train.table.text(column).cells()
        assert figure == (frame[column] == max(set(cells), key=cells.count)).mean()


def test_own_policies_draws_and_what_gets_asked():
    policies = {"backwards": lambda state: torch.arange(5.0), "chance": "random"}
    evaluation = coachable.evaluate(toy_model()[0], toy_frame(600, seed=2), policies=policies, questions=2)
    assert evaluation.asked["backwards"] == [{"weight": 1}, {"grade": 1}]
    assert evaluation.asked["chance"][0] == pytest.approx(dict.fromkeys(MIXED.names, 0.2), abs=0.06)
    assert list(evaluation.deviations) == ["chance"] and evaluation.deviations["chance"][2] > 0


def test_wrong_answers_hurt_and_the_adversary_hurts_most():
    experts = ({}, {"wrong": 0.3}, {"adversarial": True})
    options = {"policies": ["learned"], "evidence": False}
    ends = [coachable.evaluate(toy_model()[0], **options, **e).curves["learned"][-1] for e in experts]
    assert ends[0] > ends[1] + 0.1 > ends[2] + 0.2


def test_impurity_tells_pure_vectors_from_leaky_ones():
    labels = np.random.default_rng(0).integers(2, size=(12_000, 4)).astype(np.float32)
    own = torch.tensor(labels).unsqueeze(2)
    assert oracle_impurity(own.expand(-1, -1, 4), labels) < 0.05
    # Every slot tells all four: 12 of the 16 pairs gain ½ of AUC.
    assert oracle_impurity(own.mT.expand(-1, 4, -1), labels) == pytest.approx(2 / 4 * (12 / 4) ** 0.5, abs=0.05)


def test_reliance_has_known_ends_and_ignores_rescaling():
    def share(network, batch):
        return reliance(network, network.eval().encode(batch.inputs)).share

    assert [share(*untrained(MIXED, model=model)[::2]) for model in ("cbm", "cbm-logit", "blackbox")] == [0, 0, 1]
    network, _, batch = untrained(MIXED, cases=200, model="latent-cbm", latent_units=16, head_layers=())
    before, penalty = share(network, batch), network.latent.penalty().item()
    with torch.no_grad():
        network.latent.layer.weight /= 10
        network.latent.layer.bias /= 10
        network.head.first.latent_weight *= 10
    assert network.latent.penalty().item() == pytest.approx(penalty / 100)
    assert 0 < before == pytest.approx(share(network, batch), rel=1e-4)
