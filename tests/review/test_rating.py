"""`serve --rate` and `--rate-test`, through the JSON interface."""

import shutil
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn.linear_model import LogisticRegression

import coachable
from coachable.review.rating.service import RatingService
from coachable.review.web.guard import Access
from coachable.review.web.rating_api import create_rating_app
from tests.builders import QUICK
from tests.review.setups import rewrite

NAMES = {"shape": {"values": ["flat", "round", "tall"]}, "wet": {"values": ["no", "yes"]}}


@cache
def truth():
    """One class is rare. The shape follows the class, and wetness shows in `x3`."""
    rng = np.random.default_rng(0)
    label, wet = rng.choice(3, size=500, p=[0.6, 0.35, 0.05]), rng.integers(2, size=500)
    inputs = pd.DataFrame(rng.normal(size=(500, 4)) + np.c_[3 * np.eye(3)[label], 2 * wet]).add_prefix("x").round(4)
    said = {"shape": np.array(NAMES["shape"]["values"])[label], "wet": np.array(["no", "yes"])[wet]}
    splits = ["train", "train", "train", "val", "test"] * 100
    return inputs.assign(**said, label=np.array(["alpha", "beta", "gamma"])[label], split=splits)


def train(home, table, out="model", names=NAMES):
    data = coachable.read_table(table, input="x*", target="label", split="split", describe=names)
    coachable.train(data, coachable.Settings(**QUICK)).save(home / out)


@cache
def _unrated():
    home = Path((scratch := TemporaryDirectory()).name).resolve()
    truth().drop(columns=list(NAMES)).to_csv(home / "labels.csv", index=False)
    train(home, home / "labels.csv")
    return scratch, home


class Rater:
    def __init__(self, client, name="ann"):
        self.client, self.name = client, name

    def next(self):
        return self.client.post("rating/next", json={"reviewer": self.name}).raise_for_status().json()["sheet"]

    def send(self, sheet, **values):
        rating = {"reviewer": self.name, "revision": sheet["revision"], "values": values}
        return self.client.post(f"cases/{sheet['number']}/rating", json=rating)

    def rate_truly(self, count, known=None):
        """Returns the rows that were rated."""
        known, rows = truth() if known is None else known, []
        for _ in range(count):
            rows.append(row := row_of(sheet := self.next()))
            self.send(sheet, **known.loc[row, sheet["concepts"]]).raise_for_status()
        return known.loc[rows]

    def progress(self):
        return self.client.get("rating").raise_for_status().json()


def row_of(sheet):
    shown = pd.Series(sheet["measurements"]).astype(float)
    return (truth()[shown.index] - shown).abs().sum(axis=1).idxmin()


@pytest.fixture
def rate(tmp_path):
    """Starts a server on the store `ratings`, and stops the one before."""
    shutil.copytree(_unrated()[1], tmp_path, dirs_exist_ok=True)
    rewrite(tmp_path / "model", str(_unrated()[1]), str(tmp_path))
    services = []

    def stop():
        while services:
            services.pop().close()

    def start(split="train", model="model"):
        stop()
        services.append(RatingService(tmp_path / model, tmp_path / "ratings", split))
        return Rater(TestClient(create_rating_app(services[0], Access()), "http://127.0.0.1:8000/api/v1"))

    start.stop = stop
    yield start
    stop()


def test_classes_take_turns_with_typical_training_cases_first(rate):
    rated = (ann := rate()).rate_truly(12)
    assert set(rated.split) == {"train"} and ann.progress()["cases"] == 300
    assert Counter(rated.label) == {"alpha": 4, "beta": 4, "gamma": 4}
    inputs = truth().filter(like="x")
    distances = (inputs - inputs.groupby(truth().label).transform("mean")).pow(2).sum(axis=1)
    assert (distances[rated.index[:3]] < distances.quantile(0.2)).all()


def test_doubtful_cases_follow_five_typical_ones_of_each_class(rate):
    rated, train = rate().rate_truly(18), truth().query("split == 'train'")
    linear = LogisticRegression().fit(train.filter(like="x"), train.label)
    is_right = linear.predict(rated.filter(like="x")) == rated.label
    assert is_right[:15].mean() > 0.7
    assert not is_right[15:].any()


def test_a_sheet_does_not_give_the_label_away(rate):
    sheet = rate().next()
    assert truth().label[row_of(sheet)] not in str(sheet)
    assert (sheet["concepts"], sheet["guesses"]) == (["shape", "wet"], {})


def test_test_cases_have_a_round_of_their_own_that_only_evaluates(rate, cli, tmp_path):
    rate().rate_truly(30)
    ann, options = rate("test"), ["--store", tmp_path / "ratings"]
    assert set(ann.rate_truly(20).split) == {"test"}
    assert ann.progress() == {"split": "test", "rated": 20, "cases": 100, "partly": 0, "named": {}}
    rate.stop()

    assert cli("update", tmp_path / "model", *options, "--out", tmp_path / "taught").status == 0
    model = coachable.load(tmp_path / "taught")
    assert len(model.known("train").rated()) == 30
    assert cli("export-answers", tmp_path / "taught", *options, "--out", tmp_path / "all.csv").status == 0
    evaluation = coachable.evaluate(model, answers=tmp_path / "all.csv")
    assert (evaluation.cases, evaluation.curves[evaluation.default_policy][-1]) == (20, 1)


def test_two_people_get_different_cases_and_a_restart_loses_nothing(rate):
    ann = rate()
    first, second = ann.next(), Rater(ann.client, "bob").next()
    assert first["number"] != second["number"] and ann.next()["number"] == first["number"]
    ann.send(first, shape="flat", wet=None).raise_for_status()

    ann = rate()
    assert ann.next()["number"] not in (first["number"], second["number"])
    assert Rater(ann.client, "bob").next() == second
    again = ann.client.get(f"cases/{first['number']}/rating", params={"reviewer": "ann"}).json()
    assert again["values"] == {"shape": "flat", "wet": None}


def test_a_rating_is_stored_whole_or_not_at_all_and_once(rate):
    ann = rate()
    sheet = ann.next()
    refused = ann.send(sheet, shape="flat", wet="maybe")
    assert refused.status_code == 422 and "'maybe'" in refused.text
    assert ann.next() == sheet

    stored = ann.send(sheet, shape="flat", wet=True).json()
    assert ann.send(sheet, shape="flat", wet=True).json() == stored
    assert ann.send(sheet, shape="tall").status_code == 409
    assert ann.send(stored, shape="tall").json()["values"] == {"shape": "tall", "wet": "yes"}
    assert ann.send(sheet | {"number": 99}, shape="flat").status_code == 404


def test_an_export_fills_blanks_and_reports_conflicts(rate, cli, tmp_path):
    rated = rate().rate_truly(6)
    rate.stop()
    table, (other, same) = pd.read_csv(tmp_path / "labels.csv").assign(wet=None), rated.index[:2]
    table.loc[[other, same], "wet"] = [{"yes": "no", "no": "yes"}[rated.wet[other]], rated.wet[same]]
    table.to_csv(onto := tmp_path / "since.csv", index=False)
    options = ["--store", tmp_path / "ratings", "--onto", onto, "--out", tmp_path / "filled.csv"]
    result = cli("export-answers", tmp_path / "model", *options)
    assert f"Kept 1 rating of the table's own that reviewers gave otherwise: '{other + 1}: wet'" in result.err

    table.loc[rated.index[2:], "wet"] = rated.wet
    filled = pd.read_csv(tmp_path / "filled.csv")
    assert filled.pop("rated by").dropna().to_dict() == dict.fromkeys(rated.index, "ann")
    assert filled.fillna("").to_dict("list") == table.assign(shape=rated["shape"]).fillna("").to_dict("list")


def test_a_concept_is_added_later_and_the_store_keeps_its_answers(rate, cli, tmp_path):
    first = rate().rate_truly(15)
    train(tmp_path, tmp_path / "labels.csv", "wider", NAMES | {"high": {"values": ["no", "yes"]}})
    known, ann = truth().assign(high=np.where(truth().x0 > 2, "yes", "no")), rate(model="wider")
    assert ann.next()["concepts"] == ["shape", "wet", "high"] and len(ann.next()["values"]) == 2
    assert (ann.progress()["rated"], ann.progress()["partly"]) == (0, 15)
    assert set(ann.rate_truly(15, known).index) == set(first.index)
    rate.stop()

    options = ["--store", tmp_path / "ratings", "--onto", tmp_path / "labels.csv", "--out", tmp_path / "filled.csv"]
    cli("export-answers", tmp_path / "wider", *options)
    filled = pd.read_csv(tmp_path / "filled.csv").dropna().drop(columns="rated by")
    pd.testing.assert_frame_equal(filled, known.loc[sorted(first.index), filled.columns])
    assert list(filled.columns[-3:]) == ["shape", "wet", "high"]


def test_rating_takes_no_other_cases(cli, tmp_path):
    result = cli("serve", tmp_path, tmp_path / "new.csv", "--rate")
    assert (result.status, "give no other cases" in result.err) == (2, True)
