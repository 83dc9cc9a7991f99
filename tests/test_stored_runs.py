"""Checkpoints and comparison runs know their inputs, and those of each format version go on as they began."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open

import coachable
from coachable import InputError, Settings
from coachable.comparison.grid import Measures, Run
from coachable.comparison.runs import Runner
from coachable.config import read_config, read_configured
from tests.builders import write_pictures

pytestmark = pytest.mark.brief_fitting


@pytest.fixture
def copy(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def resumed(checkpoint):
    config = read_config(Path("config-v1.toml"))
    return coachable.train(read_configured(config["data"]), Settings(**config["train"]), checkpoint=checkpoint)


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


def test_a_checkpoint_of_version_1_can_be_resumed_twice(copy):
    assert resumed("checkpoint-v1").history == resumed("checkpoint-v1").history


def test_a_checkpoint_of_version_2_goes_on_after_its_last_epoch(copy):
    with safe_open("checkpoint-v2", "pt") as file:
        stored = json.loads(file.metadata()["header"])["history"]
    assert [epoch.model_dump() for epoch in resumed("checkpoint-v2").history[:-1]] == stored


def test_a_comparison_of_version_2_is_not_run_again(copy):
    (run,) = Path("comparison-v2/runs").iterdir()
    stored = json.loads(run.read_text())
    (row,) = coachable.compare("comparison-v1.toml", "comparison-v2").to_dict()["rows"]
    assert row["results"] == [stored]


def test_runs_that_are_added_to_a_comparison_of_version_1_share_its_splits(copy, monkeypatch):
    tested = []
    monkeypatch.setattr(Runner, "do", lambda runner, run: tested.append(runner.data.test.ids))
    Path("more.toml").write_text(Path("comparison-v1.toml").read_text().replace("[3]", "[3, 4]"))
    coachable.compare("more.toml", "comparison-v1")
    assert tested == [["2", "9", "12", "15", "28", "40", "46", "48", "58"]]  # As version 1 drew them.
