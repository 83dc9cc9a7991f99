"""The model card, and folders for passing on."""

import pandas as pd
import pytest
from PIL import Image

import coachable
from tests.builders import QUICK, toy_data, toy_frame, toy_model, write_pictures
from tests.review.setups import picture_folder
from tests.tiny_bert import write_bert


def test_the_card_has_the_concepts_and_the_validation_figures(tmp_path):
    model, data = toy_model()
    model.save(tmp_path / "model")
    card = (tmp_path / "model/model-card.md").read_text(encoding="utf-8")
    evaluation = coachable.evaluate(model, data.val, draws=1, reliability=1)
    curve = evaluation.curves[evaluation.default_policy]
    assert f"| The model, without answers | {curve[0]:.1%} |" in card
    assert f"| After all questions | {curve[-1]:.1%} |" in card
    assert f"| A linear model on the same features | {evaluation.linear:.1%} |" in card
    assert f"{len(data.train):,} train" in card
    assert "| colour | categorical | blue, green, red |" in card


def test_a_model_folder_alone_predicts_the_same_without_values_paths_or_names(tmp_path, cli):
    frame = toy_frame(200).rename(columns={"colour": "<colour>"}).assign(patient=range(731_000, 731_200))
    frame.to_csv(tmp_path / "private.csv", index=False)
    model = coachable.train(toy_data(frame=tmp_path / "private.csv", group="patient"), coachable.Settings(**QUICK))
    model = coachable.update(model, frame.assign(who="Reviewer 7"), rater="who")
    model.save(tmp_path / "own")
    assert cli("share", tmp_path / "own", "--out", tmp_path / "shared").status == 0
    assert cli("share", tmp_path / "own", "--out", tmp_path / "own", "--overwrite").status == 2

    names, train = ("own", "shared", "own-records"), model.known("train")
    own, shared, records = (
        b"".join(file.read_bytes() for file in sorted((tmp_path / name).iterdir())) for name in names
    )
    texts = [
        str(tmp_path),
        "private.csv",
        "Reviewer 7",
        model.origins["train"].digests[:20],
        model.origins["train"].groups[:20],
    ]
    private = [*map(str.encode, texts), train.features[0, -8:].tobytes(), train.groups[:1].tobytes()]
    assert [secret for secret in private if secret not in records or secret in own] == []
    assert own == shared and not (tmp_path / "shared-records").exists()
    assert "\\<colour>" in (tmp_path / "shared/model-card.md").read_text(encoding="utf-8")
    passed_on, cases = coachable.load(tmp_path / "shared"), frame.head(9)
    assert passed_on.predict(cases, answers=cases) == model.predict(cases, answers=cases)
    assert passed_on.open(cases.iloc[0]).explain().contributions and passed_on.raters == {}
    assert "without its records" in cli("evaluate", tmp_path / "shared").err
    assert (
        "without its records"
        in cli("update", tmp_path / "shared", "--cases", tmp_path / "private.csv", "--out", tmp_path / "new").err
    )
    assert cli("evaluate", tmp_path / "shared", tmp_path / "private.csv", "--wrong", 0.1, "--draws", 1).status == 0


def test_update_reads_the_records_whatever_became_of_the_table_and_the_pictures(tmp_path):
    table = write_pictures(tmp_path / "data")
    frame = pd.read_csv(table)
    frame.assign(bright=frame.bright.where(frame.index < 20)).to_csv(table, index=False)
    settings = coachable.Settings(**QUICK, backbone="none", image_size=4)
    coachable.train(coachable.read_table(table, input="image", target="label"), settings).save(tmp_path / "model")

    def counts():
        return coachable.update(coachable.load(tmp_path / "model"), frame.rename(columns={"image": "id"})).fitted.counts

    expected, pictures = counts(), sorted((tmp_path / "data/images").iterdir())
    assert expected.sum() > coachable.load(tmp_path / "model").fitted.counts.sum()
    for picture in pictures:
        Image.new("RGB", (24, 24), "white").save(picture)
    with pytest.raises(coachable.InputError, match="have changed since training"):
        coachable.load(tmp_path / "model").split("train")
    assert counts().equal(expected)
    (tmp_path / "data").rename(tmp_path / "moved")
    assert counts().equal(expected)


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
        model.save(tmp_path / "shared", overwrite=True)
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
        model.save(tmp_path / input, keep_examples=True)
        assert [own.name for own in (tmp_path / input).iterdir() if b"private" in own.read_bytes()] == []
