"""What a file leaves open is settled by the rest of it, or refused."""

import dataclasses
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch

import coachable
from coachable import InputError
from coachable._utils import limits
from coachable._utils.text import aligned, as_csv, as_xlsx
from coachable.data.labels import concept_slots
from coachable.data.lists import split_cell
from coachable.schema import Concept, Schema
from coachable.tables.csv import decoded
from coachable.tables.load import load_table
from tests.builders import MIXED, toy_data, toy_frame


@pytest.fixture
def table(tmp_path):
    def load(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_table(tmp_path / name)

    return load


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1,234;0,5\n", ["1.234"]),
        ('a,b\n"1,234",0.5\n', ["1234"]),
        ("a;b\n1.234;x\n1.234,5;y\n", ["1234", "1234.5"]),
        ("a;b\n1.234;x\n", ["1.234"]),
        ('a,b\n1.234,"0,5"\n', ["1.234"]),
        ("a;b\n1\xa0234,5;x\n4.5;x\n4,5;x\n", ["1234.5", "4.5", "4.5"]),
        ("a;b\nNone;1\nnil;1\nabsent;1\nnull;1\nna;1\n", ["None", "nil", "absent", "null", ""]),
        ("a;b\nx;1\n;1\n?;1\n", ["x", "no", ""]),
        ("a;b\n1;2\na;b\n3;4\nTotal;6\n", ["1", "3"]),
        ('sep=;\na;b,c,d\n"1;2" ;3,4,5\n', ["1;2"]),
        ('a\tb\n"Great" food\t1\n', ['"Great" food']),
        ("a\none; two\nthree\n", ["one; two", "three"]),
        ("BMI,a\n20,café\n".encode("cp1252"), ["café"]),
        ("a|b\n1,5|x\n2,5|y\n", ["1.5", "2.5"]),
        ("Title\n\na,b\n" + "dots|rings|stripes,1\n" * 9, ["dots|rings|stripes"] * 9),
    ],
)
def test_cells_get_their_value(table, text, expected):
    assert table(text).values("a").cells() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("cell", ["3°C", "ÉTÉ", "café", "€"])
@pytest.mark.parametrize("rows_before", [0, 60_000])
def test_a_lone_accent_is_read_wherever_it_stands(encoding, cell, rows_before):
    text = "a,b\n" + "1,2\n" * rows_before + f"1,{cell}"
    assert decoded(text.encode(encoding), "t.csv")[-9:] == text[-9:]


@pytest.mark.parametrize(
    "word", ["Müller", "naïve", "año", "ação", "blå", "20 °C", "µm", "it’s", "œuf", "½", "£5", "É"]
)
@pytest.mark.parametrize("rows", [1, 10])
def test_a_western_table_with_few_accents_is_taken_for_no_other_code_page(word, rows):
    text = "id,colour,size\n" + "".join(f"{i},{word if i < rows else 'red'},0.{i}\n" for i in range(20))
    assert decoded(text.encode("cp1252"), "t.csv") == text


def test_a_file_that_is_not_in_unicode_is_named_with_an_example(caplog):
    decoded("a,b\n1,2\ngrün,1\n".encode(), "t.csv")
    assert not caplog.text
    decoded(("a,b\n1,2\ngrün" + ",0.123" * 30).encode("cp1252"), "t.csv")
    assert "t.csv as Windows-1252. If 'grün' looks wrong, save it as UTF-8" in caplog.text


def test_text_tables_keep_cells_as_they_are():
    assert aligned([["007", "1e3"], [" [b]", "10.50"]]) == "007     1e3\n [b]  10.50"


def test_the_decimal_mark_settles_an_ambiguous_number(table):
    for text, by_comma, by_point in (("a;b\n1,234;x\n", "1.234", "1234"), ("a;b\n1.234;0,5\n", "1234", "1.234")):
        with pytest.raises(InputError, match="row 2, column 'a'.*could be 1.234 or 1234.*--decimal"):
            table(text).values("a")
        read = [dataclasses.replace(table(text), decimal=mark).values("a").cells() for mark in ",."]
        assert read == [[by_comma], [by_point]]


def test_a_stray_period_is_pointed_out_in_python_too(caplog):
    toy_data(frame=toy_frame().assign(colour=lambda frame: ["red.", *frame.colour[1:]]))
    assert "'colour' has both 'red' and 'red.'" in caplog.text


def test_codes_with_commas_need_their_kind():
    frame = toy_frame().assign(codes=["1", "2", "3", "1,2", "2,3"] * 60, halves=["1", "1,5", "5"] * 100)
    with pytest.raises(InputError, match="--kind codes=multilabel"):
        toy_data(frame=frame)
    codes, halves = toy_data(frame=frame, describe={"codes": "multilabel"}).schema.concepts[-2:]
    assert (codes.values, halves.kind) == (("1", "2", "3"), "continuous")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("a,b\n1,2\n3\n4,5\n", "t.csv", "row 3: 1 cells under a header of 2"),
        ("a,b,\n1,2,\n3,4,5,\n1,2,\n", "t.csv", "row 3: 4 cells.*Put quotes"),
        ('a,b\n1,"2\n3,4\n', "t.csv", "row 2.*must end with one"),
        ("a,A \n1,2\n", "t.csv", "same name"),
        (bytes(range(256)), "t.csv", "not text"),
        ("a,b\n1,#REF!\n", "t.csv", "row 2, column 'b': #REF!"),
        (b"\xd0\xcf\x11\xe0", "t.xls", "Save it as plain xlsx"),
        (b"PK\x03\x04cut short", "t.xlsx", "cannot be read as a workbook"),
        (b"PAR1cut short", "t.parquet", "cannot be read as Parquet"),
        ('{"b": 1}\n{"b": ', "t.jsonl", "not valid JSON.*line 2"),
        ("[" * 100_000, "t.json", "not valid JSON"),
        ("[1, 2]", "t.json", "must be an object"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_file_is_refused(table, content, name, message):
    with pytest.raises(InputError, match=message):
        table(content, name).values("b")


def test_a_sheet_reads_as_it_is_shown(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for sheet in (book.active, book.create_sheet("Other")):
        for row in (["patient", "id"], ["p1", 7], [None, 8]):
            sheet.append(row)
    book.active.merge_cells("A2:A3")
    book.active["B2"].number_format, book["Other"]["B3"] = "000", "=B2+1"
    book.save(path)
    assert [column.cells() for column in load_table(f"{path}#Sheet").columns.values()] == [["p1", "p1"], ["007", "8"]]
    for ending, message in (("", "book.xlsx#Sheet"), ("#Othr", "Did you mean 'Other'"), ("#Other", "formula in B3")):
        with pytest.raises(InputError, match=message):
            load_table(f"{path}{ending}")


@pytest.mark.parametrize(("write", "name"), [(as_csv, "t.csv"), (as_xlsx, "t.xlsx")])
def test_exports_hold_no_formula_and_read_back(table, write, name):
    cells = ["=1+1", "+A1", "-x", "@SUM(A1)", "'=quoted", "'plain", "-1.5", "007"]
    content = write([["=head", "n"], *([cell, 1] for cell in cells)])
    assert table(content, name).text("=head").cells() == cells
    if name == "t.xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(io.BytesIO(content)).active["A"]} == {"s"}
    else:
        assert [line for line in content.splitlines() if line[0] in "=+-@"] == ["-1.5,1"]


def test_listed_values_may_hold_separators(table):
    marks = Concept(name="marks", kind="multilabel", values=("red, dark", "red", "a; b"))
    read = table(as_csv([["id", "marks"], [1, "red, dark; a; b"], [2, "(none)"], [3, "red"], [4, ""]]))
    slots = concept_slots(read, Schema(concepts=(marks,), target=MIXED.target))
    np.testing.assert_array_equal(slots, [[1, 0, 1], [0, 0, 0], [0, 1, 0], [np.nan] * 3])
    assert split_cell("['a', \"b's\"]") == ["a", "b's"]


def test_long_ids_keep_their_digits_beside_gaps(tmp_path):
    pd.DataFrame({"id": pd.array([2**60 + 1, None]), "tags": [["a", "b"], []]}).to_parquet(tmp_path / "t.parquet")
    cells = [column.cells() for column in load_table(tmp_path / "t.parquet").columns.values()]
    assert cells == [[str(2**60 + 1), ""], ["a; b", "(none)"]]


@pytest.mark.parametrize("shape", [(5,), (1, 4, 4)])
def test_arrays_and_torch_datasets_give_the_same_cases(shape):
    rng = np.random.default_rng(0)
    x, c, y = rng.normal(size=(40, *shape)), rng.integers(2, size=(40, 3)), rng.integers(2, size=40)
    for source in (
        {"input": x, "concepts": c, "target": y},
        torch.utils.data.TensorDataset(*map(torch.tensor, (x, c, y))),
    ):
        data = coachable.read_table(source, input="input", target="target")
        rows = np.array(data.test.ids, dtype=int) - 1
        assert data.schema.names == ["concepts_1", "concepts_2", "concepts_3"]
        np.testing.assert_array_equal(data.test.inputs.fetch(data.test.inputs.keys), x[rows])
        np.testing.assert_array_equal(concept_slots(data.test.table, data.schema), c[rows])


@pytest.mark.parametrize(
    ("name", "most"), [("FILE_BYTES", 999), ("COLUMNS", 16), ("CELLS", 999), ("SLOTS", 9), ("CLASSES", 2)]
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_past_a_limit_the_refusal_names_it(tmp_path, monkeypatch, name, most, suffix):
    getattr(toy_frame(), f"to_{suffix}")(path := tmp_path / f"t.{suffix}", index=False)
    monkeypatch.setattr(limits, name, dataclasses.replace(getattr(limits, name), most=most))
    with pytest.raises(InputError, match=f"over the limit of {most} {getattr(limits, name).unit}"):
        toy_data(frame=path)
