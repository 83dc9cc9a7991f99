"""What a report states, against scikit-learn and against the model's public interface."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

import coachable
from coachable import report
from coachable.evaluation.examples import examples, said_in_words
from coachable.evaluation.page_figures import PageFigures
from coachable.evaluation.summary import change_interval, summarise
from coachable.evaluation.wrong_answers import WrongAnswers
from tests.builders import MIXED, TARGETS, toy_frame, toy_model
from tests.report.pages import page_of

FRAME = toy_frame(400, seed=5).assign(id=range(1, 401))
ANSWERS = FRAME[["id", "round", "colour", "marks::dots", "marks::stripes", "grade", "weight"]]
CASES = FRAME.drop(columns="id")


def evaluated(target="label", cases=CASES, **options):
    return coachable.evaluate(toy_model(target)[0], cases, **{"draws": 2} | options)


def predicted(target="label"):
    """Without any answer, and with all of them."""
    model = toy_model(target)[0]
    return model.predict(CASES), model.predict(CASES, answers=ANSWERS)


def labels(predictions):
    return np.array([prediction.label for prediction in predictions])


@pytest.mark.parametrize("target", TARGETS)
def test_the_summary_states_the_metric_and_the_interval_of_a_bootstrap(target, tmp_path):
    metric, shown = {
        "label": (metrics.accuracy_score, "{:.1%}"),
        "sick": (metrics.roc_auc_score, "{:.1%}"),
        "amount": (metrics.root_mean_squared_error, "{:.3f}"),
    }[target]
    truth = (FRAME.sick == "yes" if target == "sick" else FRAME[target]).to_numpy()
    before, after = (
        np.array([p.probabilities["yes"] for p in found]) if target == "sick" else labels(found)
        for found in predicted(target)
    )
    evaluation = evaluated(target)
    text = page_of(evaluation, tmp_path, "skipped").text("summary")
    assert "Asking pays" in text
    assert f"from {shown.format(metric(truth, before))} to {shown.format(metric(truth, after))}" in text

    resamples = np.random.default_rng(0).integers(len(truth), size=(200, len(truth)))
    changes = [metric(truth[rows], after[rows]) - metric(truth[rows], before[rows]) for rows in resamples]
    stated = [float(end.replace("−", "-")) for end in re.search(r"interval from (\S+) to (\S+)\.", text).groups()]
    expected = stats.norm.interval(0.95, metric(truth, after) - metric(truth, before), np.std(changes))
    np.testing.assert_allclose(
        np.divide(stated, 1 if target == "amount" else 100), expected, atol=0.4 * np.std(changes)
    )


def test_rating_every_case_again_does_not_narrow_the_interval():
    once, thrice = (evaluated(answers=pd.concat([ANSWERS] * times), reliability=1.0) for times in (1, 3))
    assert change_interval(thrice) == pytest.approx(change_interval(once))


@pytest.mark.parametrize(
    ("options", "headline"),
    [
        ({"adversarial": True}, "These answers make the model worse"),
        ({"target": "amount", "adversarial": True}, "These answers make the model worse"),
        ({"answers": ANSWERS[["id"]].assign(colour=None), "reliability": 1.0}, "Asking shows no clear gain"),
        ({"cases": CASES[:20]}, "Too few cases to tell whether asking pays"),
        ({"questions": 0}, "No question was asked"),
        ({"target": "sick", "cases": CASES[CASES.sick == "yes"]}, "These cases cannot tell"),
    ],
)
def test_the_verdict_follows_the_evidence(options, headline, tmp_path):
    assert headline in page_of(evaluated(**options), tmp_path).text("summary")


def test_the_summary_says_how_few_questions_bring_most_of_the_gain():
    curves = {"learned": [0.5, 0.6, 0.875, 0.9, 0.9, 0.9], "random": [0.5, 0.55, 0.6, 0.7, 0.8, 0.9]}
    summary = summarise(replace(evaluated(policies=["learned", "random"]), curves=curves))
    assert summary.worth_asking == 2 and summary.details[-1] == (
        "The first 2 questions bring 93% of the gain and reach 87.5%, against 60.0% in a random order."
    )


@pytest.mark.parametrize(
    ("first", "advice"),
    [
        ({"colour": 0.3, "grade": 0.1}, "Ask colour first"),
        ({"colour": 0.3, "grade": 0.2, "round": 0.2}, "The first question depends on the case"),
    ],
)
def test_a_first_question_is_advised_only_if_most_cases_that_need_any_get_it(first, advice, monkeypatch):
    evaluation = evaluated()
    point = replace(evaluation.spend[-1], first=first)
    monkeypatch.setattr("coachable.evaluation.summary.advised_point", lambda *_: point)
    assert summarise(evaluation).plan[0].startswith(advice)


def test_an_oracle_leads_only_alone_and_with_a_warning():
    assert evaluated(policies=["skyline", "random"]).experiment.policy == "random"
    assert "knowing the true label" in summarise(evaluated(policies=["skyline"])).details[1]


def test_confusions_match_scikit_learn():
    for panel, found in zip(report.plot_confusions(evaluated()).axes, predicted(), strict=True):
        drawn = np.zeros((3, 3), dtype=int)
        for cell in panel.texts:
            drawn[cell.get_position()[::-1]] = int(cell.get_text())
        classes = [tick.get_text() for tick in panel.get_xticklabels()]
        np.testing.assert_array_equal(drawn, metrics.confusion_matrix(FRAME.label, labels(found), labels=classes))


def test_many_classes_give_way_to_the_commonest_confusions(monkeypatch):
    monkeypatch.setattr("coachable.report.plots.MOST_CLASSES", 2)
    (panel,) = report.plot_confusions(evaluated()).axes
    errors = Counter(f"{t} → {p}" for t, p in zip(FRAME.label, labels(predicted()[0]), strict=True) if t != p)
    drawn = zip(panel.get_yticklabels(), panel.containers[0], strict=True)
    bars = {tick.get_text(): bar.get_width() for tick, bar in drawn}
    assert bars.items() <= errors.items() and sorted(bars.values()) == sorted(errors.values())[-2:]


def test_a_numbers_dots_are_in_its_own_units():
    dots = report.plot_confusions(evaluated("amount")).axes[1].collections[0].get_offsets()
    expected = np.stack([labels(predicted("amount")[1]), FRAME.amount], 1)
    np.testing.assert_allclose(np.sort(dots, 0), np.sort(expected, 0), atol=1e-3)


def test_calibration_matches_scikit_learn(tmp_path):
    evaluation, found = evaluated(), predicted()[0]
    stated = np.array([prediction.probability for prediction in found])
    right, mean_stated = calibration_curve(labels(found) == FRAME.label, stated, n_bins=10)
    cases = np.histogram(stated, 10, (0, 1))[0]
    cases = cases[cases > 0]
    line = report.plot_calibration(evaluation).axes[0].lines[0]
    np.testing.assert_allclose(line.get_data(), [mean_stated[cases >= 10], right[cases >= 10]], atol=1e-5)
    error = np.average(np.abs(right - mean_stated), weights=cases)
    assert f"off by {100 * error:.1f} points on average before" in page_of(evaluation, tmp_path, "skipped").text(
        "calibration"
    )


def test_concept_quality_matches_scikit_learn(tmp_path):
    text, found = page_of(evaluated(), tmp_path, "skipped").text("concepts"), predicted()[0]
    colours = [prediction.concepts["colour"].value for prediction in found]
    assert re.search(rf"colour [\d.]+% {metrics.accuracy_score(FRAME.colour, colours):.1%} right\D+[\d.]+% 400", text)
    swaps = Counter(f"“{t}” taken for “{p}”" for t, p in zip(FRAME.colour, colours, strict=True) if t != p)
    ticks = Counter(
        f"“{mark}” {'missed' if is_true else 'added'}"
        for mark in ("dots", "stripes")
        for is_true, prediction in zip(FRAME[f"marks::{mark}"], found, strict=True)
        if is_true != (mark in prediction.concepts["marks"].value)
    )
    for mistakes in (swaps, ticks):
        assert any(f"{words} ({count})" in text for words, count in mistakes.items() if count == max(mistakes.values()))


def test_the_stopping_table_matches_dialogues_held_one_by_one(tmp_path):
    model, rows = toy_model()[0], CASES[:60].to_dict("records")
    policy, right, asked = "learned", [], 0
    for row in rows:
        row["marks"] = [mark for mark in ("dots", "stripes") if row[f"marks::{mark}"]]
        case = model.open({name: row[name] for name in model.layout.input})
        while case.prediction.probability < 0.9 and (question := case.next_question(policy)):
            case.answer(question.concept, row[question.concept])
            asked += 1
        right += [case.prediction.label == row["label"]] if case.prediction.probability >= 0.9 else []
    text = page_of(evaluated(cases=CASES[:60], policies=[policy]), tmp_path, "skipped").text("stopping")
    assert f"90% probability {len(right) / 60:.1%} {1 - np.mean(right):.1%} {asked / 60:.2f}" in text


@pytest.mark.parametrize("options", [{}, {"evidence": False}, {"questions": 3}])
@pytest.mark.parametrize("expert", [{"adversarial": True}, {"wrong": 0.2}, {"wrong": 0.2, "reliability": 0.5}])
def test_each_rate_of_wrong_answers_is_what_evaluate_gives_for_it(options, expert):
    def evaluation(**who):
        return evaluated(policies=["learned"], draws=1, **options, **who)

    found = WrongAnswers.of(evaluation(**expert))
    for rate in (0.0, 0.2):
        told, trusting = (evaluation(wrong=rate, reliability=r).curves["learned"] for r in (1 - rate, 1.0))
        assert found.ends[rate] == told[-1]
        assert found.trusting_ends.get(rate) == (None if "evidence" in options else trusting[-1])


def test_the_impurity_is_that_of_evaluate_unless_it_would_take_long(monkeypatch):
    plain, asked = evaluated(cases=CASES[:80]), evaluated(cases=CASES[:80], leakage=True)
    assert PageFigures(plain).impurity == asked.impurity > 0
    monkeypatch.setattr("coachable.evaluation.page_figures._IMPURITY_WORK", 100)
    assert "--leakage" in PageFigures(plain).impurity and PageFigures(asked).impurity == asked.impurity


@pytest.mark.parametrize("options", [{}, {"wrong": 0.4}, {"evidence": False}, {"policies": ["random"]}])
def test_an_example_is_the_dialogue_that_was_evaluated(options):
    evaluation = evaluated(**options)
    trace, found = evaluation.leading_trace, examples(evaluation)
    assert sum(example.alike for example in found) == len(FRAME)
    for example in found:
        row = int(example.id) - 1
        assert example.truth == FRAME.label[row]
        assert [turn.concept for turn in example.turns[1:]] == [evaluation.schema.names[i] for i in trace.order[row]]
        np.testing.assert_allclose([t.prediction.probability for t in example.turns], trace.confidence[row], atol=1e-4)
        colour = next(turn for turn in example.turns if turn.concept == "colour")
        assert (colour.label or colour.answer) == FRAME.colour[row] and colour.label != colour.answer
    assert any(turn.label for example in found for turn in example.turns) == ("wrong" in options)


def test_an_example_of_recorded_answers_shows_its_own_case(tmp_path):
    answers = pd.concat([ANSWERS[300:], ANSWERS[350:]]).assign(colour="red", grade=None)
    evaluation = evaluated(answers=answers, reliability=0.9)
    shown = page_of(evaluation, tmp_path, "skipped").text("cases")
    for example in examples(evaluation):
        case, said = FRAME.iloc[int(example.id) - 1], {turn.concept: turn.answer for turn in example.turns}
        assert (said["round"], said["colour"], said["grade"]) == (case["round"], "red", "can't tell")
        assert example.truth == case.label and f"x0 {case.x0} " in shown


@pytest.mark.parametrize(
    ("concept", "value", "words"),
    [
        (0, "no", "no"),
        (1, ["blue", "red"], "blue or red"),
        (2, [], "none"),
        (2, {"dots": True}, "dots (in part)"),
        (3, "3", "3"),
        (4, 12.5, "12.5"),
    ],
)
def test_an_answer_reads_as_it_was_given(concept, value, words):
    for schema in (MIXED, MIXED.with_ordinals_as_numbers()):
        slots = np.array(schema.concepts[concept].encode(value), dtype=np.float32)
        assert said_in_words(schema.concepts[concept], slots) == words


def test_what_gets_asked_first_is_what_a_case_asks_first():
    model = toy_model()[0]
    inputs = CASES[:50].filter(like="x").to_dict("records")
    firsts = Counter(model.open(row).next_question("learned").concept for row in inputs)
    (panel,) = report.plot_questions(evaluated(cases=CASES[:50], policies=["learned"])).axes
    names = [tick.get_text() for tick in panel.get_yticklabels()]
    drawn = {names[cell.get_position()[1]]: cell.get_text() for cell in panel.texts if cell.get_position()[0] == 0}
    assert drawn == {name: str(2 * count) for name, count in firsts.items()}
