"""The model card, and folders for passing on."""

import json

import pandas as pd
import pytest

import coachable
from tests.builders import QUICK, toy_data, toy_frame, toy_model, write_pictures
from tests.review.setups import picture_folder
from tests.tiny_bert import write_bert

pytestmark = pytest.mark.brief_fitting


def test_the_card_has_the_concepts_and_the_validation_figures(tmp_path):
    model, data = toy_model()
    model.save(tmp_path / "model")
    card = (tmp_path / "model/model-card.md").read_text(encoding="utf-8")
    evaluation = coachable.evaluate(model, data.val, draws=1)
    curve = evaluation.curves[evaluation.default_policy]
    assert f"| The model, without answers | {curve[0]:.1%} |" in card
    assert f"| After all questions | {curve[-1]:.1%} |" in card
    assert f"| A linear model on the same features | {evaluation.linear:.1%} |" in card
    assert f"{len(data.train):,} train" in card
    assert "| colour | categorical | blue, green, red |" in card


def test_a_shared_folder_predicts_the_same_without_values_paths_or_names(tmp_path, cli):
    frame = toy_frame(200).rename(columns={"colour": "<colour>"})
    frame.to_csv(tmp_path / "private.csv", index=False)
    model = coachable.train(toy_data(frame=tmp_path / "private.csv"), coachable.Settings(**QUICK))
    model = coachable.update(model, frame.assign(who="Reviewer 7"), rater="who")
    model.save(tmp_path / "own")
    assert cli("share", tmp_path / "own", "--out", tmp_path / "shared").status == 0
    assert cli("share", tmp_path / "own", "--out", tmp_path / "own", "--overwrite").status == 2

    own, shared = (b"".join(f.read_bytes() for f in (tmp_path / name).iterdir()) for name in ("own", "shared"))
    private = [str(tmp_path), "private.csv", "Reviewer 7", model.origins["train"].digests[:20]]
    private += map(json.dumps, model.fitted.choices.amounts["weight"][:5])
    assert [text for text in private if text.encode() not in own or text.encode() in shared] == []
    assert "\\<colour>" in (tmp_path / "shared/model-card.md").read_text(encoding="utf-8")
    passed_on = coachable.load(tmp_path / "shared")
    assert passed_on.predict(frame.head(9), answers=frame.head(9)) == model.predict(
        frame.head(9), answers=frame.head(9)
    )
    assert "saved for passing on" in cli("evaluate", tmp_path / "shared").err
    assert cli("evaluate", tmp_path / "shared", tmp_path / "private.csv", "--wrong", 0.1, "--draws", 1).status == 0


def test_no_folder_of_images_or_of_a_backbone_is_named(tmp_path):
    frame = pd.DataFrame(
        {"note": [f"the food was {n}" for n in range(60)], "food": ["a", "b"] * 30, "y": [*"xyz"] * 20}
    )
    settings = coachable.Settings(**QUICK, backbone=str(write_bert(tmp_path / "bert")))
    texts = coachable.train(coachable.read_table(frame, input="note", target="y"), settings)
    for model, source in (
        (texts, ["the food"]),
        (coachable.load(picture_folder(tmp_path)), tmp_path / "images/000.png"),
    ):
        model.save(tmp_path / "shared", overwrite=True, shareable=True)
        assert [f.name for f in (tmp_path / "shared").iterdir() if str(tmp_path).encode() in f.read_bytes()] == []
        assert coachable.load(tmp_path / "shared").predict(source) == model.predict(source)


def test_nor_is_a_relative_folder_or_the_full_path_of_an_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.read_csv(write_pictures(tmp_path / "private"))
    frame = frame.assign(image=f"{tmp_path}/private/images/" + frame.image, note="the food was " + frame.image.str[:3])
    (tmp_path / "private/models").mkdir()
    write_bert(tmp_path / "private/models/bert")
    for input, backbone in (("image", "none"), ("note", "private/models/bert")):
        data = coachable.read_table(frame, input=input, target="label", concepts="hue")
        model = coachable.train(data, coachable.Settings(**QUICK, backbone=backbone))
        model.save(tmp_path / input, shareable=True, keep_examples=True)
        assert [own.name for own in (tmp_path / input).iterdir() if b"private" in own.read_bytes()] == []
