import pytest
import torch

from coachable import InputError
from tests.builders import toy_frame, toy_model


def opened(target="label", **options):
    return toy_model(target)[0].open(toy_frame(1, seed=5).iloc[0], **options)


def test_answers_show_in_the_prediction_by_name():
    case = opened()
    for name, value in {"round": True, "colour": "RED", "marks": ["dots"], "grade": 4, "weight": 12.5}.items():
        case.answer(name, value)
    held = case.prediction.concepts
    assert [h.value for h in held.values()] == ["yes", "red", ("dots",), "4", pytest.approx(12.5)]
    assert all(h.answered for h in held.values())
    assert case.prediction.label == "c"
    assert sum(case.prediction.probabilities.values()) == pytest.approx(1)


def test_a_skip_uses_up_the_question_and_changes_nothing():
    case = opened()
    before, first = case.prediction, case.next_question().concept
    assert case.skip(first) == before
    assert case.next_question().concept != first


def test_undo_takes_back_answers_and_corrections_one_by_one():
    case = opened()
    seen = [case.prediction, case.answer("colour", "red"), case.answer("round", "no")]
    corrected = case.answer("colour", "blue")
    assert [(step.concept, step.value) for step in case.steps] == [("round", "no"), ("colour", "blue")]
    direct = opened()
    direct.answer("round", "no")
    assert direct.answer("colour", "blue") == corrected
    assert [case.undo() for _ in seen] == seen[::-1]
    with pytest.raises(InputError, match="no answer to undo"):
        case.undo()


def test_a_refused_answer_leaves_the_case_as_it_was():
    case = opened()
    for name, value, message in (("color", "red", "Did you mean 'colour'"), ("colour", "rde", "Did you mean 'red'")):
        with pytest.raises(InputError, match=message):
            case.answer(name, value)
    assert case.steps == []


@pytest.mark.parametrize("target", ["label", "amount"])
def test_steps_account_for_the_whole_change(target):
    case = opened(target)
    start = case.prediction
    case.answer("round", "yes")
    end = case.answer("grade", 4)
    change = (
        end.label - start.label if target == "amount" else end.probabilities[end.label] - start.probabilities[end.label]
    )
    assert abs(change) > 0.01
    assert sum(step.moved for step in case.steps) == pytest.approx(change)


def test_a_partial_answer_rules_values_out():
    held = opened().answer("colour", ["blue", "red"]).concepts["colour"]
    assert held.probabilities["green"] == 0
    assert 0 < held.probabilities["red"] == pytest.approx(1 - held.probabilities["blue"], abs=1e-6)


@pytest.mark.parametrize(("evidence", "within"), [(True, 0.1), (False, 1e-4)])
def test_an_unsure_answer_counts_half(evidence, within):
    case = opened("amount", evidence=evidence)
    start, sure = case.prediction.label, case.answer("round", "no").label
    unsure = case.answer("round", "no", unsure=True).label
    assert abs(sure - start) > 0.3
    assert (unsure - start) / (sure - start) == pytest.approx(0.5, abs=within)


def test_an_override_counts_fully():
    start = opened("amount").prediction.label
    sure = opened("amount", reliability=1).answer("round", "no").label - start
    doubted = opened("amount", reliability=0.6)
    assert abs(doubted.answer("round", "no").label - start) < 0.8 * abs(sure)
    assert doubted.answer("round", "no", override=True).label - start == pytest.approx(sure, abs=1e-4)


def test_an_answer_against_a_clear_input_is_flagged():
    clear = toy_frame(1, noise=0).iloc[0].copy()
    clear["x0"] = 6
    for value, flagged in (("yes", False), ("no", True)):
        case = toy_model()[0].open(clear)
        case.answer("round", value)
        assert case.steps[0].doubtful == flagged


@pytest.mark.parametrize("flags", [{}, {"unsure": True}, {"override": True}])
def test_a_number_off_the_scale_is_always_doubtful(flags):
    heavy = toy_frame(900).sort_values("weight").iloc[-1]  # The input speaks for a high weight.
    case, highest = toy_model()[0].open(heavy), toy_model()[0].schema.concepts[-1].scale.highest
    for weight, flagged in ((highest, False), (highest + 0.1, True), ("50", True)):
        case.answer("weight", weight, **flags)
        assert case.steps[0].doubtful == flagged


def test_a_users_own_policy_and_no_oracle():
    case = opened()
    assert case.next_question(lambda state: torch.arange(5.0)).concept == "weight"
    with pytest.raises(InputError, match="needs the true label"):
        case.next_question("skyline")
    with pytest.raises(InputError, match="a score per case and concept"):
        case.next_question(lambda state: state.predicted)


def test_doubt_is_judged_by_the_other_answers_whatever_their_order():
    said, flags = {"round": "no", "colour": "red", "marks": ["dots", "stripes"], "grade": 4, "weight": 13}, []
    clear = toy_frame(1, noise=0).assign(x0=6).iloc[0]
    for order in (list(said), list(said)[::-1]):
        case = toy_model()[0].open(clear)
        for name in order:
            case.answer(name, said[name])
        flags.append({step.concept: step.doubtful for step in case.steps})
    assert flags[0] == flags[1] and set(flags[0].values()) == {True, False}


def test_a_number_that_would_overflow_is_refused():
    with pytest.raises(InputError, match="far beyond"):
        opened().answer("weight", 1e300)
