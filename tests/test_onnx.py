"""The export, run from its files alone: by its client, and by the example that was written for the first release."""

import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tokenizers import Tokenizer, processors

import coachable
from coachable.export import client, description, graphs
from coachable.export.windows import Windows
from coachable.inputs.images import ImagePreprocessing, Images
from coachable.inputs.text import TextPreprocessing
from tests.asking.priced import priced_model
from tests.builders import QUICK, toy_data, toy_frame, write_pictures
from tests.review.setups import ANSWERS, give_rule, picture_folder, toy_folder
from tests.tiny_bert import WORDS, write_bert

EXAMPLE = Path(__file__).parents[1] / "examples/onnx_dialogue.py"
Export = runpy.run_path(str(EXAMPLE))["Export"]


def assert_nothing_private(folder, *words):
    content = b"".join(path.read_bytes() for path in folder.iterdir())
    paths = [str(folder.parent), str(Path(coachable.__file__).parent), "site-packages"]
    assert [word for word in (*paths, *words) if word.encode() in content] == []
    return content


def test_pictures_get_the_models_labels_questions_and_verdicts(tmp_path, cli):
    give_rule(picture_folder(tmp_path), threshold=0.9, budget=1)
    arguments = ["export-onnx", tmp_path / "model", "--out", tmp_path / "onnx", "--policy", "information"]
    document = (tmp_path / "model/model.json").read_text()
    (tmp_path / "model/model.json").write_text(document.replace('policy": "random"', 'policy": "information"'))
    assert "validation cases" in cli(*arguments[:4]).out
    assert "already holds an export" in cli(*arguments).err
    assert_nothing_private(tmp_path / "onnx", "images/", "000.png")

    model, export = coachable.load(tmp_path / "model"), Export(tmp_path / "onnx")
    for path in sorted((tmp_path / "images").iterdir())[:12]:
        case, features, said = model.open(path), export.features(path), {}
        while True:
            now, question = export.step(features, said), case.next_question()
            assert export.about["target"]["classes"][now["label"]] == case.prediction.label
            assert now["target"].max() * (1 - now["none_of_these"]) == pytest.approx(
                case.prediction.probability, abs=1e-3
            )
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
    assert now["interval"] == pytest.approx(case.prediction.interval, abs=1e-3)
    assert now["target"][0] - now["margin"] == pytest.approx(case.prediction.interval[0], abs=1e-3)
    weight, content = model.schema.concepts[-1], assert_nothing_private(tmp_path / "onnx")
    rated = toy_frame(900).weight.dropna().to_numpy()
    for numbers in (rated, (rated - weight.mean) / weight.std):  # A few are bound to equal some weight or bound.
        assert sum(number.tobytes() in content for number in np.unique(numbers).astype(np.float32)) < 8
    assert names_in(export) >= names_in(Export(Path(__file__).with_name("stored") / "onnx-v1"))


def test_a_panel_is_finished_first_and_stopping_by_price_is_refused(tmp_path, cli):
    model = priced_model(mistake_cost=100)
    model.save(tmp_path / "model")
    arguments = ["export-onnx", tmp_path / "model", "--out", tmp_path / "onnx"]
    assert "mistake_cost" in cli(*arguments).err and not (tmp_path / "onnx").exists()
    assert "It agrees with the model" in cli(*arguments, "--policy", "information").out
    export, row = client.Export(tmp_path / "onnx"), toy_frame(1).iloc[0]
    assert export.about["panels"] == [{"name": "look", "concepts": ["round", "colour", "grade"], "cost": 4}]
    assert export.step(export.features(row), {"round": "no", "grade": "1"})["question"] == model.schema.index("colour")


def by_class(export, now):
    return dict(zip(export.about["target"]["classes"], now["target"].tolist(), strict=True))


def write_padding_bert(folder):
    """Its tokenizer adds special tokens, pads with 0 and cuts at 8, as those of sentence encoders do at 128."""
    tokenizer = Tokenizer.from_file(str(write_bert(folder) / "tokenizer.json"))
    tokenizer.post_processor = processors.TemplateProcessing("the $A was", None, [("the", 1), ("was", 3)])
    tokenizer.enable_padding(length=8)
    tokenizer.enable_truncation(8)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 12}')
    return folder


def test_a_text_of_any_length_needs_only_the_exported_tokenizer(tmp_path, cli):
    rng = np.random.default_rng(0)
    texts = [f"{' '.join(rng.choice(WORDS[1:], rng.integers(3, 30)))} {row}" for row in range(80)]
    frame = pd.DataFrame({"review": texts, "food": rng.choice(["good", "bad"], 80), "stars": ["a", "b", "c", "d"] * 20})
    settings = coachable.Settings(**QUICK, backbone=str(write_padding_bert(tmp_path / "bert")), precision="bf16-mixed")
    coachable.train(coachable.read_table(frame, input="review", target="stars"), settings).save(tmp_path / "model")
    result = cli("export-onnx", tmp_path / "model", "--out", tmp_path / "onnx", "--policy", "learned")
    assert "It agrees with the model" in result.out, result.err
    assert_nothing_private(tmp_path / "onnx", texts[0])

    model, export = coachable.load(tmp_path / "model"), Export(tmp_path / "onnx")
    model = replace(model, encoder=replace(model.encoder, precision="32-true"))
    assert '"padding":{' in model.encoder.preprocessing.tokenizer
    tokenizer = Tokenizer.from_str(json.dumps(export.about["preprocessing"]["tokenizer"]))
    for text in [*texts[:10], "good"]:
        now = export.step(export.encoder.run(None, {"input": np.array([tokenizer.encode(text).ids])})[0], {})
        assert by_class(export, now) == pytest.approx(model.open(text).prediction.probabilities, abs=1e-3)


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    folders = (write(tmp_path_factory.mktemp("bert")) for write in (write_bert, write_padding_bert))
    return [(folder / "tokenizer.json").read_text() for folder in folders]


@given(st.lists(st.sampled_from(WORDS), max_size=40), st.integers(3, 12), st.integers(1, 5), st.booleans())
def test_the_graph_divides_a_text_as_the_model_does(tokenizers, words, tokens, most, has_special):
    how = TextPreprocessing(tokens=tokens, windows=most, tokenizer=tokenizers[has_special])
    tokenizer = Tokenizer.from_str(json.dumps(description._preprocessing(how)["tokenizer"]))
    wanted = [window.ids for window in how.windows_of(" ".join(words))]
    for pieces in ([words], [words[:3], words[3:]]):  # A program may have divided the text in its own way.
        rows = [tokenizer.encode(" ".join(piece)).ids for piece in pieces]
        windows, shares = Windows(how)(
            torch.tensor([row + [-1] * (max(map(len, rows)) + 1 - len(row)) for row in rows])
        )
        assert [row[row >= 0].tolist() for row in windows[shares[:, 0] > 0]] == wanted
        lengths = np.maximum([len(ids) for ids in wanted], 1)
        assert shares[shares > 0].tolist() == pytest.approx(lengths / lengths.sum())


@given(
    st.tuples(st.integers(1, 90), st.integers(1, 90)),
    st.sampled_from(["center", "squash", "border"]),
    st.sampled_from([1.0, 0.875]),
    st.booleans(),
    st.booleans(),
)
def test_the_client_frames_a_picture_as_the_model_does(size, mode, crop, is_bgr, is_deep):
    rng, fields = np.random.default_rng(0), {"mean": (0.2, 0.4, 0.6), "depth": (0, 4095), "follows_dicom": True}
    pixels = (
        rng.integers(4096, size=size, dtype=np.uint16) if is_deep else rng.integers(256, size=(*size, 3), dtype="B")
    )
    how, image = ImagePreprocessing(size=16, mode=mode, crop=crop, is_bgr=is_bgr, **fields), Image.fromarray(pixels)
    (wanted,) = how.loader(Images([image]))([0], None)
    np.testing.assert_allclose(client._picture(description._preprocessing(how), image), wanted, atol=1e-4)


def test_several_inputs_of_which_some_may_be_missing(tmp_path, cli):
    frame, rng = pd.read_csv(write_pictures(tmp_path, size=8)), np.random.default_rng(0)
    frame["note"] = [f"the food was {rng.choice(WORDS[4:])} {row}" if row % 4 else None for row in range(60)]
    frame["age"], frame["sex"] = [None, *rng.normal(50, 10, 59)], rng.choice(["F", "M"], 60)
    frame["seen"] = (np.datetime64("2020-01-01") + rng.integers(900, size=60)).astype(str)
    frame["smokes"], frame["image"] = rng.random(60) < 0.5, f"{tmp_path}/images/" + frame.image
    data = coachable.read_table(frame, input=["image", "note", "age", "sex", "smokes", "seen"], target="label")
    settings = coachable.Settings(**QUICK, backbone=f"small-cnn,note={write_bert(tmp_path / 'bert')}", image_size=8)
    (model := coachable.train(data, settings)).save(tmp_path / "model")
    result = cli("export-onnx", tmp_path / "model", "--out", tmp_path / "onnx", "--policy", "information")
    assert "It agrees with the model" in result.out, result.err
    assert_nothing_private(tmp_path / "onnx")

    export, rows = client.Export(tmp_path / "onnx"), frame.astype(object).where(frame.notna(), None).to_dict("records")
    for row in [*rows[:6], rows[1] | {"image": None}]:
        now, wanted = export.step(export.features(row), {"hue": "red"}), model.open(row).answer("hue", "red")
        assert by_class(export, now) == pytest.approx(wanted.probabilities, abs=1e-3)


def test_what_cannot_be_expressed_or_comes_out_wrong_is_refused(tmp_path, cli, monkeypatch):
    out = ["--out", tmp_path / "onnx"]
    assert "random order" in cli("export-onnx", picture_folder(tmp_path), *out, "--policy", "random").err
    coachable.train(toy_data(), coachable.Settings(**QUICK, model="blackbox")).save(tmp_path / "box")
    assert "black box" in cli("export-onnx", tmp_path / "box", *out).err
    describe = description._preprocessing  # The graphs are right, and only what the JSON file says is wrong.
    monkeypatch.setattr(description, "_preprocessing", lambda how: describe(how) | {"is_bgr": True})
    monkeypatch.setattr(
        graphs.DialogueGraph, "forward", lambda self, features, answers, asked: {"target": features + 1}
    )
    assert "other features than the model" in cli("export-onnx", tmp_path / "model", *out, "--policy", "ucp").err
    assert not (tmp_path / "onnx").exists()
