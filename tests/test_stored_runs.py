"""Checkpoints and comparison runs know their inputs, and go on as they began, also those of earlier releases."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors import safe_open

import coachable
from coachable import InputError, Settings
from coachable.comparison.grid import Measures, Run
from coachable.comparison.runs import Runner
from coachable.config import read_config, read_configured
from coachable.settings import MODELS
from tests.builders import QUICK, toy_data, write_pictures
from tests.tiny_bert import write_bert


@pytest.fixture
def copy(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


TESTED_BY_VERSION_1 = ["2", "9", "12", "15", "28", "40", "46", "48", "58"]


def resumed(checkpoint, data=None, **changes):
    config = read_config(Path("config-v1.toml"))
    cases, settings = read_configured(config["data"] | (data or {})), Settings(**config["train"] | changes)
    return coachable.train(cases, settings, checkpoint=checkpoint)


def header(checkpoint):
    with safe_open(checkpoint, "pt") as file:
        return json.loads(file.metadata()["header"])


def test_another_image_under_the_same_name_makes_another_run(tmp_path):
    table = write_pictures(tmp_path)
    header, *rows = table.read_text().splitlines()
    splits = ["train"] * 40 + ["val"] * 10 + ["test"] * 10
    table.write_text("\n".join([f"{header},split", *map(",".join, zip(rows, splits, strict=True))]))
    settings = Settings(model="cbm", backbone="small-cnn", image_size=20, epochs=1, checkpoint_seconds=0)
    before = coachable.read_table(table, input="image", target="label", images=tmp_path / "images")
    coachable.train(before, settings, checkpoint=tmp_path / "run")
    shutil.copy(tmp_path / "images/004.png", tmp_path / "images/000.png")
    after = coachable.read_table(table, input="image", target="label", images=tmp_path / "images")
    with pytest.raises(InputError, match="other data or settings"):
        coachable.train(after, settings, checkpoint=tmp_path / "run")
    run = Run("cbm", "", settings, Measures())
    assert Runner(before, tmp_path).path(run) != Runner(after, tmp_path).path(run)


@pytest.mark.parametrize("name", ["checkpoint-v1", "checkpoint-v2", "checkpoint-v3"])
def test_a_stored_checkpoint_goes_on_after_its_last_epoch_and_is_then_of_todays_format(copy, name):
    stored, first = header(name)["history"], resumed(name)
    assert [epoch.model_dump() for epoch in first.history[:-1]] == stored
    settings = header(name)["run"]["settings"]
    assert (settings["weight_decay"], settings["head_layers"], settings["finetune"]) == (10, [4], False)
    assert resumed(name).history == first.history


def test_a_run_of_version_1_is_tested_on_cases_that_it_did_not_learn_from(copy, caplog):
    for _ in ("converted now", "converted before"):
        caplog.clear()
        rows = resumed("checkpoint-v1").origins["test"].rows
        assert [str(row + 1) for row in rows] == TESTED_BY_VERSION_1
        assert "begun on other splits" in caplog.text


@pytest.mark.parametrize("name", ["checkpoint-v1", "checkpoint-v2", "checkpoint-v3"])
def test_a_stored_checkpoint_refuses_other_settings_splits_and_cells(copy, name):
    before = Path(name).read_bytes()
    table = pd.read_csv("table.csv", dtype=str)
    table.assign(round=table["round"].to_numpy()[::-1]).to_csv("other.csv", index=False)
    for changes in ({"seed": 1}, {"epochs": 4}, {"data": {"split_seed": 2}}, {"data": {"table": "other.csv"}}):
        with pytest.raises(InputError, match="other data or settings"):
            resumed(name, **changes)
    assert Path(name).read_bytes() == before


def test_a_run_outlasts_a_change_of_defaults(tmp_path, monkeypatch):
    data, settings = toy_data(), Settings(model="cbm", epochs=2, checkpoint_seconds=0)
    first = coachable.train(data, settings, checkpoint=tmp_path / "run")
    monkeypatch.setattr(type(data.train.inputs), "default_backbone", "none")
    monkeypatch.setitem(MODELS, "cbm", {**MODELS["cbm"], "head_layers": (7,)})
    again = coachable.train(data, settings, checkpoint=tmp_path / "run")
    assert (again.history, again.settings.head_layers, again.settings.backbone) == (first.history, (), "mlp")
    with pytest.raises(InputError, match="differs in 'model'"):
        coachable.train(data, Settings(epochs=2), checkpoint=tmp_path / "run")


def test_of_several_backbones_a_frozen_one_stays_frozen(tmp_path):
    frame = pd.read_csv(write_pictures(tmp_path, rows=30, size=8))
    frame["image"], frame["note"] = f"{tmp_path}/images/" + frame.image, [f"the food was {n}" for n in range(30)]
    data = coachable.read_table(frame, input=["image", "note"], target="label")
    names = f"small-cnn,note={write_bert(tmp_path / 'bert')}"
    settings = Settings(model="cbm", epochs=1, backbone=names, image_size=8, checkpoint_seconds=0)
    first, again = (coachable.train(data, settings, checkpoint=tmp_path / "run") for _ in range(2))
    assert [part.frozen for part in again.encoder.parts] == [False, True] and again.history == first.history


def test_a_frozen_backbone_that_gives_other_features_is_refused(tmp_path):
    data, settings = toy_data(), Settings(**QUICK, checkpoint_seconds=0)
    first, second = (torch.nn.Linear(8, 5).requires_grad_(False) for _ in range(2))
    coachable.train(data, settings, backbone=first, checkpoint=tmp_path / "run")
    with pytest.raises(InputError, match="other features"):
        coachable.train(data, settings, backbone=second, checkpoint=tmp_path / "run")


@pytest.mark.parametrize("name", ["comparison-v1", "comparison-v2", "comparison-v3"])
def test_a_stored_comparison_is_not_run_again(copy, name):
    (run,) = Path(name, "runs").iterdir()
    stored = json.loads(run.read_text())
    for _ in ("converted now", "converted before"):
        (row,) = coachable.compare("comparison-v1.toml", name).to_dict()["rows"]
        assert row["results"] == [stored]


def test_runs_that_are_added_to_a_comparison_of_version_1_share_its_splits_and_defaults(copy, monkeypatch):
    tested = []
    monkeypatch.setattr(Runner, "do", lambda runner, run: tested.append((runner.data.test.ids, runner.data.preset)))
    Path("more.toml").write_text(Path("comparison-v1.toml").read_text().replace("[3]", "[3, 4]"))
    for _ in ("converted now", "converted before"):
        coachable.compare("more.toml", "comparison-v1")
    assert [(ids, preset["cloning_epochs"]) for ids, preset in tested] == [(TESTED_BY_VERSION_1, 20)] * 2
