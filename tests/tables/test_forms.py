"""One table, written in any of the forms that people save, gives one data set."""

import csv
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import coachable
from coachable._utils.spelling import folded
from coachable.data.labels import concept_slots, targets

ROWS = 24
HEADER = ["id", "note", "round", "granules", "marks", "grade", "weight", "label", "split"]
GRANULES, MARKS, LABELS = ["café au lait", "nil", "None"], ["dots", "rings", "stripes"], ["a", "b", "c"]
SPLITS = ["train"] * 16 + ["val"] * 4 + ["test"] * 4
KINDS = ["binary", "categorical", "multilabel", "ordinal", "continuous"]

notes = st.text('aé€ ,;\t"\n', max_size=8).map(lambda text: f"so it {text} goes")
spellings = st.fixed_dictionaries(
    {
        "truth": st.sampled_from([("no", "yes"), ("FALSE", "TRUE"), ("n", "Y"), ("0", "1"), ("0.0", "1.0"), ("", "x")]),
        "missing": st.sampled_from(["", "NA", "?", "n/a", "-1", "no majority"]),
        "val": st.sampled_from(["val", "valid", "dev", "Validation"]),
        "joint": st.sampled_from(["; ", "|", ", ", ","]),
        "decimal": st.sampled_from(".,"),
        "level": st.sampled_from(["{}", "{}.0"]),
        "untidy": st.booleans(),
    }
)
layouts = st.fixed_dictionaries(dict.fromkeys(["title", "index", "empty_rows", "empty_column"], st.booleans()))
dialects = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "lineterminator": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])


def truth_of(seed):
    """What the table says, as numbers. The first rows hold every value, and two later ones a gap."""
    rng = np.random.default_rng(seed)

    def drawn(values):
        return np.concatenate([np.arange(values), rng.integers(values, size=ROWS - values)])

    codes = {"round": drawn(2), "granules": drawn(3), "marks": drawn(8), "grade": drawn(4), "label": drawn(3)}
    return codes | {"weight": rng.integers(4000, size=ROWS) / 4 + 0.01}


def rows_of(truth, texts, spelling):
    rows = [HEADER]
    for i in range(ROWS):
        marks = [mark for bit, mark in enumerate(MARKS) if truth["marks"][i] >> bit & 1]
        row = [
            f"{i:04}",
            texts[i % len(texts)],
            spelling["truth"][truth["round"][i]],
            spelling["missing"] if i == 10 else GRANULES[truth["granules"][i]],
            spelling["joint"].join(marks) or "(none)",
            spelling["missing"] if i == 11 else spelling["level"].format(truth["grade"][i] + 1),
            f"{truth['weight'][i]:.2f}".replace(".", spelling["decimal"]),
            LABELS[truth["label"][i]],
            spelling["val"] if SPLITS[i] == "val" else SPLITS[i],
        ]
        rows.append(
            [*row[:2], *(f" {cell.upper()} " for cell in row[2:])] if spelling["untidy"] and i % 5 == 4 else row
        )
    return [[f"{name.title()} " for name in HEADER], *rows[1:]] if spelling["untidy"] else rows


def laid_out(rows, layout):
    if layout["index"]:
        rows = [[str(i - 1) if i else "", *row] for i, row in enumerate(rows)]
    if layout["empty_column"]:
        rows = [[*row[:3], "", *row[3:], ""] for row in rows]
    if layout["empty_rows"]:
        rows = [*rows[:3], [], *rows[3:], [""] * len(rows[0])]
    return [["Ratings, second round; draft"], [], *rows] if layout["title"] else rows


def check(source, truth, texts):
    data = coachable.read_table(source, input="note", target="label", id="id", missing=["-1", "no majority"])
    schema, splits = data.schema, data.splits.values()
    assert [(folded(c.name), c.kind) for c in schema.concepts] == list(zip(HEADER[2:7], KINDS, strict=True))
    assert [folded(value) for value in schema.concepts[1].values] == [folded(value) for value in GRANULES]
    assert [len(cases) for cases in splits] == [16, 4, 4]
    assert [case for cases in splits for case in cases.ids] == [f"{i:04}" for i in range(ROWS)]
    assert [text for cases in splits for text in cases.inputs.texts] == [texts[i % len(texts)] for i in range(ROWS)]
    np.testing.assert_array_equal(np.concatenate([targets(c.table, schema.target) for c in splits]), truth["label"])

    weight = truth["weight"]
    expected = np.column_stack(
        [
            truth["round"],
            np.eye(3)[truth["granules"]],
            truth["marks"][:, None] >> np.arange(3) & 1,
            truth["grade"][:, None] > np.arange(3),
            (weight - weight[:16].mean()) / weight[:16].std(ddof=1),
        ]
    )
    expected[10, 1:4] = expected[11, 7:10] = np.nan
    np.testing.assert_allclose(np.concatenate([concept_slots(c.table, schema) for c in splits]), expected, atol=1e-5)


tables = (st.integers(0, 1000), st.lists(notes, min_size=1, max_size=3), spellings)


@settings(max_examples=60, phases=[Phase.generate])
@given(*tables, layouts, dialects, encodings)
def test_as_delimited_text(seed, texts, spelling, layout, dialect, encoding):
    truth, lines = truth_of(seed), []
    for row in laid_out(rows_of(truth, texts, spelling), layout):
        line = io.StringIO()  # With both characters as its line end, the writer quotes either.
        csv.writer(line, **dialect | {"lineterminator": "\r\n"}).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n"))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "table.csv")).write_bytes(dialect["lineterminator"].join(lines).encode(encoding))
        check(path, truth, texts)


def typed(cell):
    """As a spreadsheet stores what is typed, but for the ids, whose column is formatted as text."""
    if cell in ("TRUE", "FALSE"):
        return cell == "TRUE"
    try:
        return cell if cell.startswith("00") else float(cell)
    except ValueError:
        return cell or None


@given(*tables, layouts, st.booleans())
def test_as_a_sheet(seed, texts, spelling, layout, named):
    truth, book = truth_of(seed), openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Round #2")
    for row in laid_out(rows_of(truth, texts, spelling), layout):
        sheet.append([typed(cell) for cell in row])
    with tempfile.TemporaryDirectory() as folder:
        book.save(path := Path(folder, "book.xlsx"))
        check(f"{path}#round #2" if named else path, truth, texts)


@given(*tables, st.sampled_from(["frame", "mapping", "dataset", "parquet", "jsonl", "label studio"]))
def test_as_records(seed, texts, spelling, form):
    truth = truth_of(seed)
    header, *rows = rows_of(truth, texts, spelling)
    frame = pd.DataFrame(rows, columns=header)
    records = [dict(zip(header, map(typed, row), strict=True)) for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.parquet" if form == "parquet" else "table.json")
        if form == "parquet":
            frame.set_index(header[0]).to_parquet(path)
        elif form == "jsonl":
            path.write_text("\n".join(map(json.dumps, records)))
        elif form == "label studio":
            path.write_text(json.dumps([task_of(header, row) for row in rows]))
        check({"frame": frame, "mapping": frame.to_dict("list"), "dataset": records}.get(form, path), truth, texts)


def task_of(header, row):
    results = [
        {"from_name": name, "type": "choices", "value": {"choices": cell.split("|")}}
        for name, cell in zip(header[2:], row[2:], strict=True)
    ]
    cancelled = {"was_cancelled": True, "result": []}
    return {"id": 7, "data": dict(zip(header[:2], row, strict=False)), "annotations": [cancelled, {"result": results}]}
