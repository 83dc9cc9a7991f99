"""Two pictures, a text and measurements: from the table to the reviewer's page and back."""

import base64
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import coachable
from coachable import InputError
from coachable.features.encoder import Encoder
from tests.builders import QUICK, write_pictures
from tests.review.browsing import assert_accessible, case_number, click, settle
from tests.review.setups import new_picture
from tests.tiny_bert import write_bert

INPUTS = ["derm", "clinic", "note", "age", "sex"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The label needs the first picture's hue, the note and the age. A third of the cases lack the second picture."""
    home, rng = tmp_path_factory.mktemp("several"), np.random.default_rng(0)
    frame = pd.read_csv(write_pictures(home, rows=400, size=8)).rename(columns={"image": "derm"})[["derm", "hue"]]
    (home / "images/clinic").mkdir()
    for row, name in enumerate(frame.derm):
        (home / "images/clinic" / f"c{name}").write_bytes(new_picture(100 + row))
    frame["clinic"] = [f"c{name}" if row % 3 else "" for row, name in enumerate(frame.derm)]
    frame["taste"], frame["age"] = rng.choice(["good", "bad"], 400), rng.choice([*range(20, 40), *range(60, 80)], 400)
    frame["note"], frame["sex"] = (
        [f"the food was {t} {row}" for row, t in enumerate(frame.taste)],
        rng.choice([*"fm"], 400),
    )
    frame["label"] = np.where(1 * (frame.hue == "red") + (frame.taste == "bad") + (frame.age > 50) > 1, "ill", "well")
    frame.to_csv(home / "table.csv", index=False)
    frame.tail(4).assign(age=[21, 22, 23, 24]).to_csv(home / "new.csv", index=False)
    settings = coachable.Settings(**QUICK, backbone=f"none,note={write_bert(home / 'bert')}", image_size=4)
    coachable.train(read(home), settings).save(home / "model")
    return home


def read(home, input=INPUTS):
    return coachable.read_table(home / "table.csv", input=input, target="label", concepts=["hue", "taste"])


def accuracy(model):
    test = model.split("test")
    return np.mean(
        [p.label == label for p, label in zip(model.predict(test), test.table.text("label").cells(), strict=True)]
    )


def test_all_inputs_together_beat_some(home, cli):
    model = coachable.load(home / "model")
    assert [(part.kind, *part.columns) for part in model.layout.parts] == [
        *[("image", "derm"), ("image", "clinic"), ("text", "note"), ("measurements", "age", "sex")]
    ]
    fewer = coachable.train(read(home, ["derm", "age"]), coachable.Settings(**QUICK, backbone="none", image_size=4))
    assert accuracy(model) > 0.92 > 0.85 > accuracy(fewer) > 0.6
    assert cli("evaluate", home / "model", "--draws", 1, "--examples", "--report", home / "report.html").status == 0
    report = (home / "report.html").read_text()
    assert all(part in report for part in ("From the left: derm, clinic.", ">the food was ", "<dt>age</dt>"))
    shown = cli("inspect", home / "table.csv", "--input", ",".join(INPUTS), "--target", "label").out
    assert "Cases without 'clinic': 134" in shown


def test_a_case_from_python_and_each_inputs_own_cache(home, monkeypatch):
    model, frame = coachable.load(home / "model"), pd.read_csv(home / "table.csv")
    from_table = model.predict(frame.head(3))
    for row, wanted in enumerate(from_table):
        assert model.open(frame.iloc[row]).prediction.probabilities == pytest.approx(wanted.probabilities, abs=1e-4)
    case = frame.iloc[1].to_dict() | {"derm": Image.open(home / "images/001.png")}
    assert model.open(case).prediction.probabilities == pytest.approx(from_table[1].probabilities, abs=1e-4)
    assert not model.open(case | {"derm": None, "note": ""}).prediction.unfamiliar  # Training never lacked these.
    with pytest.raises(InputError, match=r"row 2, column 'clinic': there is no file"):
        model.predict(frame.head(3).replace("c001.png", "absent.png"))

    encoded, encode = [], Encoder._encoded_groups

    def recording(self, inputs, load, groups):
        encoded.extend(inputs.kind for _ in groups)
        return encode(self, inputs, load, groups)

    monkeypatch.setattr(Encoder, "_encoded_groups", recording)
    model.predict(frame.head(3).assign(note=["very good", "very bad", "the food"]))
    assert encoded == ["text", "measurements"]


def test_a_backbone_learns_beside_a_frozen_one(home, tmp_path):
    chosen = {"backbone": f"small-cnn,note={home / 'bert'}", "image_size": 8, "workers": 0, "whole_picture": True}
    model = coachable.train(read(home), coachable.Settings(**QUICK | chosen))
    frozen = coachable.load(home / "model").encoder.parts[2].backbone
    assert not model.encoder.frozen and model.encoder.parts[2].backbone.fingerprint() == frozen.fingerprint()
    inputs = model.split("test").inputs
    packed = model.encoder.encoded(inputs, model.encoder.preprocessing.loader(inputs), np.arange(len(inputs)))
    np.testing.assert_allclose(packed, model.encoder.features(inputs), atol=1e-4)
    model.save(tmp_path / "model")
    assert accuracy(coachable.load(tmp_path / "model")) == accuracy(model) > 0.85


@pytest.fixture
def copy(home, tmp_path):
    shutil.copytree(home, tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_answers_stay_with_their_pictures(copy, serve, cli):
    client, who = serve(copy / "model", copy / "new.csv"), {"reviewer": "ann"}
    client.post("cases/2/decision", json=who | {"revision": 0, "label": "ill"}).raise_for_status()
    before, original = client.get("cases/2/image").content, (copy / "images/397.png").read_bytes()
    for name in ("397.png", "398.png"):
        (copy / "images" / name).write_bytes(new_picture(0))
    assert client.get("cases/2/image").content == before
    assert "overwritten" in client.get("cases/3/image").json()["detail"]
    (row,) = pd.read_csv(io.StringIO(client.get("answers.csv").text)).itertuples()
    assert (row.note[-3:], row.age, row.label) == ("397", 22, "ill") and (copy / row.derm).read_bytes() == original

    upload = {"derm": base64.b64encode(new_picture(1)).decode(), "age": "3,5"}
    number = client.post("cases", content=json.dumps(upload)).json()["number"]
    assert client.post("cases", content=json.dumps(upload)).json()["duplicate"]
    assert client.get(f"cases/{number}", params=who).json()["measurements"]["age"] == "3.5"
    for bad, cause in (
        ({"derm": "!"}, "base64"),
        ({"age": "old"}, "not a number"),
        ({"agee": 1}, "not 'agee'"),
        ({}, "empty"),
    ):
        assert cause in client.post("cases", content=json.dumps(bad)).json()["detail"]
    client.delete(f"cases/{number}", params=who).raise_for_status()
    assert not list(copy.glob("*/uploads/*"))


def test_the_reviewer_sees_and_uploads_them_all(copy, open_desk, visit):
    service = open_desk(copy / "model", copy / "new.csv")
    page = visit(service)
    expect(page.locator("#stage img")).to_be_visible()
    for part in ("From the left: Derm, Clinic", "Age", "the food was"):
        expect(page.locator("#beside")).to_contain_text(part)
    assert_accessible(page)

    click(page, "Add")
    page.get_by_label("Derm").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": new_picture(2)})
    page.get_by_label("Note").fill("<b>very</b> bad")
    page.locator("#add").get_by_label("Age").fill("61")
    page.keyboard.press("Enter")
    expect(page.locator("#beside")).to_contain_text("<b>very</b> bad")
    settle(page)
    shown = service.look(case_number(page), "ann").measurements
    assert shown == {"clinic": "", "age": "61", "sex": ""}


def test_a_case_reads_the_same_in_every_call_and_a_lone_picture_is_refused(home):
    model = coachable.load(home / "model")
    case = {"derm": "001.png", "clinic": "NA", "note": "N/A", "age": 30, "sex": "f"}
    assert model.open(case).prediction.probabilities == pytest.approx(model.predict([case])[0].probabilities)
    with pytest.raises(InputError, match="takes a table with 'derm'"):
        model.predict(home / "images/001.png")
