"""`update` learns real raters, and every way of asking uses what it learnt."""

import json
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest

import coachable
from benchmarks import generated
from coachable.review.service import ReviewService
from tests.builders import QUICK, toy_frame, toy_model

ERRORS = {"sharp": 0.02, "fair": 0.12, "hasty": 0.25, "lost": 0.48}
CONCEPTS = [f"c{index}" for index in range(6)]


def cases(sizes=(500, 200, 600), seed=0):
    rng = np.random.default_rng(seed)
    label = rng.integers(4, size=sum(sizes))
    bits = np.array([[0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0], [1, 0, 0, 1, 1, 1]])[label]
    return generated.table(0.8 * bits + rng.normal(size=bits.shape), bits, label, sizes).round(4)


def rated_by_all(frame):
    rng = np.random.default_rng(1)
    said = [
        (frame[CONCEPTS] ^ (rng.random((len(frame), 6)) < error)).assign(who=name) for name, error in ERRORS.items()
    ]
    return pd.concat(said).assign(id=lambda table: table.index + 1)


@cache
def trained():
    data = coachable.read_table(cases(), input="x*", target="y", split="split")
    return coachable.train(data, coachable.Settings(**QUICK))


@cache
def updated():
    return coachable.update(trained(), rated_by_all(cases()), rater="who")


def end(model, answers, **options):
    values = coachable.evaluate(model, answers=answers, policies=["information"], **options).curves["information"]
    return values[-1] - values[0]


def test_each_raters_reliability_is_estimated():
    assert updated().raters == pytest.approx({name: 1 - error for name, error in ERRORS.items()}, abs=0.02)
    assert trained().raters == {}


def test_that_needs_no_true_labels_and_such_cases_are_not_new_any_more():
    new = cases((400, 0, 0), seed=5)
    answers = rated_by_all(new).drop(columns="id").join(new.filter(like="x"))
    model = coachable.update(trained(), answers, rater="who")
    assert model.raters == pytest.approx({name: 1 - error for name, error in ERRORS.items()}, abs=0.03)
    assert (
        "say nothing about new cases" in coachable.evaluate(model, new.drop(columns="split"), questions=0).warnings[0]
    )


def test_an_update_adds_to_what_was_learnt_of_the_raters():
    answers, model = rated_by_all(cases()), trained()
    for names in (["sharp", "fair"], ["hasty", "lost"]):
        model = coachable.update(model, answers[answers.who.isin(names)], rater="who")
    assert model.raters == pytest.approx(updated().raters, abs=1e-4)


def test_nobody_is_checked_against_their_own_export():
    own = rated_by_all(cases()).query("who == 'hasty'")
    exported = cases().assign(**own[CONCEPTS], **{"rated by": "Hasty; somebody"})
    model = coachable.train(
        coachable.read_table(exported, input="x*", target="y", split="split"), coachable.Settings(**QUICK)
    )
    assert coachable.update(model, own, rater="who").raters == {}


@pytest.mark.parametrize("target", ["label", "amount"])
def test_a_perfect_rater_is_worth_a_reliability_of_one_also_beside_a_poor_one(target):
    model, frame = toy_model(target)[0], toy_frame(900).assign(id=range(1, 901))
    perfect = frame.drop(columns=frame.filter(like="x")).assign(who="perfect")
    poor = perfect.sample(frac=1, random_state=0).assign(id=range(1, 901), who="poor")
    poor = pd.concat([poor[::2], perfect[1::2].assign(who="poor")])

    def last(model, **options):
        return coachable.evaluate(model, policies=["random"], draws=1, **options).curves["random"][-1]

    told = pytest.approx(last(model, reliability=1), abs=0.025)
    assert last(model, answers=perfect) == told
    assert last(coachable.update(model, pd.concat([perfect, poor]), rater="who"), answers=perfect) == told


def test_a_person_with_few_answers_is_drawn_towards_the_group():
    frame = cases()
    alike = rated_by_all(frame).query("who == 'fair'").assign(who=lambda table: table.id % 20)
    unlucky = (1 - frame[CONCEPTS]).head(1).assign(who="unlucky", id=1)
    assert coachable.update(trained(), pd.concat([alike, unlucky]), rater="who").raters["unlucky"] > 0.8


def test_the_worst_rater_does_no_harm_and_the_best_still_helps():
    answers = rated_by_all(cases())
    worst, best = answers[answers.who == "lost"], answers[answers.who == "sharp"]
    assert end(updated(), worst) > -0.01 > end(updated(), worst.drop(columns="who")) + 0.03
    assert end(updated(), best) > 0.3


def test_test_cases_teach_nothing():
    answers = rated_by_all(cases())
    spoilt = answers.assign(c1=answers.c1.where(answers.id <= 700, 1 - answers.c1))
    assert coachable.update(trained(), spoilt, rater="who").raters == updated().raters
    estimates = [coachable.evaluate(trained(), answers=table, questions=0).reliability for table in (answers, spoilt)]
    assert estimates[0] == estimates[1]
    with pytest.raises(coachable.InputError, match="stay held out"):
        coachable.update(trained(), answers[answers.id > 700], rater="who")


def test_mistakes_that_come_together_are_not_counted_several_times():
    frame = cases()
    slips = np.random.default_rng(2).random((len(frame), 1)) < 0.3
    answers, test = (frame[CONCEPTS] ^ slips).assign(id=frame.index + 1), trained().split("test")

    def sure_and_wrong(found, sure):
        return np.mean([p.probability > sure and p.label != str(y) for p, y in zip(found, frame.y[700:], strict=True)])

    learnt = coachable.update(trained(), answers).predict(test, answers=answers)
    as_independent = trained().predict(test, answers=answers, reliability=0.7)
    assert sure_and_wrong(learnt, 0.9) < 0.02
    assert sure_and_wrong(as_independent, 0.7) > sure_and_wrong(learnt, 0.7) + 0.04


def test_predict_open_and_the_app_use_each_persons_reliability(tmp_path):
    updated().save(tmp_path / "model")
    model, row = coachable.load(tmp_path / "model"), cases().tail(1).filter(like="x").reset_index(drop=True)
    row.to_csv(tmp_path / "case.csv", index=False)
    moved = {}
    with closing(ReviewService(tmp_path / "model", tmp_path / "store")) as service:
        service.fill(tmp_path / "case.csv")
        for name in ("sharp", "LOST"):
            case = model.open(row.iloc[0], reliability=name)
            start, expected = case.prediction.probabilities, case.answer("c5", "1").probabilities
            (predicted,) = model.predict(row, answers={"id": [1], "c5": [1], "who": [name]})
            shown = service.answer(1, name, 0, "c5", "1").prediction
            assert predicted.probabilities == pytest.approx(expected, abs=1e-5) == shown.probabilities
            moved[name] = expected["3"] - start["3"]
    assert moved["sharp"] > 5 * abs(moved["LOST"])
    with pytest.raises(coachable.InputError, match="Unknown rater 'shrap'. Did you mean 'sharp'"):
        model.open(row.iloc[0], reliability="shrap")


def test_the_command_takes_a_table_or_a_store(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases().to_csv("table.csv", index=False)
    rated_by_all(cases()).rename(columns={"id": "row"}).to_csv("votes.csv", index=False)
    assert cli("train", "table.csv", "--input", "x*", "--target", "y", "--epochs", "2", "--out", "model").status == 0
    found = json.loads(cli("update", "model", "--answers", "votes.csv", "--rater", "who", "--out", "a", "--json").out)
    assert list(found["raters"]) == list(ERRORS) and found["raters"] == coachable.load("a").raters

    new = cases((30, 0, 0), seed=7)
    new.filter(like="x").to_csv("new.csv", index=False)
    with closing(ReviewService(tmp_path / "model", tmp_path / "store")) as service:
        service.fill(tmp_path / "new.csv")
        for row, truth in new.iterrows():
            for name, flips in (("first", 0), ("second", 0), ("contrary", 1)):
                for revision, concept in enumerate(CONCEPTS[:3]):
                    service.answer(row + 1, name, revision, concept, str(truth[concept] ^ flips))
    assert "contrary" in cli("update", "model", "--store", "store", "--out", "b").out
    raters = coachable.load("b").raters
    assert raters["first"] > 0.9 > 0.2 > raters["contrary"]
    for arguments, message in (
        ([], "nothing to update"),
        (["--answers", "votes.csv", "--rater", "whom"], "no column 'whom'"),
        (["--store", "store", "--rater", "who"], "takes no other table or name"),
    ):
        assert message in cli("update", "model", "--out", "c", *arguments).err
