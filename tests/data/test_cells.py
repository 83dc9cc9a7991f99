"""Cells with structure or codes: each kind of file against the plain table that it means."""

import io
import json
import re
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import coachable
from coachable import InputError
from coachable.data.summary import figures
from coachable.tables.table import as_text
from tests.builders import QUICK, write_pictures

ROWS = np.arange(60)
BASE = pd.DataFrame({"w": ROWS + 0.5, "h": ROWS * 7 % 60 + 0.25, "label": np.where(ROWS % 2, "cull", "keep")})
SHINE = np.array(["dull", "bright", "waxy"])[ROWS % 3]


def cycle(*cells):
    return [cells[row % len(cells)] for row in ROWS]


def read(table, **options):
    return coachable.read_table(table, **{"input": ["w", "h"], "target": "label"} | options)


def counts(data):
    """By concept and for the target: each value's rows, and the unrated ones under None."""
    found = figures(data)
    entries = (*found["concepts"], found["target"])
    own = {e["name"]: dict(zip(e["values"], e["counts"], strict=True)) | {None: e["missing"]} for e in entries}
    return {name: {value: rows for value, rows in rows_of.items() if rows} for name, rows_of in own.items()}


@pytest.fixture(params=["frame", "csv", "jsonl", "parquet"])
def saved(request, tmp_path):
    def save(frame):
        path = tmp_path / f"table.{request.param}"
        {
            "frame": lambda: None,
            "csv": lambda: frame.to_csv(path, index=False),
            "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
            "parquet": lambda: frame.to_parquet(path),
        }[request.param]()
        return frame if request.param == "frame" else path

    return save


def test_records_become_columns(saved):
    records = [{"shine": str(SHINE[r]), "more": {"spotted": bool(r < 20), "w": int(r % 4)}} for r in ROWS]
    table = saved(BASE.assign(attributes=records))
    found = counts(read(table))
    assert found["shine"] == {"bright": 20, "dull": 20, "waxy": 20} and found["spotted"] == {"False": 40, "True": 20}
    assert found["more.w"] == dict.fromkeys("0123", 15)
    assert read(table, ignore="attributes").schema.names == []


def test_vectors_become_columns_as_concepts_inputs_and_target(saved):
    traits = [[int(row % 2), int(row % 3 == 0), 1 if row else 0] for row in ROWS]
    hot = [[int(row % 3 == column) for column in range(3)] for row in ROWS]
    table = saved(BASE.assign(traits=traits, hot=hot))
    found = counts(read(table, target="hot", ignore="label"))
    assert [found[f"traits_{entry}"]["1"] for entry in (1, 2, 3)] == [30, 20, 59]
    assert found["hot"] == {"hot_1": 20, "hot_2": 20, "hot_3": 20}
    assert read(table, input=["w", "traits"]).layout.input == ("w", "traits_1", "traits_2", "traits_3")


def test_lists_of_records_are_never_values(saved, caplog):
    table = saved(BASE.assign(boxes=cycle([{"x": 1}, {"x": 2}], [{"x": 3}])))
    assert read(table).schema.names == [] and "Set aside column 'boxes': it holds records" in caplog.text
    for options in ({"target": "boxes"}, {"input": "boxes"}):
        with pytest.raises(InputError, match="holds records"):
            read(table, **options)


@given(
    st.recursive(st.none() | st.booleans() | st.integers() | st.text("ab'"), lambda c: st.dictionaries(st.text("k"), c))
)
def test_a_record_is_written_as_json(value):
    assert json.loads(as_text({"key": [value]})) == {"key": [value]}


def embedded(tmp_path):
    frame = pd.read_csv(write_pictures(tmp_path))
    files = [{"bytes": (tmp_path / "images" / name).read_bytes(), "path": name} for name in frame.image]
    names = ["leaf", "apple", "lamp"]
    columns = {
        "image": files,
        "hue": [-1, *(frame.hue[1:] == "red").astype(int)],
        "label": frame.label.map(names.index),
    }
    features = {
        "hue": {"_type": "ClassLabel", "names": ["green", "red"]},
        "label": {"_type": "ClassLabel", "names": names},
    }
    table = pyarrow.table(columns).replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    pyarrow.parquet.write_table(table, tmp_path / "table.parquet")
    return tmp_path / "table.parquet"


def test_parquet_with_pictures_and_class_names(tmp_path):
    data = coachable.read_table(embedded(tmp_path), input="image", target="label")
    plain = coachable.read_table(tmp_path / "table.csv", input="image", target="label")
    assert counts(data) == {"hue": {"green": 30, "red": 29, None: 1}, "label": counts(plain)["label"]}
    assert data.layout.input_kind == "image" and (data.test.digests == plain.test.digests).all()
    coachable.train(data, coachable.Settings(**QUICK, evidence=False, backbone="none")).save(tmp_path / "model")
    model = coachable.load(tmp_path / "model")
    assert model.split("test").table.text("label").cells() == plain.test.table.text("label").cells()
    stored = model.split("test").inputs.stored(tmp_path)
    assert Image.open(tmp_path / stored[0]).tobytes() == Image.open(plain.test.inputs.sources[0]).tobytes()


@pytest.mark.parametrize("export", ["full.json", "min.json", "export.csv"])
def test_label_studios_exports_agree(tmp_path, export):
    tasks, flat = [], []
    for row, marks in enumerate(cycle(["spot"], ["spot", "scar"], [])):
        said = {"label": {"choices": [BASE.label[row]]}, "gloss": {"rating": row % 4}}
        said |= {"kind": {"taxonomy": [["pear", "long" if row < 9 else "round"]]}}
        said |= {"box": {"x": 1, "y": 2, "rectanglelabels": ["a"]}} | ({"marks": {"choices": marks}} if marks else {})
        result = [{"from_name": name, "type": next(iter(value)), "value": value} for name, value in said.items()]
        own = {"w": BASE.w[row], "h": BASE.h[row]}
        tasks.append({"id": row, "data": own, "annotations": [{"result": result}]})
        own |= {"id": row, "annotator": row % 3, "annotation_id": row, "lead_time": row / 7}
        for name, value in said.items():
            own[name] = [value] if "choices" not in value else value if value["choices"][1:] else value["choices"][0]
        flat.append(own)
    (tmp_path / "full.json").write_text(json.dumps(tasks))
    (tmp_path / "min.json").write_text(json.dumps(flat))
    cells = [{k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in row.items()} for row in flat]
    pd.DataFrame(cells).to_csv(tmp_path / "export.csv", index=False)
    assert counts(read(tmp_path / export)) == {
        "gloss": dict.fromkeys("0123", 15),
        "kind": {"pear > long": 9, "pear > round": 51},
        "marks": {"scar": 20, "spot": 40},
        "label": {"cull": 30, "keep": 30},
    }


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"images": [{"id": 1, "file_name": "a.png"}], "annotations": []}', "is a COCO file"),
        ("a.xml", '<?xml version="1.0"?>\n<annotations><image name="a.png"/></annotations>', "is CVAT's XML"),
    ],
)
def test_files_about_objects_are_refused_by_name(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{cause}.*Export a table"):
        read(tmp_path / name)


def test_spaces_separate_a_table_but_not_a_column_of_sentences(tmp_path):
    lines = [f"p{row}  {BASE.w[row]} {BASE.h[row]} {('-1', ' 1')[int(row % 3 > 0)]} {BASE.label[row]} " for row in ROWS]
    (tmp_path / "a.txt").write_text("\n".join(["60", "w h shiny label", *lines]))
    assert counts(read(tmp_path / "a.txt"))["shiny"] == {"-1": 20, "1": 40}
    (tmp_path / "b.txt").write_text("the review\nvery good food\nbad\nnot so bad at all\n")
    with pytest.raises(InputError, match="Choose from 'the review'"):
        read(tmp_path / "b.txt")


def test_codes_for_unknown_are_pointed_out_and_blanks_can_mean_no(caplog, tmp_path):
    frame = BASE.assign(mould=cycle(1, 0, -1, None), stalk=cycle("has stalk", None, None), grade=cycle(1, 2, 3, 99, 3))
    with pytest.raises(InputError, match="--missing mould=-1") as stop:
        read(frame.assign(trend=cycle(-2, -1, 0, 1, 2), sign=cycle(-1, 1, 1), score=cycle(*range(10))))
    assert re.findall(r"(-?\d+) in (.*?) may be a code", str(stop.value)) == [("-1", "'mould'"), ("99", "'grade'")]
    assert '--blank-is-no "stalk"' in caplog.text

    data = read(frame, missing=["-1", "99"], blank_is_no=["mould", "stalk"])
    assert counts(data)["mould"] == {"0": 30, "1": 15, None: 15} and counts(data)["stalk"] == {"no": 40, "yes": 20}
    model = coachable.train(data, coachable.Settings(**QUICK, evidence=False))
    first, second = model.predict(frame.head(2), answers={"id": [1, 2], "stalk": [None, "has stalk"]})
    assert not first.concepts["stalk"].answered and second.concepts["stalk"].value == "yes"


@pytest.mark.parametrize(("no", "yes"), [("-1", "1"), ("Unchecked", "Checked"), ("absent", "present")])
def test_yes_and_no_in_other_codes(no, yes):
    concept, group = read(
        BASE.assign(box=cycle(yes, no, no), **{"mark::a": cycle("Checked", "Unchecked")})
    ).schema.concepts
    assert concept.values == (no, yes) and [concept.encode(said) for said in ("no", "yes", True)] == [[0], [1], [1]]
    assert group.slot_names == ["mark::a"]
    if no == "-1":
        with pytest.raises(InputError, match="'0' is not a value"):
            concept.encode("0")


def test_letter_case_is_merged_aloud_or_kept(caplog):
    accents = cycle("é", unicodedata.normalize("NFD", "é"), "e")
    frame = BASE.assign(label=cycle("Jersey", "jersey", "poncho"), gene=cycle("RR", "Rr", "rr", "rr"), sign=accents)
    assert counts(read(frame)) == {"sign": {"e": 20, "é": 40}, "label": {"Jersey": 40, "poncho": 20}}
    assert "'Jersey' (20) and 'jersey' (20)" in caplog.text and '--keep-case "gene"' in caplog.text
    assert "In 'sign'" not in caplog.text
    kept = counts(read(frame, keep_case=["label", "gene"]))
    assert kept["gene"] == {"RR": 15, "Rr": 15, "rr": 30} and len(kept["label"]) == 3
    (*_, gene) = read(frame, input=["w", "gene"], keep_case="gene").train.inputs.fit({}, None).columns
    assert gene.categories == ("RR", "Rr", "rr")


def test_splits_as_codes(tmp_path, cli):
    BASE.assign(shine=SHINE, partition=cycle(0, 0, 0, 1, 2)).to_csv(table := tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="--split partition --split-codes 0=train --split-codes 1=val"):
        read(table)
    options = ["--input", "w,h", "--target", "label", "--split", "partition", "--epochs", 1, "--out", tmp_path / "m"]
    assert "--split-codes" in cli("train", table, *options).err
    assert "36 train, 12 val, 12 test" in cli("train", table, *options, "--split-codes", "0=train,1=val,2=test").err
    assert "Using the 12 test rows" in cli("evaluate", tmp_path / "m", table).err
    flagged = read(BASE.assign(is_test=ROWS >= 50), split="is_test", split_codes={1: "test", 0: "train"})
    assert flagged.test.ids == [str(row) for row in range(51, 61)]


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"AnnotatorID": cycle(1, 2, 3)}, "looks like bookkeeping"),
        ({"seen": cycle("2024-01-02", "2024-01-03", "2024-02-01")}, "looks like bookkeeping"),
        ({"free comments": cycle("", "", "blurred", "ask again", "")}, "looks like remarks"),
        ({"variety": cycle("bosc", "gala", "comice", "fuji")}, "'variety' determines the target"),
        ({"a": cycle(1, 0, 0, 0), "b": cycle(0, 0, 1, 0)}, "'a', 'b' together determine the target"),
        ({"label": ["unsure", *BASE.label[1:]]}, "'unsure' in only one or two rows"),
        ({"shine_rater1": SHINE, "shine_rater2": SHINE[::-1]}, "--pool"),
        ({"shine_1": SHINE, "shine_2": [*SHINE[:50], *["dull"] * 10]}, "--pool"),
        ({"marks": cycle("spot", "scar", "spot&scar")}, "--kind marks=multilabel"),
        (
            {
                "net": cycle("typical", "atypical", "absent"),
                "gland": cycle("microcystic", "macrocystic", "macrocystic")[::-1],
            },
            None,
        ),
        ({"digit_1": cycle(0, 1, 2), "digit_2": cycle(0, 1, 2, 1, 0)}, None),
    ],
)
def test_doubtful_columns(caplog, columns, warning):
    read(BASE.assign(**columns))
    assert warning in caplog.text if warning else "Warning" not in caplog.text


def test_lists_without_a_lone_value():
    frame = BASE.assign(hue=cycle("red,green", "green,gold", "red,gold"), who=cycle("Ray, Al", "Ray, Bo", "Li, Bo"))
    found = counts(
        read(frame.assign(marks=cycle("spot", "scar", "spot & scar", "salt&pepper")), describe={"marks": "multilabel"})
    )
    assert found["hue"] == {"gold": 40, "green": 40, "red": 40} and "Ray, Al" in found["who"]
    assert found["marks"] == {"salt&pepper": 15, "scar": 30, "spot": 30}


def test_a_second_table_is_joined_and_read_again(tmp_path, caplog):
    frame = BASE.assign(id=[f"p{row}" for row in ROWS], shine=SHINE)
    frame.drop(columns="label").to_csv(tmp_path / "a.csv", index=False)
    frame[["id", "label"]][:1:-1].to_csv(tmp_path / "b.csv", index=False)
    data = read(tmp_path / "a.csv", id="id", join=tmp_path / "b.csv")
    assert "nothing for 2 rows" in caplog.text
    coachable.train(data, coachable.Settings(**QUICK, evidence=False)).save(tmp_path / "model")
    model = coachable.load(tmp_path / "model")
    test = model.split("test")
    assert test.table.text("label").cells() == frame.set_index("id").label[test.ids].tolist()
    assert coachable.evaluate(model, tmp_path / "a.csv").cases == len(test)
    frame[["id", "label"]].to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match=r"b\.csv has changed since training"):
        model.split("test")

    for other, problem in [
        (pd.concat([frame[["id", "label"]]] * 2), "'p0' in 'id' more than once"),
        (frame[["id", "label"]].assign(shine="dull"), "row 3, column 'shine': it is 'bright' here"),
        (frame[["label"]], "share no column"),
        (frame[["label"]].assign(id=ROWS), "No 'id' of"),
    ]:
        with pytest.raises(InputError, match=problem):
            read(tmp_path / "a.csv", id="id", join=other)


def test_raters_are_pooled():
    numbers = {"n1": cycle(1, 4, None), "n2": cycle(2, 4, None), "n3": cycle(4, 1, 3)}
    words = {"s1": cycle("dull", "dull", "waxy"), "s2": cycle("Dull", "waxy", None), "s3": cycle("waxy", None, None)}
    lists = {"m1": cycle("a; b", "a"), "m2": cycle("a", "(none)"), "m3": cycle("b; a", "b")}
    found = counts(read(BASE.assign(**numbers, **words, **lists), pool={"n": "n?", "s": list(words), "m": "m?"}))
    assert found["n"] == {"2": 20, "4": 20, "3": 20} and found["m"] == {"a": 30, "b": 30}
    assert sorted(found["s"].values()) == [20, 20, 20] and len(found) == 4


def test_pooled_lists_may_have_commas():
    lists = BASE.assign(m1=cycle("a", "b", "a, b"), m2=cycle("a", "b", "b, a"))
    assert counts(read(lists, pool={"m": "m?"}))["m"] == {"a": 40, "b": 40}


@pytest.mark.parametrize(("no", "yes"), [("Unchecked", "Checked"), ("absent", "present"), ("negative", "positive")])
def test_a_blank_that_means_no_joins_the_word_for_no(no, yes):
    data = read(BASE.assign(mark=cycle(no, yes, None), never=cycle(no, None)), blank_is_no=["mark", "never"])
    assert data.schema.names == ["mark"] and counts(data)["mark"] == {no: 40, yes: 20}


@pytest.mark.parametrize("form", [tuple, set])
def test_tuples_sets_and_gaps_as_pandas_writes_them(tmp_path, form):
    records = cycle(
        {"rim": "nan, or so", "core": "soft"}, {"rim": "thin", "core": np.nan}, {"rim": "thin", "core": "hard"}
    )
    BASE.assign(marks=cycle(*map(form, ("ab", "a", ""))), parts=records).to_csv(tmp_path / "t.csv", index=False)
    found = counts(read(tmp_path / "t.csv"))
    assert found["marks"] == {"a": 40, "b": 20} and found["core"] == {"soft": 20, "hard": 20, None: 20}
    assert found["rim"] == {"nan, or so": 20, "thin": 40}


def test_notes_among_other_inputs_are_text_even_where_most_say_the_same():
    notes = [f"the rim of pear {row} is thin" if row % 3 == 2 else "nothing to see here" for row in ROWS]
    frame = BASE.assign(note=["1", *notes[1:]], site=cycle("left upper arm", "right upper arm"), shine=SHINE)
    parts = read(frame, input=["note", "site", "w"], concepts="shine").layout.parts
    assert [(part.kind, *part.columns) for part in parts] == [("text", "note"), ("measurements", "site", "w")]


def workbook(path, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


def test_a_target_ticked_over_several_columns(tmp_path):
    ticks = {value: np.where(value == SHINE, "x", "") for value in ("dull", "bright", "waxy")}
    frame, wanted = BASE.assign(**ticks), {"dull": 20, "bright": 20, "waxy": 20}
    assert counts(read(frame, target="dull,bright,waxy"))["class"] == wanted
    assert counts(read(frame.rename(columns={v: f"shine::{v}" for v in ticks}), target="shine"))["shine"] == wanted
    book = workbook(tmp_path / "a.xlsx", [[None, None, "Fate", "Shine"], list(frame), *frame.to_numpy().tolist()])
    assert counts(read(book, target="Shine")) == {"label": {"cull": 30, "keep": 30}, "Shine": wanted}
    with pytest.raises(InputError, match="row 1, column 'dull': 'waxy' is ticked too"):
        read(frame.assign(waxy="x"), target="dull,bright,waxy")


def test_two_colons_in_a_name_need_not_mean_ticks():
    found = counts(read(BASE.assign(**{"stage::clinical": cycle("I", "II", "III"), "stage::final": cycle(0, 1, 2, 3)})))
    assert found["stage::clinical"] == {"I": 20, "II": 20, "III": 20} and len(found["stage::final"]) == 4


def test_a_workbooks_placeholders_and_hidden_cells(tmp_path, caplog):
    def hide(sheet):
        sheet.row_dimensions[5].hidden = sheet.column_dimensions["D"].hidden = True

    rows = [[*BASE, "shine"], *([*row, shine] for row, shine in zip(BASE.to_numpy().tolist(), SHINE, strict=True))]
    assert counts(read(workbook(tmp_path / "a.xlsx", rows, hide)))["shine"]["dull"] == 20
    assert re.search(r"hidden rows of .*: 5\.", caplog.text) and re.search("hidden columns of .*: 'D'", caplog.text)

    rows[1][0] = "=B2*2"
    with zipfile.ZipFile(io.BytesIO(workbook(tmp_path / "b.xlsx", rows).read_bytes())) as source:
        parts = {name: re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", source.read(name)) for name in source.namelist()}
    for name, asks in (("placeholder.xlsx", b'fullCalcOnLoad="1"'), ("calculated.xlsx", b"")):
        with zipfile.ZipFile(tmp_path / name, "w") as book:
            for part, content in parts.items():
                book.writestr(part, content.replace(b'fullCalcOnLoad="1"', asks))
    read(tmp_path / "calculated.xlsx")
    with pytest.raises(InputError, match="A2 has never been calculated"):
        read(tmp_path / "placeholder.xlsx")


def test_each_table_has_its_own_folder(tmp_path):
    train, test = write_pictures(tmp_path / "train"), write_pictures(tmp_path / "test", rows=8, size=9)
    data = coachable.read_table(train, input="image", target="label", test=test)
    coachable.train(data, coachable.Settings(**QUICK, evidence=False, backbone="none")).save(tmp_path / "model")
    for cases in (data.test, coachable.load(tmp_path / "model").split("test")):
        assert {path.parent for path in cases.inputs.sources} == {tmp_path / "test/images"}


def test_files_of_one_name_in_two_folders_are_never_mixed_up_silently(tmp_path, caplog):
    train, test = write_pictures(tmp_path / "train"), write_pictures(tmp_path / "test", rows=8, size=9)
    beside = test.rename(tmp_path / "test/images/table.csv")
    data = coachable.read_table(train, input="image", target="label", test=beside, images=tmp_path / "train/images")
    assert "other files of the same names lie beside that table" in caplog.text
    model = coachable.train(data, coachable.Settings(**QUICK, evidence=False, backbone="none"))
    (tmp_path / "new").mkdir()
    with caplog.at_level("INFO", "coachable"):
        model.predict(beside.rename(tmp_path / "new/table.csv"))
    assert "as in training. For others, give --images" in caplog.text


def test_a_file_is_found_wherever_it_is_unique(tmp_path):
    table = write_pictures(tmp_path)
    for row, file in enumerate(sorted((tmp_path / "images").iterdir())):
        (folder := tmp_path / "images" / "abc"[row % 3] / "deep").mkdir(parents=True, exist_ok=True)
        file.rename(folder / file.name)
    data = coachable.read_table(table, input="image", target="label", images=tmp_path / "images")
    assert [path.name for path in data.test.inputs.sources] == data.test.ids
    (tmp_path / "images/b/000.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"'000\.png' could be any of"):
        coachable.read_table(table, input="image", target="label", images=tmp_path / "images")
