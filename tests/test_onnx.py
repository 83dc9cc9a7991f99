"""The export, run by the example that needs no PyTorch."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coachable
from coachable.export import graphs
from tests.builders import QUICK, toy_data, toy_frame
from tests.review.setups import ANSWERS, give_rule, picture_folder, toy_folder
from tests.tiny_bert import WORDS, write_bert

pytestmark = pytest.mark.brief_fitting

EXAMPLE = Path(__file__).parents[1] / "examples/onnx_dialogue.py"
Export = runpy.run_path(str(EXAMPLE))["Export"]


def test_pictures_get_the_models_labels_questions_and_verdicts(tmp_path, cli):
    give_rule(picture_folder(tmp_path), threshold=0.9, budget=1)
    arguments = ["export-onnx", tmp_path / "model", "--out", tmp_path / "onnx", "--policy", "information"]
    document = (tmp_path / "model/model.json").read_text()
    (tmp_path / "model/model.json").write_text(document.replace('policy": "random"', 'policy": "information"'))
    assert "validation cases" in cli(*arguments[:4]).out
    assert "already holds an export" in cli(*arguments).err
    assert [own.name for own in (tmp_path / "onnx").iterdir() if b"site-packages" in own.read_bytes()] == []

    model, export = coachable.load(tmp_path / "model"), Export(tmp_path / "onnx")
    for path in sorted((tmp_path / "images").iterdir())[:12]:
        case, features, said = model.open(path), export.features(path), {}
        while True:
            now, question = export.step(features, said), case.next_question()
            assert export.about["target"]["classes"][now["label"]] == case.prediction.label
            assert now["target"].max() == pytest.approx(case.prediction.probability, abs=1e-3)
            assert export.about["statuses"][now["status"]] == case.status
            assert now["question"] == (model.schema.index(question.concept) if question else -1)
            if not question:
                break
            said[question.concept] = question.values[0]
            case.answer(question.concept, question.values[0])

    without_torch = (
        f"import sys, runpy; sys.modules['torch'] = None; runpy.run_path({str(EXAMPLE)!r}, None, '__main__')"
    )
    command = [sys.executable, "-c", without_torch, tmp_path / "onnx", path]
    printed = subprocess.run(command, input="\n\n", capture_output=True, text=True, check=True).stdout
    assert printed.startswith(model.open(path).prediction.label)


def names_in(export):
    """What a program that was written against an export relies on."""
    ends = [end for graph in (export.encoder, export.dialogue) for end in (*graph.get_inputs(), *graph.get_outputs())]
    parts = [export.about, export.about["target"], export.about["preprocessing"], *export.about["concepts"]]
    return {(end.name, end.type) for end in ends} | {key for part in parts for key in part}


def test_a_number_with_every_kind_of_concept(tmp_path, cli):
    result = cli("export-onnx", toy_folder(tmp_path, "amount"), "--out", tmp_path / "onnx", "--policy", "information")
    assert "generated inputs" in result.out, result.err
    model, export, row = coachable.load(tmp_path / "model"), Export(tmp_path / "onnx"), toy_frame(1).iloc[0]
    columns = export.about["preprocessing"]["columns"]
    standard = np.array([[(row[own["name"]] - own["mean"]) / own["std"] for own in columns]], dtype=np.float32)
    said, case = {name: value for name, value in ANSWERS.items() if name != "marks"}, model.open(row)
    for name, value in said.items():
        case.answer(name, value)
    now = export.step(export.encoder.run(None, {"input": standard})[0], said)
    assert now["target"][0] + np.array([-1, 1]) * now["margin"] == pytest.approx(case.prediction.interval, abs=1e-3)
    assert names_in(export) >= names_in(Export(Path(__file__).with_name("stored") / "onnx-v1"))


def test_a_text_of_any_length(tmp_path, cli):
    rng = np.random.default_rng(0)
    texts = [f"{' '.join(rng.choice(WORDS[1:], rng.integers(3, 30)))} {row}" for row in range(80)]
    frame = pd.DataFrame({"review": texts, "food": rng.choice(["good", "bad"], 80), "stars": ["a", "b", "c", "d"] * 20})
    settings = coachable.Settings(**QUICK, backbone=str(write_bert(tmp_path / "bert")))
    coachable.train(coachable.read_table(frame, input="review", target="stars"), settings).save(tmp_path / "model")
    result = cli("export-onnx", tmp_path / "model", "--out", tmp_path / "onnx", "--policy", "learned")
    assert "It agrees with the model" in result.out, result.err
    assert "vocab" in json.loads((tmp_path / "onnx/coachable.json").read_text())["preprocessing"]["tokenizer"]["model"]


def test_what_cannot_be_expressed_or_comes_out_wrong_is_refused(tmp_path, cli, monkeypatch):
    out = ["--out", tmp_path / "onnx"]
    assert "random order" in cli("export-onnx", picture_folder(tmp_path), *out, "--policy", "random").err
    coachable.train(toy_data(), coachable.Settings(**QUICK, model="blackbox")).save(tmp_path / "box")
    assert "black box" in cli("export-onnx", tmp_path / "box", *out).err
    forward = graphs.EncoderGraph.forward
    monkeypatch.setattr(graphs.EncoderGraph, "forward", lambda self, input: 1.1 * forward(self, input))
    monkeypatch.setattr(
        graphs.DialogueGraph, "forward", lambda self, features, answers, asked: {"target": features + 1}
    )
    assert "other features than the model" in cli("export-onnx", tmp_path / "model", *out, "--policy", "ucp").err
    assert not (tmp_path / "onnx").exists()
