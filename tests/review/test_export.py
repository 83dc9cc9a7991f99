"""Exported answers, read back by `train` and `evaluate --answers`."""

import json
from datetime import UTC, datetime
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest

import coachable
from coachable.data.labels import concept_slots
from tests.builders import QUICK, toy_frame
from tests.review.setups import ANSWERS, Reviewer, new_picture, picture_folder, rewrite, toy_folder


def answer_truly(reviewer, frame):
    """From the last case to the first, leaving that out, so that no row keeps its place."""
    for row in frame.iloc[:0:-1].to_dict("index").items():
        number, cells = row[0] + 1, row[1]
        cells["marks"] = [mark for mark in ("dots", "stripes") if cells[f"marks::{mark}"]]
        for concept in ANSWERS:
            reviewer.answer(number, concept, cells[concept])
        reviewer.decide(number, cells["label"])


def test_evaluate_and_train_read_what_reviewers_said(serve, cli, tmp_path):
    model, table, out = toy_folder(tmp_path, rows=40), tmp_path / "table.csv", tmp_path / "answers.csv"
    frame = pd.read_csv(table)
    answer_truly(Reviewer(serve(model, table)), frame)
    assert "39 rows" in cli("export-answers", model, "--out", out).out

    frame[1:].to_csv(tmp_path / "rated.csv", index=False)
    replayed = json.loads(cli("evaluate", model, table, "--answers", out, "--reliability", 1, "--json").out)
    labelled = json.loads(cli("evaluate", model, tmp_path / "rated.csv", "--reliability", 1, "--json").out)
    assert (replayed["cases"], replayed["curves"]["random"]) == (39, labelled["curves"]["random"])
    old = coachable.load(model)
    np.testing.assert_allclose(old.ratings(out).slots, old.ratings(tmp_path / "rated.csv").slots)

    options = ["--input", "x*", "--target", "label", "--id", "id", "--epochs", 1]
    assert cli("train", out, *options, "--out", tmp_path / "next").status == 0
    described = [
        [(c.name, c.kind, c.values) for c in m.schema.concepts] for m in (old, coachable.load(tmp_path / "next"))
    ]
    assert described[0] == described[1]


def test_images_and_uploads_are_found_again(serve, cli, tmp_path):
    model = picture_folder(tmp_path)
    client, out = serve(model, tmp_path / "table.csv"), tmp_path / "answers.csv"
    ann, truth = Reviewer(client), pd.read_csv(tmp_path / "table.csv")
    client.post("cases", params={"name": "mine.png"}, content=new_picture(0))
    for number, cells in [*enumerate(truth[:30].itertuples(), 1), (61, truth.iloc[0])]:
        ann.answer(number, "hue", cells.hue)
        ann.decide(number, cells.label)
    Reviewer(client, "bob").answer(1, "bright", "no")
    out.write_bytes(client.get("answers.csv").content)
    assert out.read_text().splitlines()[:3] == [
        "image,hue,bright,label,reviewed by,uploaded as,final label,settled by,unsure answers,could not tell",
        "000.png,red,,apple,ann,,,,,",
        "000.png,,no,,bob,,,,,",
    ]
    assert out.read_text().endswith(",red,,apple,ann,mine.png,,,,\n")
    tested = coachable.load(model).origins["test"].rows
    found = json.loads(cli("evaluate", model, tmp_path / "table.csv", "--answers", out, "--json").out)
    assert found["cases"] == sum(row < 30 for row in tested) + (0 in tested)  # The first was rated twice.
    data = coachable.read_table(out, input="image", images=tmp_path / "images", target="label")
    assert sum(map(len, data.splits.values())) == 31


def test_reviews_join_the_training_table_in_its_own_columns(serve, cli, tmp_path):
    model, onto, out = toy_folder(tmp_path), tmp_path / "train.csv", tmp_path / "more.csv"
    new = pd.read_csv(tmp_path / "table.csv")
    old = pd.concat([toy_frame(50), new[:1]], ignore_index=True)
    old.assign(**{"marks::dots": np.where(old["marks::dots"], "x", "")}).to_csv(onto, index=False, sep=";", decimal=",")
    ann = Reviewer(serve(model, tmp_path / "table.csv"))
    for number in (1, 2, 3):
        ann.answer(number, "marks", ["stripes"])
    ann.decide(1, new.label[0]), ann.decide(2, "b")
    assert "Added no row for 1 case" in cli("export-answers", model, "--onto", onto, "--out", out).err
    written = pd.read_csv(out, converters={"marks::dots": {"x": 1, "no": 0, "0": 0}.get})
    pd.testing.assert_frame_equal(
        written[:-1].drop(columns=["amount", "reviewed by"]), old.drop(columns="amount"), check_dtype=False
    )
    expected = new.iloc[1].filter(like="x").to_dict() | {"marks::dots": 0, "marks::stripes": 1, "label": "b"}
    assert written.iloc[-1].dropna().to_dict() == expected | {"sick": new.sick[1], "amount": ANY, "reviewed by": "ann"}
    data = coachable.read_table(out, input="x*", target="label", ignore=["sick", "amount"])
    assert [0, 1] in concept_slots(data.train.table, data.schema)[:, data.schema.spans[2]].tolist()


def test_awkward_values_stay_text_and_come_back_whole(serve, tmp_path):
    model, out = toy_folder(tmp_path), tmp_path / "answers.csv"
    rewrite(model, "green", "=1+1")
    rewrite(model, "stripes", "long, thin")
    client = serve(model, tmp_path / "table.csv")
    ann = Reviewer(client)
    ann.answer(4, "colour", "=1+1")
    ann.answer(4, "marks", ["long, thin"])
    ann.answer(4, "round", "yes")
    ann.answer(4, "round", None)
    ann.answer(4, "grade", 2)
    ann.undo(4)
    out.write_bytes(client.get("answers.csv").content)
    ratings = coachable.load(model).ratings(out)
    assert ratings.ids == ["4"] and ",'=1+1," in out.read_text()
    np.testing.assert_array_equal(ratings.slots[0], [np.nan, 0, 1, 0, 0, 1, *[np.nan] * 4])


def test_the_log_has_every_action_with_reviewer_time_and_model(serve, cli, tmp_path):
    client, out = serve(toy_folder(tmp_path), tmp_path / "table.csv"), tmp_path / "log.csv"
    started, ann = datetime.now(UTC).isoformat(timespec="milliseconds"), Reviewer(client, "@ann'; --")
    ann.answer(5, "marks", [], unsure=True)
    ann.undo(5)
    assert cli("export-answers", tmp_path / "model", "--log", "--out", out).status == 0
    log, model = pd.read_csv(out, keep_default_na=False, dtype=str), client.get("model").json()["fingerprint"]
    assert (log.pop("time") >= started).all()
    assert log.values.tolist() == [
        ["5", "'@ann'; --", model, "answer", "marks", "(none)", "1", "0", "", "", "0", "", ""],
        ["5", "'@ann'; --", model, "undo", "", "", "0", "0", "", "", "0", "", ""],
    ]


@pytest.mark.parametrize(("out", "message"), [("new.csv", "holds no reviews"), ("table.csv", "already there")])
def test_export_loses_no_file_and_makes_no_store(cli, tmp_path, out, message):
    result = cli("export-answers", toy_folder(tmp_path), "--out", tmp_path / out)
    assert result.status == 2 and message in result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "model-records", "table.csv"]


def test_cases_are_found_when_training_set_a_column_id_aside(serve, tmp_path):
    model, out = toy_folder(tmp_path), tmp_path / "answers.csv"
    rewrite(model, "sick", "id")
    client = serve(model, tmp_path / "table.csv")
    Reviewer(client).answer(4, "round", "no")
    out.write_bytes(client.get("answers.csv").content)
    assert coachable.load(model).ratings(out).ids == ["4"]


def test_a_ticked_target_goes_back_into_its_columns(serve, cli, tmp_path):
    frame, options = toy_frame(80), {"input": "x*", "target": "a,b,c", "ignore": ["sick", "amount"]}
    frame = frame.drop(columns="label").join(pd.get_dummies(frame.label).astype(int))
    frame.to_csv(tmp_path / "old.csv", index=False)
    toy_frame(1, seed=5).to_csv(tmp_path / "new.csv", index=False)
    data = coachable.read_table(tmp_path / "old.csv", **options)
    coachable.train(data, coachable.Settings(**QUICK)).save(tmp_path / "model")
    Reviewer(serve(tmp_path / "model", tmp_path / "new.csv")).decide(1, "b")
    cli("export-answers", tmp_path / "model", "--onto", tmp_path / "old.csv", "--out", tmp_path / "more.csv")
    assert pd.read_csv(tmp_path / "more.csv")[[*"abc"]].to_numpy().tolist() == [
        *frame[[*"abc"]].to_numpy().tolist(),
        [0, 1, 0],
    ]
    again = coachable.read_table(tmp_path / "more.csv", **options).schema
    assert (again.names, again.target.name) == (data.schema.names, data.schema.target.name)
