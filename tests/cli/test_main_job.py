"""Train, evaluate and predict from the command line."""

import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import coachable
from coachable.cli import main
from tests.builders import write_pictures
from tests.report.pages import SECTIONS, Page

OPTIONS = [
    "--input",
    "image",
    "--images",
    "images",
    "--target",
    "label",
    "--backbone",
    "small-cnn",
    "--image-size",
    "8",
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(write_pictures(folder)), *OPTIONS, "--epochs", "40", "--out", str(folder / "model")])
    return folder


@pytest.fixture
def copy(home, tmp_path, monkeypatch):
    shutil.copytree(home, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_evaluate_finds_the_test_split(cli, home):
    figures = json.loads(cli("evaluate", home / "model", "--json").out)
    assert (figures["metric"], figures["cases"]) == ("accuracy", len(coachable.load(home / "model").split("test")))
    assert set(figures["curves"]) == {"random", figures["default_policy"]}
    assert figures["curves"]["random"][0] == 1  # The pictures show the class.
    text = cli("evaluate", home / "model", "--policy", "ucp").out
    assert all(part in text for part in ("Questions", "ucp", "majority class", "True concepts alone", "hue"))


def test_answers_supply_what_the_pictures_hide(cli, tmp_path):
    """The pictures show the hue. The class is the hue and a taste, which only an answer can tell."""
    table = pd.read_csv(path := write_pictures(tmp_path, rows=160, size=8)).drop(columns="bright")
    table["taste"] = np.where(table.index // 4 % 2, "sweet", "sour")
    table.assign(label=table.hue + " " + table.taste).to_csv(path, index=False)
    assert cli("train", path, *OPTIONS, "--epochs", "30", "--out", tmp_path / "model").status == 0
    figures = json.loads(cli("evaluate", tmp_path / "model", "--json").out)
    unaided, after_one, after_both = figures["curves"][figures["default_policy"]]
    assert 0.25 < unaided < 0.75 and after_one == after_both == 1
    assert unaided < figures["curves"]["random"][1] < 1
    flipped = json.loads(cli("evaluate", tmp_path / "model", "--json", "--wrong", "1", "--reliability", "1").out)
    assert flipped["curves"]["random"][-1] < 0.25


def test_predict_takes_a_file_a_folder_or_a_table(cli, copy):
    assert cli("predict", "model", "images/000.png").out.startswith("images/000.png: apple (")
    truth = pd.read_csv("table.csv")
    from_folder = pd.read_csv(io.StringIO(cli("predict", "model", "images").out))
    assert cli("predict", "model", "table.csv", "--out", "found.csv").status == 0
    pd.testing.assert_frame_equal(pd.read_csv("found.csv"), from_folder)
    assert from_folder[["id", "hue", "bright", "label"]].values.tolist() == truth.values.tolist()


def test_predict_takes_answers(cli, copy):
    (copy / "said.csv").write_text("image,bright,hue\n000.png,yes,\n")
    (found,) = json.loads(cli("predict", "model", "images/000.png", "--answers", "said.csv", "--json").out)
    assert [(c["value"], c["answered"]) for c in found["concepts"].values()] == [("red", False), ("yes", True)]


def test_a_changed_or_moved_test_split_asks_for_a_table(cli, tmp_path):
    table = write_pictures(tmp_path)
    assert "hue" in cli("train", table, *OPTIONS, "--epochs", "1", "--out", tmp_path / "model").err
    table.write_text(table.read_text() + "000.png,red,no,apple\n")
    changed = cli("evaluate", tmp_path / "model")
    moved = table.rename(tmp_path / "moved.csv") and cli("evaluate", tmp_path / "model")
    assert (changed.status, moved.status) == (2, 2)
    assert "has changed since training. Give a table" in changed.err and "no longer there. Give a table" in moved.err
    tested = coachable.load(tmp_path / "model").origins["test"].rows
    found = json.loads(cli("evaluate", tmp_path / "model", tmp_path / "moved.csv", "--json").out)
    assert found["cases"] == len(tested) + (0 in tested)  # The added row repeats the first.


TRAIN = ["train", "table.csv", *OPTIONS, "--out", "new"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*TRAIN, "--target", "lable"], "no column 'lable'. Did you mean 'label'"),
        ([*TRAIN, "--model", "intcme"], "Did you mean 'intcem'"),
        ([*TRAIN, "--backbone", "resnet18.a1_in1"], "Did you mean 'resnet18.a1_in1k'"),
        ([*TRAIN, "--images", "imgs"], "imgs does not exist. Did you mean 'images'"),
        ([*TRAIN, "--epochs", "0"], "epochs"),
        ([*TRAIN, "--kind", "hue"], "NAME=KIND"),
        ([*TRAIN, "--out", "model"], "already holds a model"),
        ([*TRAIN, "--config", "table.csv"], "cannot be read as TOML"),
        (["train", "table.csv", "--out", "new"], "--target. table.csv has 'image', 'hue'"),
        (["train", "mnist-ad", "--out", "new"], "Did you mean 'mnist-add'"),
        (["train", "cub", "--out", "new"], "--data. Get CUB_200_2011"),
        (["evaluate", "images"], "not a model folder"),
        (["evaluate", "model", "--policy", "learnt"], "Did you mean 'learned'"),
        (["evaluate", "model", "--wrong", "30"], "probability"),
        (["predict", "model", "images/00.png"], "does not exist. Did you mean"),
        (["predict", "model", "model/model.json"], "model.json"),
        (["predict", "model", "table.csv", "--out", "table.csv"], "would be lost"),
    ],
)
def test_a_mistake_gives_status_2_and_its_cause(cli, copy, arguments, message):
    result = cli(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert not (copy / "new").exists()


def test_bad_images_stop_training_before_it_starts(cli, copy):
    (copy / "images/003.png").write_text("not a picture")
    (copy / "images/007.png").write_bytes((copy / "images/007.png").read_bytes()[:200])
    result = cli(*TRAIN)
    assert result.status == 2 and "003.png cannot be read" in result.err and "007.png cannot be read" in result.err
    (copy / "images/010.png").rename(copy / "images/0010.png")
    assert "row 12, column 'image'" in cli(*TRAIN).err


def test_the_demo_shows_answers_raising_accuracy_and_names_what_comes_next(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("coachable.tasks.digits.SIZES", {"train": 800, "val": 200, "test": 300})
    monkeypatch.setattr("coachable.report.page.as_svg", lambda figure: b"<svg/>")
    printed = cli("demo", "--out", tmp_path).out
    assert "Questions" in printed and f"{tmp_path / 'report.html'}" in printed
    assert ".png gets its label" in printed and "because" in printed
    before, after = map(float, re.search(r"New source 1 +200 +([\d.]+)% +([\d.]+)%", printed).groups())
    assert after > before
    assert f"coachable serve {tmp_path / 'model'} {tmp_path / 'digits.csv'}" in printed
    assert set(SECTIONS) <= set(Page((tmp_path / "report.html").read_text(encoding="utf-8")).sections)
    curve = json.loads(cli("evaluate", tmp_path / "model", "--json", "--reliability", "1").out)["curves"]["random"]
    assert 0.5 < curve[0] < curve[-1] - 0.1
