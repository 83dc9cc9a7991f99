import csv
import io

import openpyxl
import pytest

import coachable
from coachable.asking.prediction import ConceptValue, Prediction
from coachable.model.write_predictions import prediction_rows
from coachable.schema import Concept, Schema
from tests.builders import QUICK, toy_data, toy_frame


def test_a_large_target_keeps_its_digits(cli, tmp_path, monkeypatch):
    frame, table, folder = toy_frame(100), tmp_path / "table.csv", tmp_path / "model"
    frame["amount"] = 1.7e9 + 1000.5 * frame["amount"]
    frame.to_csv(table, index=False)
    coachable.train(toy_data("amount", frame), coachable.Settings(**QUICK, model="cbm", evidence=False)).save(folder)
    expected = [prediction.label for prediction in coachable.load(folder).predict(table)]
    assert len(set(expected)) == 100

    for suffix in ("csv", "xlsx"):
        cli("predict", folder, table, "--out", tmp_path / f"out.{suffix}")
    for text in (cli("predict", folder, table).out, (tmp_path / "out.csv").read_text()):
        assert [float(row["amount"]) for row in csv.DictReader(io.StringIO(text))] == expected
    _, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert [row[1] for row in rows] == pytest.approx(expected, rel=1e-15)

    monkeypatch.setattr("sys.stdin", io.StringIO("/accept\n"))
    assert f"amount: {round(expected[0])}" in cli("ask", folder, table, "--case", 1, "--store", tmp_path / "store").out
    cli("export-answers", folder, "--store", tmp_path / "store", "--out", tmp_path / "answers.csv")
    (decided,) = csv.DictReader(io.StringIO((tmp_path / "answers.csv").read_text()))
    assert float(decided["amount"]) == pytest.approx(expected[0], abs=0.02 * frame["amount"].std())


@pytest.mark.parametrize(
    ("target", "concepts", "header"),
    [
        ("y", ["x"], "id,y,probability,x,x probability,answered"),
        ("y", ["probability"], "id,y,probability (2),probability,probability probability,answered"),
        ("answered", ["ID"], "id (2),answered,probability,ID,ID probability,answered (2)"),
        ("y", ["x", "x probability"], "id,y,probability,x,x probability (2),x probability,x probability probability,"),
    ],
)
def test_no_two_columns_share_a_name(target, concepts, header):
    described = [Concept(name=name, kind="binary", values=("no", "yes")) for name in (target, *concepts)]
    prediction = Prediction("yes", 0.75, {}, dict.fromkeys(concepts, ConceptValue("no", 0.5, {})), "case")
    names, row = prediction_rows(Schema(target=described[0], concepts=described[1:]), [prediction])
    assert ",".join(names).startswith(header) and len(set(names)) == len(row)
    assert row[:5] == ["case", "yes", 0.75, "no", 0.5]
