"""What an evaluation says beside its curves: intervals, baselines, warnings, and whether the guarantee applies."""

import json
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier

import coachable
from coachable import report
from coachable._utils.console import log
from coachable.data.read import labelled_cases
from coachable.evaluation import rivals
from coachable.scoring.baselines import validation_warnings
from coachable.scoring.numbers import format_amount, format_change, format_metric
from coachable.scoring.trace import Trace
from coachable.tables.load import load_table
from tests.builders import MIXED, QUICK, toy_data, toy_frame, toy_model
from tests.report.pages import Page, page_of

FRAME = toy_frame(200, seed=2)
CONCEPTS = ["round", "colour", "marks::dots", "marks::stripes", "grade", "weight"]


def evaluated(frame=FRAME, target="label", model=None, **options):
    return coachable.evaluate(model or toy_model(target)[0], frame, policies=["learned"], draws=1, **options)


def texts(evaluation, folder, section="summary", plots="built"):
    """The terminal's, the notebook's and the report's."""
    return repr(evaluation), Page(evaluation._repr_html_()).text(), page_of(evaluation, folder, plots).text(section)


def test_intervals_and_the_rarest_class_are_shown_everywhere(tmp_path):
    evaluation, counts = evaluated(), FRAME.label.value_counts()
    figures = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))
    exact = [stats.binomtest(round(200 * share), 200).proportion_ci() for share in figures["curves"]["learned"]]
    np.testing.assert_allclose(figures["intervals"]["learned"], exact)
    assert figures["rarest_class"] == {"name": counts.idxmin(), "cases": counts.min()}
    for text in texts(evaluation, tmp_path):
        assert f"{100 * exact[0].low:.1f}–{exact[0].high:.1%}" in text
        assert f"The rarest class, {counts.idxmin()}, has {counts.min()} cases." in text


def test_copies_of_a_case_in_one_group_do_not_narrow_the_intervals():
    model = toy_model()[0]
    model = replace(model, layout=model.layout.model_copy(update={"group": "patient"}))
    once, thrice = (evaluated(pd.concat([FRAME.assign(patient=range(200))] * n), model=model) for n in (1, 3))
    np.testing.assert_allclose(thrice.intervals["learned"], once.intervals["learned"])
    assert "95% intervals, over 200 groups" in repr(thrice) and "patient" not in repr(thrice)
    assert any("no column 'patient'" in warning for warning in evaluated(model=model).warnings)


def test_an_auc_from_one_positive_comes_with_a_warning(tmp_path):
    evaluation = evaluated(pd.concat([FRAME[FRAME.sick == "no"], FRAME[FRAME.sick == "yes"][:1]]), "sick")
    warning = "The class 'yes' has only 1 case here, so the AUC is very uncertain."
    assert all(warning in text for text in (evaluation.to_dict()["warnings"], *texts(evaluation, tmp_path)))


def test_the_linear_baseline_is_scored_and_a_model_that_loses_to_it_is_told_so(monkeypatch, tmp_path):
    def beside(labels):
        classes = toy_model()[0].schema.target.values
        outputs = None if labels is None else torch.eye(3)[[classes.index(label) for label in labels]]
        monkeypatch.setattr("coachable.evaluation.measuring.linear_outputs", lambda model, cases: outputs)
        return evaluated()

    better = FRAME.label.mask(FRAME.index < 6, "a")
    evaluation, expected = beside(better), metrics.accuracy_score(FRAME.label, better)
    assert evaluation.to_dict()["baselines"]["linear"] == pytest.approx(expected)
    for text in texts(evaluation, tmp_path):
        assert "worse than a linear model" in text and re.search(f"same features +{expected:.1%}", text)

    own = pd.Series([prediction.label for prediction in toy_model()[0].predict(FRAME)])
    slightly_better = beside(own.mask((own != FRAME.label).cumsum() <= 2, FRAME.label))
    assert slightly_better.linear > slightly_better.curves["learned"][0] and slightly_better.warnings == []
    assert beside(None).to_dict()["baselines"]["linear"] is None


def test_true_concepts_alone_counts_only_rated_cases(tmp_path):
    frame = FRAME.astype(object)
    frame.loc[40:, CONCEPTS] = None
    evaluation = evaluated(frame)
    assert (evaluation.true_concepts, evaluation.rated_cases) == (evaluated(FRAME[:40]).true_concepts, 40)
    assert all("40 rated cases" in text for text in texts(evaluation, tmp_path, "leakage"))
    unrated = evaluated(frame[40:])
    assert unrated.to_dict()["true_concepts"] is None and "no case is rated" in repr(unrated)


@pytest.mark.parametrize("expert", [{}, {"wrong": 0.2}])
def test_true_answers_that_mislead_are_warned_of_whoever_is_evaluated(expert):
    shuffled = FRAME.assign(**toy_frame(200, seed=3)[CONCEPTS])
    assert any("True answers make the model worse" in warning for warning in evaluated(shuffled, **expert).warnings)
    assert not any("True answers" in warning for warning in evaluated(adversarial=True).warnings)


def test_a_model_that_learnt_nothing_is_warned_of_by_train_and_evaluate(caplog, monkeypatch):
    data = toy_data(frame=toy_frame().assign(label=np.random.default_rng(0).choice(list("abc"), 300)))
    unrelated = FRAME.assign(label=np.random.default_rng(1).choice(list("abc"), 200))
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    model = coachable.train(data, coachable.Settings(**QUICK))
    assert re.search(f"not clearly better than always .* on {len(data.val)} validation cases", caplog.text)
    assert any("not clearly better" in warning for warning in evaluated(unrelated, model=model).warnings)


@pytest.mark.parametrize(
    ("errors", "expected"),
    [((0.5, 0.2), []), ((1.1, 0.2), ["not clearly better", "linear"]), ((0.5, 0.9), ["True answers"])],
)
def test_a_lower_rmse_is_the_better_one(errors, expected):
    truth, noise = np.random.default_rng(0).normal(size=(2, 300))
    traced = Trace(None, truth[:, None] + noise[:, None] * errors, None, None, truth, None, None, None)
    linear = torch.tensor(truth + 0.5 * noise[::-1])[:, None]
    found = validation_warnings(MIXED.concepts[4], traced, np.arange(300), 0.0, linear)
    assert all(words in warning for words, warning in zip(expected, found, strict=True))


def test_a_mapping_counts_as_the_reliabilities_that_it_gives():
    def applies(told):
        return guaranteed().procedure(told).rule is not None

    assert applies({}) and applies({"round": 0.9}) and applies(dict.fromkeys(MIXED.names, 0.9))
    assert not applies({"round": 1}) and not applies({"round": 0.8}) and not applies(1.0)


def test_the_assumed_reliability_and_the_cases_called_none_of_these_are_stated(tmp_path):
    model, frame = toy_model()[0], FRAME.assign(**toy_frame(200, seed=3)[CONCEPTS])
    model = replace(
        model, fitted=replace(model.fitted, joint=replace(model.fitted.joint, none_of_these=torch.zeros(3)))
    )
    counts = [sum(own.none_of_these >= 0.5 for own in model.predict(frame, answers=said)) for said in (None, frame)]
    evaluation = evaluated(frame, model=model)
    assert evaluation.to_dict()["none_of_these"][-1] == counts[1] and 0 < counts[1] < 200
    for text in texts(evaluation, tmp_path):
        assert "assumes that 90% of them are right" in text and f"and {counts[1]} after 5 questions" in text


def test_a_table_without_ratings_is_scored_by_its_labels_alone(tmp_path):
    evaluation = evaluated(FRAME.drop(columns=CONCEPTS))
    assert evaluation.curves["learned"] == evaluated(questions=1).curves["learned"][:1] and evaluation.spend == []
    assert "Questions" not in repr(evaluation) and "no case is rated" in repr(evaluation)
    assert not {"spend", "policies", "concepts", "wrong-answers"} & set(page_of(evaluation, tmp_path).sections)


def test_a_table_is_set_beside_trees_with_and_without_the_answers():
    model = toy_model()[0]
    train, test = model.known("train"), model.encode(labelled_cases(load_table(FRAME, ()), model.layout, "label"))
    stated = evaluated().to_dict()["baselines"]
    for found, slots in ((stated, 0), (stated["with_answers"], MIXED.slots)):
        seen, unseen = (np.c_[own.features[:, -8:], own.answers[:, :slots]] for own in (train, test))
        forest = RandomForestClassifier(rivals._TREES, random_state=0).fit(seen, train.target)
        assert found["forest"] == pytest.approx(forest.score(unseen, test.target)) and found["boosting"] > 0.4
    assert stated["with_answers"]["linear"] > stated["linear"] + 0.1
    assert "forest" not in evaluated(model=replace(model, records=None)).to_dict()["baselines"]


CLEAR = toy_frame(25, seed=5, noise=0.3)
"""New cases like those that `guaranteed` is trained on. Drifted ones would void the guarantee too."""


@cache
def guaranteed():
    settings = coachable.Settings(**QUICK | {"epochs": 15, "learning_rate": 5e-3})
    guarantee = coachable.Guarantee(max_error=0.25, reliability=0.9)
    return coachable.train(toy_data(frame=toy_frame(900, noise=0.3)), settings, guarantee=guarantee)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"wrong": 0.1}, None),
        ({"wrong": 0.1, "reliability": dict.fromkeys(MIXED.names, 0.9)}, None),
        ({"wrong": 0.4, "reliability": 0.9}, "these are right 60% of the time"),
        ({"wrong": 0.1, "reliability": 1.0}, "told another reliability"),
        ({"wrong": 0.1, "evidence": False}, "--no-evidence"),
        ({"adversarial": True, "reliability": 0.9}, "all flipped"),
        ({"answers": CLEAR, "reliability": 0.9}, "come from a table"),
    ],
)
def test_every_output_says_when_the_guarantee_does_not_apply(options, reason, tmp_path):
    evaluation = evaluated(CLEAR, model=guaranteed(), questions=1, **options)
    stated = evaluation.to_dict()["guarantee"]
    assert stated["applies"] == (reason is None)
    for text in (stated["caveat"] or "", *texts(evaluation, tmp_path, "stopping", "skipped")):
        assert re.search(f"guarantee does not apply.*{reason}", text) if reason else "does not apply" not in text


def test_a_dialogue_keeps_the_rule_under_the_same_conditions():
    procedure = guaranteed().procedure
    assert procedure().rule and procedure(dict.fromkeys(MIXED.names, 0.9)).rule
    assert not procedure(1.0).rule and not procedure(0.9, evidence=False).rule


def test_figures_keep_their_significant_digits():
    shown = [format_metric("rmse", value) for value in (1.2341e-9, 0.012341, 0.5, 1400.2, 1.2341e9)]
    assert shown == ["1.234e-09", "0.0123", "0.500", "1,400", "1.234e+09"]
    assert format_change("rmse", -2.5e-10, 1e-9) == "−2.500e-10"
    assert format_amount(1.7e9 + 1234, std=1400) == "1700001234"


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_tiny_or_huge_rmse_is_readable_everywhere(scale, tmp_path):
    data = toy_data("amount", FRAME.assign(amount=FRAME.amount * scale))
    evaluation = evaluated(data.test, model=coachable.train(data, coachable.Settings(**QUICK)))
    before = evaluation.curves["learned"][0]
    assert 0.1 < before / scale < 10
    for text in texts(evaluation, tmp_path):
        assert f"{before:.3e}" in text and not re.search(r"0\.000\b", text)
    figure = report.plot_curves(evaluation)
    figure.draw_without_rendering()
    ticks = figure.axes[0].get_yticklabels()
    assert [float(t.get_text()) / scale for t in ticks] == pytest.approx([t.get_position()[1] / scale for t in ticks])
