"""Panels and stopping by price, against dialogues held one by one and against the best policy."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import coachable
from benchmarks.priced_tasks import task
from coachable.asking import drawn_answers
from coachable.asking.copula import Copula
from coachable.asking.pricing import net_values
from coachable.asking.questions import question_of
from tests.asking.priced import PANEL, PRICES, priced_model, said
from tests.builders import QUICK, full_fitting, toy_frame
from tests.report.pages import page_of

FRAME = toy_frame(20, seed=4)


def held(model, row, **options):
    case = model.open(row, **options)
    while case.status == "open":
        for name in case.next_question().together:
            case.answer(name, said(row, name))
    return case


def test_a_panel_is_paid_for_once_and_finished_first():
    case = priced_model().open(FRAME.iloc[0], mistake_cost=0.01)
    assert case.status == "decided"
    whole = case.next_question(lambda state: torch.eye(5)[1])
    assert (whole.concept, whole.panel, whole.together, whole.cost) == ("colour", "look", PANEL, 4)
    case.answer("colour", "red")
    rest = case.next_question(lambda state: torch.eye(5)[4])
    assert (rest.panel, rest.together, rest.cost, case.status) == ("look", ("round", "grade"), 0, "open")
    case.skip("round"), case.answer("grade", 1), case.answer("weight", 10)
    assert (case.spend, case.status) == (6, "decided")


def test_every_policy_takes_a_panel_as_one_step():
    model = priced_model()
    evaluation = coachable.evaluate(model, FRAME, policies=["information", "learned", "random", "skyline"], draws=1)
    everything = [prediction.probability for prediction in model.predict(FRAME, answers=FRAME)]
    for traced in evaluation.traces.values():
        assert all(sorted(question_of(model.schema, own).name for own in row) == [*PRICES] for row in traced.order)
        np.testing.assert_allclose(traced.confidence[:, -1], everything, atol=1e-4)


@pytest.mark.parametrize(("target", "mistake_cost"), [("label", 30), ("amount", 8)])
def test_a_point_of_the_spend_curve_is_what_dialogues_at_its_cost_give(target, mistake_cost, tmp_path, monkeypatch):
    model = priced_model(target, mistake_cost)
    evaluation, cases = coachable.evaluate(model, FRAME, draws=1), [held(model, row) for _, row in FRAME.iterrows()]
    points, labels = evaluation.to_dict()["spend"], np.array([case.prediction.label for case in cases])
    (point,) = (own for own in points if own["mistake_cost"] == mistake_cost)
    value = (labels == FRAME.label).mean() if target == "label" else np.sqrt(np.square(labels - FRAME.amount).mean())
    assert (point["spend"], point["value"]) == pytest.approx((np.mean([case.spend for case in cases]), value), 1e-4)
    assert points[0]["spend"] == 0 < point["spend"] < points[-1]["spend"] <= sum(PRICES.values())

    monkeypatch.setattr("coachable.report.page.as_svg", lambda figure: b"<svg/>")
    summary = page_of(evaluation, tmp_path).text("summary")
    assert f"Ask {next(iter(point['first']))} first" in summary and f"mean spend of {point['spend']:.3g}" in summary


def test_nothing_is_asked_where_no_answer_could_change_the_label():
    model = coachable.update(priced_model(), error_costs={"a": {"b": 0, "c": 0}, "c": {"a": 0, "b": 0}})
    cases = [model.open(row, mistake_cost=1e9) for _, row in FRAME[:5].iterrows()]
    assert all(case.prediction.label == "b" and case.status != "open" for case in cases)


def test_bayes_rule_within_classes_stands_in_for_a_belief_that_is_just_that(monkeypatch):
    model = priced_model()
    members = replace(model.fitted.joint.members, answer_trees=None, head=None)
    joint = replace(model.fitted.joint, members=members, answers=torch.tensor([[1.0, 1, 0, 0, 0, 0, 0]] * 3))
    state = model.known("val").opened(replace(model.fitted, joint=joint).belief())[0]
    whole = net_values(state, torch.tensor([30.0]), model.fitted.copula)
    monkeypatch.setattr(drawn_answers, "_MOST_CONCEPTS", 0)
    quick = net_values(state, torch.tensor([30.0]), None)
    assert np.corrcoef(whole.flatten(), quick.flatten())[0, 1] > 0.85 and not torch.equal(whole, quick)


@pytest.mark.parametrize("mistake_cost", [0, -1, float("nan"), float("inf")])
def test_a_mistake_costs_something(mistake_cost):
    with pytest.raises(coachable.InputError, match="mistake_cost is a number above 0"):
        priced_model().open(FRAME.iloc[0], mistake_cost=mistake_cost)


@pytest.mark.parametrize("kind", ["parity", "panel"])
def test_the_total_cost_is_near_that_of_the_best_policy(kind):
    enumerated, costs = task(kind, 100), [10.0, 30.0, 100.0]
    with full_fitting():
        model = coachable.train(enumerated.data(1500), coachable.Settings(**QUICK))
    ratios = enumerated.model_costs(model, costs) / [enumerated.best_cost(cost) for cost in costs]
    assert ratios.min() > 1 - 1e-6 and ratios.mean() < 1.05


def test_a_copulas_scores_and_values_are_inverses_and_no_quantile_is_a_cases_value():
    copula = Copula(torch.randn(2, 3, 26).exp().sort().values, torch.ones(3), torch.eye(3))
    scores, classes = 4 * torch.rand(1, 2, 7, 3) - 2, torch.tensor([[1, 0]])
    torch.testing.assert_close(
        copula.scores(copula.values(scores, classes), classes[..., None]), scores, atol=1e-3, rtol=0
    )
    model = priced_model()
    train, quantiles = model.known("train"), model.fitted.copula.quantiles[:, 0].numpy()
    assert not np.isin(quantiles, train.answers[:, -1]).any()
    medians = [np.median(train.answers[train.target == own, -1]) for own in range(3)]
    np.testing.assert_allclose(quantiles[:, 12:14].mean(1), medians, atol=0.1)
