import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import coachable
from coachable.comparison import runs
from coachable.comparison.grid import Plan, runs_of
from coachable.comparison.summary import Comparison, rows_of
from coachable.config import read_config
from tests.builders import toy_frame

CONFIG = """
[data]
table = "toy.csv"
input = ["x*"]
target = "label"
ignore = ["sick", "amount"]

[train]
epochs = 4
cloning_epochs = 0
evidence = false

[compare]
seeds = [0, 1]
policies = ["learned", "cvi"]

[compare.models.cem]
search = { learning_rate = [1e-7, 1e-2] }

[compare.models.ablation]
model = "intcem"
seeds = [0]
policies = ["learned"]
vary = { gamma = [1, 2] }
"""


@pytest.fixture
def config(tmp_path):
    toy_frame().to_csv(tmp_path / "toy.csv", index=False)
    (tmp_path / "grid.toml").write_text(CONFIG)
    return tmp_path / "grid.toml"


@pytest.fixture
def trainings(monkeypatch):
    done = []
    monkeypatch.setattr(runs, "train", lambda d, s, **o: done.append(s) or coachable.train(d, s, **o))
    return done


def test_jobs_share_the_grid_and_the_table_holds_the_validated_choice(cli, config, trainings):
    out = config.parent / "out"
    assert "Not finished yet" in cli("compare", config, "--out", out, "--job", 1, "--jobs", 2).out
    assert len(trainings) == 3
    result = cli("compare", config, "--out", out)
    assert (result.status, len(trainings), result.out) == (0, 6, (out / "results.md").read_text())
    rows = json.loads((out / "results.json").read_text())["rows"]
    assert [row["name"] for row in rows] == ["cem", "ablation (gamma=1)", "ablation (gamma=2)"]
    assert [list(row["curves"]["true"]) for row in rows] == [["cvi"], ["learned"], ["learned"]]
    assert rows[0]["chosen"] == "learning_rate=0.01"
    won, lost = (100 * np.array(rows[0]["validation"][f"learning_rate={rate}"]) for rate in (0.01, 1e-7))
    assert won.mean() > lost.mean()
    assert f"| cem | learning_rate=1e-07 | {lost.mean():.2f} ± {lost.std(ddof=1):.2f} |" in result.out

    data = coachable.read_table(config.parent / "toy.csv", input="x*", target="label", ignore=["sick", "amount"])
    winners = [settings for settings in trainings if settings.model == "cem" and settings.learning_rate == 0.01]
    curves = [coachable.evaluate(coachable.train(data, s), policies=["cvi"]).curves["cvi"] for s in winners]
    table = pd.read_csv(out / "results.csv").query("model == 'cem'")
    np.testing.assert_allclose(table[["mean", "std"]].T, [np.mean(curves, 0), np.std(curves, 0, ddof=1)], atol=1e-9)
    assert (out / "curves-true.png").read_bytes().startswith(b"\x89PNG")

    config.write_text(CONFIG.replace("[1, 2]", "[1, 3]"))
    cli("compare", config, "--out", out)
    assert [settings.gamma for settings in trainings[6:]] == [3]


def test_folds_are_resumed_and_the_spread_is_over_them(cli, config, trainings):
    text = CONFIG.partition("[compare.models")[0].replace("epochs = 4", "epochs = 1")
    config.write_text(text + "folds = 2\n[compare.models.cbm]")
    out = config.parent / "out"
    cli("compare", config, "--out", out, "--jobs", 2)
    result = cli("compare", config, "--out", out)
    assert len(trainings) == 4 and "standard deviation over folds" in result.out and "Warning" not in result.err
    curves = {
        run["run"]: run["curves"]["true"]["cvi"] for run in map(json.loads, map(Path.read_text, out.glob("runs/*")))
    }
    by_fold = [np.mean([curves[f"cbm, seed {seed}, fold {fold}"] for seed in (0, 1)], 0) for fold in (1, 2)]
    table = pd.read_csv(out / "results.csv")
    np.testing.assert_allclose(table[["mean", "std"]].T, [np.mean(by_fold, 0), np.std(by_fold, 0, ddof=1)], atol=1e-9)
    assert table.loc[0, ["seeds", "folds", "spread_over"]].tolist() == [2, 2, "folds"]


def test_each_fold_makes_its_own_choice_and_tiny_errors_keep_their_digits():
    plan = Plan(seeds=[0], folds=2, models={"cbm": {"search": {"epochs": [1, 2]}}})
    finished = []
    for run in runs_of(plan, {}, "plan"):
        gain = -1.0 if run.settings.epochs == run.fold + 1 else -2.0 - run.fold
        curves = {"true": {"cvi": [run.settings.epochs * 1e-9] * 2}}
        finished.append((run, runs.Result(run=str(run), validation_gain=gain, curves=curves, figures={})))
    comparison = Comparison("rmse", [0], rows_of(finished), [], [], folds=2)
    assert comparison.rows[0].chosen == "epochs=1; epochs=2"
    assert "| cbm | cvi | 1.500e-09 ± 7.071e-10 |" in str(comparison)


def test_a_failed_run_spares_the_others_and_is_tried_again(cli, config, trainings):
    config.write_text(
        CONFIG.partition("[compare.models")[0] + '[compare.models.cem]\nvary = { backbone = ["small-cnn", "mlp"] }'
    )
    for expected in (4, 6):
        result = cli("compare", config, "--out", config.parent / "out")
        assert (result.status, len(trainings)) == (1, expected)
        assert "Failed: cem (backbone=small-cnn), seed 0" in result.out and "| cem (backbone=mlp) | cvi |" in result.out


def test_own_backbones_and_policies_take_part(config):
    config.write_text(CONFIG.partition("[compare.models")[0] + '[compare.models.cbm]\nbackbone = "mine"')
    own = {"policies": {"last": lambda state: torch.arange(5.0)}, "backbones": {"mine": lambda: torch.nn.Linear(8, 5)}}
    (row,) = coachable.compare(config, config.parent / "out", **own).rows
    assert {policy: curves.shape for policy, curves in row.curves("true").items()} == {"cvi": (2, 6), "last": (2, 6)}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gamma", "gama", "Did you mean 'gamma'"),
        ("models.cem", "models.cme", "Unknown model 'cme'"),
        ('"cvi"', '"cvii"', "Did you mean 'cvi'"),
        ("epochs = 4", "epoch = 4", "Did you mean 'epochs'"),
        ("[data]", "[guarantee]\nmax_error = 0.1\n[data]", "sets no stopping rule"),
        ("[data]", "format_version = 99\n[data]", "format version 99"),
    ],
)
def test_a_mistake_in_the_config_stops_everything_at_once(cli, config, trainings, old, new, message):
    config.write_text(CONFIG.replace(old, new))
    result = cli("compare", config, "--out", config.parent / "out")
    assert (result.status, trainings) == (2, []) and message in result.err


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("benchmarks/configs/*.toml")), ids=lambda p: p.stem
)
def test_the_shipped_configs_are_valid(path):
    config = read_config(path, ["compare"])
    assert runs_of(Plan.parse(config["compare"]), config["train"], path.name)
