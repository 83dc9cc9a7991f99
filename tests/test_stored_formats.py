"""What an earlier release stored still opens whole, and gives nearly the results that it gave then.

The samples in `stored/` never change. A new format version gets a new one.
"""

import json
import runpy
import shutil
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

import coachable
from coachable.config import read_config, read_configured
from coachable.review.service import ReviewService

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def expected(name, within=1e-4):
    return {key: pytest.approx(value, abs=within) for key, value in stored_results(name).items()}


def stored_results(name):
    return json.loads((STORED / f"{name}-results.json").read_text())


def updated_model_results(name):
    """Of a model with the joint belief and learnt raters: without answers, and with each kind of expert's."""
    model, cases = coachable.load(STORED / name), pd.read_csv(STORED / "cases.csv")
    found = [*model.predict(cases), *model.predict(cases.assign(x0=50))]
    for expert in (None, 1.0, 0.8, "second"):
        found += model.predict(cases, answers=cases, reliability=expert)
    case = model.open(cases.iloc[0], reliability=1.0)
    return {
        "labels": [prediction.label for prediction in found],
        "certainty": [value for p in found for value in p.interval or [p.probability]],
        "novelty": [prediction.novelty for prediction in found],
        "raters": model.raters,
        "dialogue": [case.next_question().concept, case.answer("round", "yes").concepts["weight"].value, case.status],
    }


def image_model_results():
    case = coachable.load(STORED / "image-model-v1").open(STORED / "picture.png", evidence=False)
    question = case.next_question()
    return {"question": question.concept, "amounts": [case.prediction.label, case.answer("bright", "no").label]}


def review_results(store):
    with closing(ReviewService(Path("model-v1"), Path(store))) as service:
        reviews = [service.look(number, name) for number, name in ((1, "first"), (1, "second"), (2, "first"))]
        answers = [asdict(answer) for review in reviews for answer in review.answers]
        return {
            "tally": service.queue.tally(),
            "revisions": [review.revision for review in reviews],
            "decisions": [str(review.decision) for review in reviews],
            "answers": [repr([a["concept"], a["value"], a["unsure"], a["override"]]) for a in answers],
            "probabilities": [review.prediction.probability for review in reviews],
        }


def test_a_model_folder_of_version_1():
    model, cases, then = coachable.load(STORED / "model-v1"), STORED / "cases.csv", stored_results("model-v1")
    found = model.predict(cases)
    assert [own.label for own in found] == then["labels"][:6]
    assert [own.probability for own in found] == pytest.approx(then["probabilities"][:6], abs=0.005)
    for policy, orders in (("learned", then["orders"][:30]), ("cvi", then["orders"][60:])):
        assert coachable.evaluate(model, cases, policies=[policy]).traces[policy].order.ravel().tolist() == orders


def test_a_model_folder_of_version_1_for_images_and_a_number():
    assert image_model_results() == expected("image-model-v1")


def test_a_model_folder_of_version_1_gets_scales_from_what_it_holds():
    model = coachable.load(STORED / "model-v1")
    assert str(model.schema.concepts[-1].scale) == "3.9 to 16"  # Its sample of weights runs from 3.98 to 15.95.
    target = coachable.load(STORED / "image-model-v1").schema.target
    assert target.scale.estimated and not target.is_off_scale(target.mean + 2 * target.std)
    assert target.is_off_scale(target.mean + 4 * target.std)


@pytest.mark.parametrize("name", ["model-v2", "number-model-v2"])
def test_a_model_folder_of_version_2_also_after_it_is_saved_again(name, tmp_path):
    """The second six cases are unfamiliar, and the belief no longer gives those the commonest label or the mean."""
    now, then = updated_model_results(name), stored_results(name)
    assert now["labels"][:6] == pytest.approx(then["labels"][:6], abs=1e-3)
    agree = [
        ours == pytest.approx(theirs, abs=0.15) for ours, theirs in zip(now["labels"], then["labels"], strict=True)
    ]
    assert sum(agree[12:]) >= 23
    assert [now[key] for key in ("raters", "novelty")] == [expected(name, 1e-3)[key] for key in ("raters", "novelty")]
    coachable.load(STORED / name).save(tmp_path / "model")
    assert updated_model_results(tmp_path / "model") == now
    assert '"second"' not in (tmp_path / "model/model.json").read_text()


def test_an_old_guarantee_is_calibrated_again_or_withdrawn(caplog, copy):
    assert coachable.load("model-v1").guarantee is None and "The guarantee is withdrawn" in caplog.text
    model = coachable.load("guarantee-model-v2")  # Its table is there.
    assert model.fitted.choices.stopping.reliabilities == pytest.approx([0.9] * 5)
    assert model.guarantee == coachable.Guarantee(max_error=0.4, budget=2)


def test_an_old_model_learns_once_its_table_is_found(copy):
    coachable.update(coachable.load("guarantee-model-v2"), cases="cases.csv").save("updated")
    Path("table.csv").unlink()
    assert sum(gain.labels for gain in coachable.update(coachable.load("updated"), cases="cases.csv").gains.new) == 6


def test_a_model_folder_of_version_3_and_its_records():
    assert updated_model_results("model-v3") == expected("model-v3", 1e-3)
    model = coachable.load(STORED / "model-v3")
    assert coachable.update(model, cases=STORED / "cases.csv").raters == pytest.approx(model.raters, abs=0.01)


def test_an_onnx_export_of_version_1_runs_in_the_example():
    export = runpy.run_path(str(STORED.parents[1] / "examples/onnx_dialogue.py"))["Export"](STORED / "onnx-v1")
    row, columns = pd.read_csv(STORED / "cases.csv").iloc[0], export.about["preprocessing"]["columns"]
    standard = np.array([[(row[own["name"]] - own["mean"]) / own["std"] for own in columns]], dtype=np.float32)
    now = export.step(export.encoder.run(None, {"input": standard})[0], {"round": "yes"})
    prediction = coachable.load(STORED / "number-model-v2").open(row).answer("round", "yes")
    assert now["target"][0] + np.array([-1, 1]) * now["margin"] == pytest.approx(prediction.interval, abs=0.1)


@pytest.mark.parametrize("store", ["review-v1", "review-v2", "review-v3"])
def test_an_answer_database(copy, cli, store):
    """Later exports may add columns at the end. An export leaves the store as it is, and serving migrates it."""

    def check_exports():
        for name, options in (("answers", []), ("log", ["--log"])):
            assert cli("export-answers", "model-v1", "--store", store, "--out", f"{name}.csv", *options).status == 0
            then, now = (pd.read_csv(file, dtype=str) for file in (f"{store}-{name}.csv", f"{name}.csv"))
            if store != "review-v3" and name == "answers":  # Those exports had no columns for these two.
                now["label"] = now["final label"].fillna(now["label"])
                for row, unsure in now["unsure answers"].dropna().items():
                    now.loc[row, unsure.partition(" = ")[0]] = unsure.partition(" = ")[2]
            pd.testing.assert_frame_equal(now.iloc[:, : then.shape[1]], then)
            Path(f"{name}.csv").unlink()

    check_exports()
    assert Path(store, "review.sqlite").read_bytes() == (STORED / store / "review.sqlite").read_bytes()
    now, then = review_results(store), expected(store, 0.005)
    assert now.pop("probabilities")[1] == pytest.approx(
        then.pop("probabilities").expected[1], abs=0.005
    )  # It has no answer.
    assert now == then
    check_exports()


def test_a_config_of_version_1(copy, cli):
    assert cli("train", "--config", "config-v1.toml", "--out", "model").status == 0
    model = coachable.load("model")
    colour, guarantee = model.schema.concepts[1], model.fitted.choices.stopping.guarantee
    assert model.schema.names == ["round", "colour", "marks", "grade", "weight"]
    assert (colour.kind, colour.values, colour.cost) == ("ordinal", ("red", "green", "blue"), 2)
    assert (colour.wording, model.schema.target.name) == ("Which colour?", "label")
    assert (model.settings.model, model.settings.head_layers, model.settings.epochs) == ("intcbm", (4,), 3)
    assert guarantee == coachable.Guarantee(max_error=0.4, budget=2)


def test_a_checkpoint_of_version_1_goes_on_after_its_last_epoch(copy):
    with safe_open("checkpoint-v1", "pt") as file:
        stored = json.loads(file.metadata()["header"])["history"]
    config = read_config(Path("config-v1.toml"))
    settings = coachable.Settings(**config["train"])
    history = coachable.train(read_configured(config["data"]), settings, checkpoint="checkpoint-v1").history
    assert [epoch.model_dump() for epoch in history[:-1]] == stored
    assert history[-1].validation_loss == expected("checkpoint-v1", 5e-3)["last_loss"]  # Training varies by torch.


def test_a_comparison_of_version_1_is_not_run_again(copy):
    (run,) = Path("comparison-v1/runs").iterdir()
    stored = json.loads(run.read_text())
    (row,) = coachable.compare("comparison-v1.toml", "comparison-v1").to_dict()["rows"]
    assert row["results"] == [stored]
