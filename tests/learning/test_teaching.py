"""From labels alone to a model that asks: names, a textbook, and ratings that come through `update`."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import coachable
from coachable.belief.answers import consensus
from tests.builders import MIXED, QUICK, toy_data, toy_frame

NAMES = {"shape": {"values": ["flat", "round", "tall"]}, "wet": {"values": ["no", "yes"]}}
BOOK = pd.DataFrame({"label": ["a", "b", "c"], "shape": ["flat", "round", "tall"]})
SETTINGS = coachable.Settings(**QUICK)


@cache
def rated():
    """The shape gives the label, which the input only hints at. Wetness shows in the input, and is no clue."""
    rng = np.random.default_rng(0)
    label, wet = rng.integers(3, size=900), rng.integers(2, size=900)
    inputs = pd.DataFrame(rng.normal(size=(900, 4)) + np.c_[np.eye(3)[label], 5 * wet]).add_prefix("x")
    concepts = {"shape": BOOK["shape"].to_numpy()[label], "wet": np.array(["no", "yes"])[wet]}
    return inputs.round(4).assign(
        **concepts, label=BOOK["label"].to_numpy()[label], split=["train", "val", "test"] * 300
    )


def trained(hidden=("shape", "wet"), **options):
    """Only the test rows keep their ratings."""
    frame = rated().copy()
    frame.loc[frame.split != "test", list(hidden)] = None
    return coachable.train(coachable.read_table(frame, input="x*", target="label", split="split", **options), SETTINGS)


@cache
def from_names():
    return trained(describe=NAMES)


def curve(model):
    test, policy = rated().query("split == 'test'"), model.default_policy()
    return coachable.evaluate(model, test, policies=[policy], reliability=1).curves[policy]


def right_guesses(model, name):
    test = rated().query("split == 'test'")
    return np.mean([p.concepts[name].value for p in model.predict(test)] == test[name])


def ratings(start, stop, split="train"):
    return rated().query("split == @split")[start:stop].drop(columns=["label", "split"])


def test_from_names_it_predicts_and_says_that_it_knows_no_concept(caplog):
    start, *later = curve(model := from_names())
    assert start > 0.55
    assert later == pytest.approx([start, start])
    caplog.clear()
    model.predict(ratings(0, 1))
    assert "knows no concept yet" in caplog.text


def test_thirty_ratings_teach_it_and_survive_saving(tmp_path, caplog):
    coachable.update(from_names(), ratings(0, 30)).save(tmp_path)
    caplog.clear()
    model = coachable.load(tmp_path)
    assert curve(model)[0] == pytest.approx(curve(from_names())[0], abs=0.02)
    assert curve(model)[1] > 0.97
    assert right_guesses(model, "wet") > 0.93
    assert "knows no" not in caplog.text


def test_ratings_in_two_rounds_give_the_model_of_one_round():
    once = coachable.update(from_names(), ratings(0, 30))
    twice = coachable.update(coachable.update(from_names(), ratings(0, 12)), ratings(12, 30))
    assert once.predict(ratings(0, 20, "test")) == twice.predict(ratings(0, 20, "test"))


def test_a_withdrawn_rating_leaves_the_model():
    blank, probe = ratings(20, 30).assign(shape=None, wet=None), ratings(0, 20, "test")
    withdrawn = coachable.update(coachable.update(from_names(), ratings(0, 30)), blank)
    assert withdrawn.predict(probe) == coachable.update(from_names(), ratings(0, 20)).predict(probe)


def test_raters_who_only_fill_blanks_of_different_cases_are_not_measured():
    updated = coachable.update(from_names(), ratings(0, 60).assign(who=["first", "second"] * 30), rater="who")
    assert updated.raters == {} and updated.fitted.expert is None


def test_the_same_true_ratings_under_two_names_are_reliable():
    twice = pd.concat([ratings(0, 60).assign(who=name) for name in ("first", "second")])
    assert min(coachable.update(from_names(), twice, rater="who").raters.values()) > 0.98


def test_ratings_of_test_cases_teach_nothing():
    with pytest.raises(coachable.InputError, match="Test and calibration cases stay held out"):
        coachable.update(from_names(), ratings(0, 30, "test"))
    mixed = coachable.update(from_names(), pd.concat([ratings(0, 30), ratings(0, 30, "test")]))
    assert len(mixed.records.reports) == 30


def test_a_textbook_is_enough_to_ask_and_ratings_put_it_right():
    model = trained(describe=NAMES, class_concepts=BOOK)
    assert model.fitted.unknown_concepts == ["wet"]
    assert curve(model)[1] > max(0.95, curve(model)[0] + 0.1)

    mistaken = trained(describe=NAMES, class_concepts=BOOK.assign(shape=["round", "flat", "tall"]))
    assert curve(mistaken)[1] < 0.6
    assert curve(coachable.update(mistaken, ratings(0, 60)))[1] > 0.97


def test_a_new_concept_joins_a_rated_table():
    model = trained(hidden=["wet"], describe={"wet": NAMES["wet"]})
    assert "nothing of 'wet' yet" in model.unknown_concepts_warning
    updated = coachable.update(model, ratings(0, 30).drop(columns="shape"))
    assert right_guesses(model, "wet") < 0.6 < 0.93 < right_guesses(updated, "wet")
    assert curve(updated)[1] > 0.97


def test_every_kind_of_concept_is_learnt_for_a_numeric_target():
    frame = toy_frame(600).assign(split=["train", "val", "test"] * 200)
    columns = ["round", "colour", "marks::dots", "marks::stripes", "grade", "weight"]
    describe = {
        "round": {"values": ["no", "yes"]},
        "colour": {"values": ["blue", "green", "red"]},
        "marks": {"kind": "multilabel", "values": ["dots", "stripes"]},
        "grade": {"kind": "ordinal", "values": [1, 2, 3, 4]},
        "weight": {"kind": "continuous", "values": [4, 16]},
    }
    model = coachable.train(toy_data("amount", frame.drop(columns=columns), split="split", describe=describe), SETTINGS)
    updated, test = coachable.update(model, frame.query("split == 'train'")[:60]), frame.query("split == 'test'")
    (before,), (after,) = (
        coachable.evaluate(m, test, policies=["random"], reliability=1).curves.values() for m in (model, updated)
    )
    assert before[-1] == pytest.approx(before[0], rel=0.02)
    assert after[-1] < 0.5 * before[-1]


def test_raters_are_joined_by_majority_and_by_mean():
    def slots(**values):
        said = [c.encode(values[c.name]) if c.name in values else [np.nan] * c.slots for c in MIXED.concepts]
        return np.concatenate(said, dtype=np.float32)

    three = [
        slots(round="yes", colour="red", grade="1", weight=9, marks=["dots"]),
        slots(round="no", colour="blue", grade="2", weight=12, marks=["dots", "stripes"]),
        slots(colour="green", grade="4", marks=[]),
    ]
    joined = consensus(MIXED, np.stack(three), np.zeros(3, dtype=np.intp), 2)
    np.testing.assert_allclose(joined, [slots(grade="2", weight=10.5, marks=["dots"]), slots()])


@pytest.mark.parametrize("target", ["label", "amount"])
def test_a_table_without_concepts_trains_a_black_box_alone(cli, tmp_path, target):
    table, out = tmp_path / "labels.csv", tmp_path / "model"
    toy_frame().filter(regex=f"^x|{target}").to_csv(table, index=False)
    options = [table, "--input", "x*", "--target", target]
    assert "--class-concepts" in cli("inspect", *options).err
    refused = cli("train", *options, "--out", out)
    assert (refused.status, "only --model blackbox" in refused.err) == (2, True)

    assert cli("train", *options, "--out", out, "--model", "blackbox", "--epochs", 40).status == 0
    assert cli("evaluate", out, "--report", tmp_path / "report.html").status == 0
    evaluation = coachable.evaluate(model := coachable.load(out))
    ((figure,),) = {tuple(curve) for curve in evaluation.curves.values()}
    assert figure > evaluation.baseline if target == "label" else figure < evaluation.baseline
    assert model.open(toy_frame().iloc[0].to_dict()).next_question() is None
