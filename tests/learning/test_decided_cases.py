"""`update` learns a new source and a new class from decided cases."""

import json
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import coachable
from benchmarks import generated
from coachable.belief.sources import source_of
from coachable.learning import sources
from tests.builders import QUICK, write_pictures

SETTINGS = coachable.Settings(**QUICK)
NAMES = np.array(["ash", "beech", "cedar", "elm", "fir"])
CONCEPTS = [f"c{index}" for index in range(4)]


def cases(seed, sizes, lab=0, classes=4):
    """Another lab shifts all measurements, and has its own part in how each class looks."""
    fixed, own, rng = np.random.default_rng(0), np.random.default_rng(lab), np.random.default_rng([seed, lab])
    means, shift = fixed.normal(size=(5, 16)), bool(lab) * (2.5 * own.normal(size=16) + 0.7 * own.normal(size=(5, 16)))
    label = rng.integers(classes, size=sum(sizes))
    bits = np.array([[0, 0, 0, 0], [1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 1], [1, 1, 1, 1]])[label]
    return generated.table((means + shift)[label] + rng.normal(size=(len(label), 16)), bits, NAMES[label], sizes).round(
        4
    )


def labelled(seed, count, lab=0, classes=4):
    return cases(seed, (count, 0, 0), lab, classes).drop(columns=[*CONCEPTS, "split"])


@cache
def trained(guarantee=None):
    data = coachable.read_table(cases(0, (600, 200, 400)), input="x*", target="y", split="split")
    return coachable.train(data, SETTINGS, guarantee=guarantee)


def accuracy(model, frame):
    return np.mean([found.label for found in model.predict(frame)] == frame.y)


@pytest.mark.parametrize("lab", [1, 2])
def test_labels_teach_a_new_source_better_than_a_regression_on_them(lab):
    test, start = labelled(9, 500, lab), accuracy(trained(), labelled(9, 500, lab))
    for count in (10, 40):
        given = labelled(1, count, lab)
        regression = LogisticRegression().fit(given.filter(like="x"), given.y).score(test.filter(like="x"), test.y)
        updated = coachable.update(trained(), cases=given)
        assert accuracy(updated, test) >= max(start, regression - 0.01)
    found = updated.predict(test)
    assert start < 0.85 and np.mean([own.unfamiliar for own in found]) < 0.05
    assert np.mean([own.probability for own in found]) == pytest.approx(accuracy(updated, test), abs=0.08)
    assert updated.gains.new[0].after == pytest.approx(accuracy(updated, test), abs=0.1)
    assert not coachable.evaluate(updated, test, questions=0).drifted


def test_home_and_the_second_source_stay_as_they_are_when_a_third_comes(tmp_path):
    coachable.update(trained(), cases=labelled(1, 40, 1)).save(tmp_path / "second")
    second = coachable.load(tmp_path / "second")
    third = coachable.update(second, cases=labelled(1, 40, 2))
    assert accuracy(third, labelled(9, 400)) >= accuracy(trained(), labelled(9, 400)) - 0.003
    assert accuracy(third, labelled(9, 400, 1)) >= accuracy(second, labelled(9, 400, 1)) - 0.01 > 0.9
    assert accuracy(third, labelled(9, 400, 2)) > 0.9
    assert all(own.unfamiliar for own in third.predict(labelled(9, 50, 3)))


@pytest.mark.parametrize("spelling", ["test", "Testing", "calib"])
def test_new_cases_that_are_marked_as_held_out_teach_nothing(spelling):
    with pytest.raises(coachable.InputError, match="stay held out"):
        coachable.update(trained(), cases=labelled(1, 30, lab=1).assign(split=spelling))


def test_answers_by_row_number_are_refused_where_several_tables_have_that_row():
    train, val = (cases(seed, (count, 0, 0)).drop(columns="split") for seed, count in ((0, 200), (1, 60)))
    model = coachable.train(coachable.read_table(train, val=val, input="x*", target="y"), SETTINGS)
    with pytest.raises(coachable.InputError, match="fits different cases in two splits"):
        coachable.update(model, train[CONCEPTS].assign(id=np.arange(1, 201)))
    assert coachable.update(model, train.assign(who="ann"), rater="who").raters["ann"] > 0.99


def test_an_outlier_at_home_is_not_taken_for_a_far_source():
    centres = torch.tensor([[0.0, 0], [80, 0]])
    assert source_of(centres, torch.tensor([[9.0, 3], [-20, 0], [30, 50], [90, 0]])).tolist() == [0, 0, 1, 1]


def test_batches_of_one_source_add_up():
    given = labelled(1, 40, 1)
    twice = coachable.update(coachable.update(trained(), cases=given[:15]), cases=given[15:])
    assert [gain.labels for gain in twice.gains.new] == [40]


@pytest.mark.parametrize("lab", [0, 1])
def test_labels_that_gain_nothing_are_not_taken(lab):
    given, test = labelled(1, 60, lab), labelled(9, 300, lab)
    if lab:  # The model's own labels are all that is known of this source.
        given = given.assign(y=[found.label for found in trained().predict(given)])
    updated = coachable.update(trained(), cases=given if lab else given.assign(y=given.y.to_numpy()[::-1]))
    assert accuracy(updated, test) == accuracy(trained(), test)
    assert "no correction was taken" in str(updated.gains)


@pytest.mark.parametrize("lab", [1, 4])
def test_corrections_of_one_class_do_not_hand_that_label_to_every_case(lab):
    given, test = labelled(1, 300, lab), labelled(9, 300, lab)
    wrong = given[given.y != [found.label for found in trained().predict(given)]]
    updated = coachable.update(trained(), cases=wrong[wrong.y == wrong.y.mode()[0]][:8])
    assert accuracy(updated, test) >= accuracy(trained(), test)


def test_cases_without_labels_change_no_label_and_ratings_can_stand_for_them():
    rated, test = cases(1, (60, 0, 0), 1).drop(columns=["y", "split"]), labelled(9, 300, 1)
    unlabelled = coachable.update(trained(), cases=rated.drop(columns=CONCEPTS))
    assert accuracy(unlabelled, test) == accuracy(trained(), test) and unlabelled.predict(test)[0].unfamiliar
    assert accuracy(coachable.update(trained(), cases=rated), test) > 0.85


def test_a_new_class_is_refused_unless_it_is_named_and_takes_its_concepts_from_answers():
    given, test = cases(1, (200, 0, 0), classes=5).query("y == 'fir'")[:10], labelled(9, 800, classes=5)
    with pytest.raises(coachable.InputError, match="'fir' is not a value of 'y'.+--new-class 'fir'"):
        coachable.update(trained(), cases=given)
    updated, is_new = coachable.update(trained(), cases=given, new_classes=["fir"]), test.y == "fir"
    assert accuracy(updated, test[is_new]) > 0.8
    assert accuracy(updated, test[~is_new]) > accuracy(trained(), test[~is_new]) - 0.03
    case = updated.open(test[is_new].iloc[0])
    assert [guess.value for guess in case.prediction.concepts.values()] == ["1"] * 4 and case.explain().contributions


def test_a_textbook_row_is_enough_for_answers_to_find_a_new_class():
    book = pd.DataFrame([["fir", 1, 1, 1, 1]], columns=["y", *CONCEPTS])
    updated = coachable.update(
        trained(), cases=labelled(1, 200, classes=5).query("y == 'fir'")[:3], new_classes="fir", class_concepts=book
    )
    test = cases(9, (300, 0, 0), classes=5).assign(id=range(1, 301))
    assert np.mean([found.label for found in updated.predict(test, answers=test, reliability=1)] == test.y) > 0.99


def test_a_new_concept_is_learnt_from_a_few_dozen_ratings():
    frame = generated.species(3, (500, 100, 400), classes=4, concepts=3)
    model = coachable.train(coachable.read_table(frame, input="x*", target="y", split="split", concepts="c0"), SETTINGS)
    updated = coachable.update(model, frame[:40].drop(columns=["c0", "y", "split"]), new_concepts=["c1", "c2"])
    test = frame[frame.split == "test"]
    before, after = (
        coachable.evaluate(own, test, policies=["random"], reliability=1).curves["random"][-1]
        for own in (model, updated)
    )
    assert updated.schema.names == ["c0", "c1", "c2"] and before < 0.9 and after > 0.98


def test_a_number_is_corrected_and_its_interval_holds_there():
    def numbers(seed, sizes, shift=0):
        frame = generated.mean_of_ratings(0, (1000, 0, 0), features=12).sample(sum(sizes), random_state=seed)
        return frame.assign(
            x0=frame.x0 + shift, y=frame.y + shift / 30, split=np.repeat(["train", "val", "test"], sizes)
        )

    model = coachable.train(
        coachable.read_table(numbers(0, (400, 100, 20)), input="x*", target="y", split="split"), SETTINGS
    )
    given, test = (
        own.filter(regex="^[xy]") for own in (numbers(1, (700, 0, 0), 25)[:80], numbers(1, (700, 0, 0), 25)[80:])
    )
    before, after = (own.predict(test) for own in (model, coachable.update(model, cases=given)))
    errors = [np.sqrt(np.mean(([own.label for own in found] - test.y) ** 2)) for found in (before, after)]
    low, high = np.array([own.interval for own in after]).T
    assert errors[1] < 0.7 * errors[0] and 0.83 < ((low <= test.y) & (test.y <= high)).mean() < 0.97


def test_the_command_needs_neither_the_training_pictures_nor_their_table(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["--input", "image", "--target", "label", "--backbone", "none", "--image-size", 4, "--epochs", 2]
    assert cli("train", write_pictures(tmp_path / "home", 120, 8), *options, "--out", "model").status == 0
    shutil.rmtree("home")
    new = pd.read_csv(write_pictures(tmp_path / "lab", 40, 6))
    new[["image"]].assign(label=new.label.replace({"apple": "leaf", "leaf": "apple"})).to_csv(
        "lab/new.csv", index=False
    )
    arguments = ["update", "model", "--cases", "lab/new.csv", "--images", "lab/images"]
    assert "Each case is left out of its own fit" in cli(*arguments, "--out", "a").out
    assert sum(own["labels"] for own in json.loads(cli(*arguments, "--out", "b", "--json").out)["gains"]["new"]) == 40
    assert "say nothing about new cases" in cli("evaluate", "a", "lab/new.csv", "--images", "lab/images").out


@given(st.integers(0, 100), st.integers(2, 30))
def test_the_process_and_its_left_out_predictions_are_scikit_learns(seed, features):
    rng, groups = np.random.default_rng(seed), np.arange(12) // 2 % 5
    inputs, wanted = rng.normal(size=(12, features)), rng.normal(size=(12, 2))
    inputs /= np.sqrt((inputs**2).sum(1).mean())
    tensors = torch.tensor(inputs).float(), torch.tensor(wanted).float(), torch.ones(12), torch.tensor(groups)
    mean, left_out = sources.gaussian_process(*tensors)
    theirs = (GaussianProcessRegressor(DotProduct(), alpha=0.3 * 3.0**power, optimizer=None) for power in range(-3, 5))
    same = min(theirs, key=lambda own: np.abs(own.fit(inputs, wanted).predict(inputs) - mean(tensors[0]).numpy()).max())
    np.testing.assert_allclose(mean(tensors[0]), same.predict(inputs), atol=1e-3)
    np.testing.assert_allclose(
        left_out, cross_val_predict(same, inputs, wanted, groups=groups, cv=LeaveOneGroupOut()), atol=1e-3
    )
