"""Lists, numbers with units, and the types that a frame states, against the plain table that they mean."""

import hashlib
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coachable
from coachable import InputError
from coachable.data.summary import figures
from coachable.inputs.measurements import Measurements
from coachable.tables.column import Column, columns_of
from coachable.tables.load import load_table
from coachable.tables.table import Table
from tests.builders import QUICK
from tests.data.test_cells import BASE, ROWS, SHINE, counts, cycle, read

LISTS = [["spot"], ["scar", "spot"], ["spot", "deep cut"], ["deep cut"], ["scar"], ["spot", "scar", "well-defined"]]
TICKS = {"spot": 40, "scar": 30, "deep cut": 20, "well-defined": 10}


@pytest.mark.parametrize(("form", "joiner"), [("[{}]", ", "), ("{{{}}}", ","), ("({})", "; "), ("[ {} ]", "|")])
def test_lists_in_brackets(form, joiner):
    frame = BASE.assign(m=cycle(*(form.format(joiner.join(own)) for own in LISTS)), one=[*map(form.format, SHINE)])
    assert counts(read(frame))["m"] == TICKS and counts(read(frame))["one"] == dict.fromkeys(SHINE, 20)


@pytest.mark.parametrize("joiner", [" ", "-", " - ", "+"])
def test_joined_lists_are_pointed_out_and_split(caplog, joiner):
    frame = BASE.assign(m=cycle(*map(joiner.join, LISTS)))
    read(frame)
    assert "--kind m=multilabel" in caplog.text
    assert counts(read(frame, describe={"m": "multilabel"}))["m"] == TICKS


@pytest.mark.parametrize(
    "values",
    [
        ["light brown", "dark brown", "light red", "dark red"],
        ["good", "very good", "bad", "very bad"],
        ["well-defined", "ill-defined", "defined"],
        ["10-20", "20-30", "30-40", "40-50"],
    ],
)
def test_phrases_stay_whole(caplog, values):
    assert set(counts(read(BASE.assign(m=cycle(*values))))["m"]) == set(values) and "multilabel" not in caplog.text


@pytest.mark.parametrize("form", ["{} g", "{}%", "${}", "{} €", "{} °C", "{} mg/dL", "{}cm²", "{} kg/m2"])
@pytest.mark.parametrize("mark", ".,")
def test_a_unit_makes_no_difference(form, mark):
    plain = BASE.assign(grade=cycle(8, 9, 10, 11), label=ROWS * 1.5 - 9)
    written = plain.map(lambda amount: form.format(amount).replace(".", mark))
    assert figures(read(written)) == figures(read(plain))


def test_new_cases_may_have_the_unit_but_no_other():
    data = read(
        BASE.assign(
            w=[f"{w} g" for w in BASE.w], age=cycle("1 day", "2 days", "3 days"), dose=cycle("5 mg", "9 mg", "none")
        )
    )
    assert [(c.kind, c.wording) for c in data.schema.concepts] == [
        ("ordinal", "Age (day): which level?"),
        ("categorical", "Dose: which one?"),
    ]
    model = coachable.train(data, coachable.Settings(**QUICK))
    bare, with_unit, other = (p.probability for p in model.predict({"w": [15.5, "15.5g", "40 g"], "h": [1, 1, 1]}))
    assert bare == pytest.approx(with_unit) != other
    assert model.open({"w": "15.5 g", "h": 1}).prediction.probability == pytest.approx(bare, abs=1e-5)
    with pytest.raises(InputError, match="'w' holds numbers in several units: 'g', 'kg'"):
        read(BASE.assign(w=[f"{w} {unit}" for w, unit in zip(BASE.w, cycle("g", "kg"), strict=True)]))
    with pytest.raises(InputError, match="'1.2 kg' is not a number"):
        model.predict({"w": ["1.2 kg"], "h": [1]})


def test_words_outweigh_two_numbers_by_their_rows():
    frame = BASE.assign(h=[*cycle("east", "west")[:30], 3, 0.5, *cycle("east", "west")[:28]], shine=SHINE)
    assert read(frame).train.inputs.fit({}, None).columns[1].categories[-2:] == ("east", "west")


def test_accents_and_excels_line_breaks_make_no_difference(tmp_path):
    plain = BASE.assign(
        m=cycle("café; thé", "thé", "café"), rim=cycle("thin", "épais"), note=[f"é {r}\r\nb c" for r in ROWS]
    )
    book = openpyxl.Workbook()
    book.active.append([*plain.columns[:-2], "rim_x000D_\n", "note"])
    for row, cells in enumerate(plain.astype(str).to_numpy().tolist()):
        cells = [unicodedata.normalize("NFD", cell) + "_x000D_" if row % 3 else cell for cell in cells]
        book.active.append([cell.replace("\r", "_x000D_") for cell in cells])
    book.save(tmp_path / "t.xlsx")
    saved, clean = (read(table, input="note", ignore=["w", "h"]) for table in (tmp_path / "t.xlsx", plain))
    assert figures(saved) == figures(clean) and saved.test.inputs.texts == clean.test.inputs.texts


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_frames_types_are_kept(tmp_path, is_saved):
    frame = BASE.assign(
        code=pd.Categorical(ROWS % 15).rename_categories(str if is_saved else int),  # Parquet keeps those of text.
        size=pd.Categorical(cycle("big", "small", "mid", None), ["small", "mid", "big"], ordered=True),
        zone=pd.Categorical(cycle("10", "20", "30")),
        seen=pd.date_range("2024-01-01", periods=60),
        rated=pd.date_range("2024-01-01 12:30", periods=60),
        wait=pd.to_timedelta(ROWS, "h"),
    )
    frame.to_parquet(tmp_path / "t.parquet")
    data = read(tmp_path / "t.parquet" if is_saved else frame, input=["zone", "seen", "wait"], ignore=["w", "h"])
    assert [(c.name, c.kind) for c in data.schema.concepts] == [("code", "categorical"), ("size", "ordinal")]
    assert data.schema.concepts[1].values == ("small", "mid", "big")
    zone, seen, wait = data.train.inputs.fit({}, None).columns
    assert zone.categories == ("10", "20", "30") and seen.width == wait.width == 1
    first, second = seen.encode(load_table({"seen": ["2024-03-01", "2024-03-11"]}))[:, 0]
    assert (second - first) * seen.std == pytest.approx(10, abs=1e-3)


def test_columns_that_arrow_backs():
    records = [{"rim": str(shine)} for shine in SHINE]
    plain = BASE.assign(m=cycle(*LISTS), parts=records, bits=cycle([0, 1, 1], [1, 0, 0], [1, 1, 0]), shine=SHINE)
    backed = pyarrow.Table.from_pandas(plain).to_pandas(types_mapper=pd.ArrowDtype)
    assert counts(read(backed)) == counts(read(plain))


spelt_numbers = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.floats(-1e7, 1e7).map("{:.4f}".format),
    st.integers(-(10**15), 10**15).map(str),
    st.sampled_from(["", "NA", "+1", "007", "1.", ".5", "-0", "1E3", "0.0001", "0.00009", "999999.999999", "100000"]),
)


@given(st.lists(st.lists(spelt_numbers, min_size=3, max_size=3), min_size=1, max_size=20))
def test_numbers_read_in_bulk_keep_their_texts_and_hashes(rows):
    for fast, cells in zip(columns_of([rows], 3), zip(*rows, strict=True), strict=True):
        assert fast.cells() == list(cells)
        np.testing.assert_array_equal(fast.amounts, Column.of_texts(cells).amounts)
    table = load_table({"a": [0] * len(rows)}).rebuilt(dict(zip("abc", columns_of([rows], 3), strict=True)))
    lines = ["\x1f".join("" if cell in ("", "NA") else f"{float(cell) + 0.0:.12g}" for cell in row) for row in rows]
    expected = b"".join(hashlib.sha256(line.encode()).digest()[:8] for line in lines)
    assert Measurements(table, ("c", "a", "b")).digests().tobytes() == expected


@given(
    st.lists(st.sampled_from(["0,5", "1,234", "-12,25", "7", "1.234", "2.5", "", "NA", "0,125", "1,5e3"]), min_size=1)
)
def test_decimal_commas_read_in_bulk_are_read_as_one_by_one(cells):
    def values(column):
        try:
            read = Table.of("t", ["a"], [column], np.arange(len(cells)), points_may_group=True).values("a")
        except InputError as error:
            return str(error)
        return read.cells(), read.amounts.astype(str).tolist()

    assert values(*columns_of([[[cell] for cell in cells]], 1, may_have_commas=True)) == values(Column.of_texts(cells))


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ([f"({row}.5)" if row % 3 else f"{row}.5" for row in ROWS], r"'\(1.5\)' is not a number"),
        ([f"{row}.5-" if row % 3 else f"{row}.5" for row in ROWS], "'1.5-' is not a number"),
        (pd.date_range("2024-01-01", periods=60).strftime("%d %b %Y"), "'01 Jan 2024' is not a date such as"),
        (pd.date_range("2024-01-01", periods=60).strftime("%B %d, %Y"), "'January 01, 2024' is not a date such as"),
    ],
)
def test_an_input_in_an_unknown_notation_becomes_neither_categories_nor_text(cells, problem):
    with pytest.raises(InputError, match=problem):
        read(BASE.assign(h=cells), val=BASE, test=BASE).train.inputs.fit({}, None)


def test_a_date_may_have_slashes_after_its_year():
    dates = pd.date_range("2024-01-01", periods=60)
    tables = (BASE.assign(h=dates.strftime(form)) for form in ("%Y/%m/%d", "%Y-%m-%d"))
    slashed, plain = (read(table, val=BASE, test=BASE).train.inputs.fit({}, None) for table in tables)
    assert slashed == plain
