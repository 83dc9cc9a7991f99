"""Headers on several rows, and rows above or below the cases, against the plain table that they surround."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coachable
from coachable import InputError
from coachable.data.reshape import as_trained
from coachable.data.summary import figures
from coachable.tables.edge_rows import edge_rows
from coachable.tables.layout import Reading
from coachable.tables.load import load_table
from tests.builders import QUICK
from tests.data.test_cells import BASE, ROWS, SHINE, cycle, read

PLAIN = pd.DataFrame({"id": [f"p{row}" for row in ROWS], **BASE, "grade": cycle(1, 2, 3, 5), "shine": SHINE})
NUMBERS = PLAIN[["w", "h", "grade"]].assign(label=ROWS % 7 + 0.25)


def with_rows(path, frame, above=(), below=(), **dialect):
    header, *rows = frame.to_csv(index=False, **dialect).splitlines()
    path.write_text("\n".join([header, *above, *rows, *below]))
    return path


@pytest.mark.parametrize(
    ("frame", "above", "below"),
    [
        (PLAIN, [",cm,cm,,,"], []),
        (PLAIN, ["-,(mm),(mm),class,1-5,-", "Pear,Width,Height,Keep it?,Which grade?,How does it shine?"], []),
        (PLAIN, ["string,float,float,string,int,string"], ["Source: our own orchard"]),
        (PLAIN, [], ["Average,30,29.8,,2.8,", "Std. Dev.,17.5,17.5,,1.5,", "Min,0.5,0.25,,1,", "Max,59.5,59.25,,5,"]),
        (PLAIN, [], ["Mean,30,29.75,#DIV/0!,2.75,#DIV/0!", "n,60,60,60,60,60"]),
        (PLAIN, [], ["", "Mean,30,29.75"]),
        (PLAIN, ["Mean,30,29.75,,2.75,"], []),
        (PLAIN.assign(site="A"), ["Pear,Width,Height,Fate,Grade,Shine,A"], ["Mean,30,29.75,,2.75,,A"]),
        (PLAIN, [], ["Mittelwert,30.00,29.75,,2.75,"]),
        (
            NUMBERS,
            ["mm,mm,points,kg"],
            [",".join(f"{value:.3f}" for value in own) for own in (NUMBERS.mean(), NUMBERS.std())],
        ),
        (NUMBERS, [], [",".join(map(str, NUMBERS.sum()))]),
        (NUMBERS, [], ["60,60,60,60"]),
        (NUMBERS.reset_index(names="id"), [], NUMBERS.describe().to_csv(header=False).splitlines()),
    ],
)
def test_rows_that_are_no_cases_make_no_difference(tmp_path, frame, above, below):
    data, plain = read(with_rows(tmp_path / "t.csv", frame, above, below)), read(frame)
    assert figures(data) == figures(plain) and data.test.ids == plain.test.ids


@given(st.integers(0, 10_000), st.integers(8, 80), st.booleans())
def test_cases_are_never_left_out(tmp_path_factory, seed, rows, is_sorted):
    rng = np.random.default_rng(seed)
    columns = {
        "name": rng.choice(["Max", "SD", "N", *(f"dog {row}" for row in range(200))], rows),
        "serial": np.arange(rows),
        "age": rng.integers(20, 70, rows),
        "size": rng.normal(5, 1, rows).round(1),
        "tick": rng.integers(2, size=rows),
        "gaps": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(5, size=rows)),
        "label": rng.choice(["a", "b", "rare"], rows, p=[0.5, 0.47, 0.03]),
    }
    frame = pd.DataFrame(columns).iloc[:, np.sort(rng.choice(7, rng.integers(2, 8), replace=False))]
    frame = frame.sort_values(frame.columns[-1]) if is_sorted else frame
    assert edge_rows(load_table(with_rows(tmp_path_factory.getbasetemp() / "t.csv", frame))) == ([], [])


def test_a_row_in_doubt_stops_and_can_be_named(tmp_path):
    path = with_rows(tmp_path / "t.csv", PLAIN, [",cm,cm,,,"], ["Mean,31,27.75,keep,3,"])
    with pytest.raises(InputError, match="(?s)Row 63 .*--skip-rows 2,63\n.*--skip-rows 2$"):
        read(path)
    assert [figures(read(path, skip_rows=rows))["rows"] for rows in ("2,63", 2, [2, "60-63"])] == [60, 61, 57]
    with pytest.raises(InputError, match="no such row"):
        read(path, skip_rows=64)


def test_a_model_reads_its_survey_and_the_next_export(tmp_path):
    above = ["Pear,Width,Height,Keep it?,Which grade?,How does it shine?", ",".join(['"{""ImportId"":1}"'] * 6)]
    data = read(with_rows(tmp_path / "t.csv", PLAIN, above))
    assert [concept.wording for concept in data.schema.concepts] == ["Which grade?", "How does it shine?"]
    coachable.train(data, coachable.Settings(**QUICK, evidence=False)).save(tmp_path / "model")
    model = coachable.load(tmp_path / "model")
    assert (model.split("test").digests == data.test.digests).all()
    assert len(model.predict(with_rows(tmp_path / "new.csv", PLAIN.head(2), above))) == 2


def test_an_earlier_model_reads_its_table_as_it_was_trained_on_it(tmp_path):
    path = with_rows(tmp_path / "t.csv", PLAIN.assign(shine="dull_x000D_", w="5 g"), [], ["Mean,30,29.75,,2.75,"])
    table = as_trained(load_table(path), read(PLAIN).layout.model_copy(update={"reading": Reading()}))
    assert len(table) == 61 and [table.values(name).texts[0] for name in ("shine", "w")] == ["dull_x000D_", "5 g"]


@pytest.mark.parametrize("form", ["csv", "csv with an index", "xlsx", "three levels"])
def test_a_header_on_several_levels(tmp_path, form):
    names = [("size", "w"), ("size", "h"), ("verdict", "label"), ("left", "spot"), ("left", "scar"), ("right", "spot")]
    frame = BASE.assign(a=cycle(0, 1), b=SHINE, c=cycle(1, 1, 0))
    frame.columns = pd.MultiIndex.from_tuples([("pear",) * (form == "three levels") + name for name in names])
    if form == "xlsx":
        frame.to_excel(path := tmp_path / "t.xlsx")
    else:
        frame.rename_axis("id").to_csv(path := tmp_path / "t.csv", index=form == "csv with an index")
    data = read(path, input="size")
    assert data.schema.names == ["left spot", "scar", "right spot"] and figures(data)["rows"] == 60


def test_a_survey_whose_second_row_names_the_checkboxes(tmp_path):
    frame = BASE.assign(a=cycle("Spot", ""), b=cycle("Scar", "", ""), c=SHINE).set_axis(
        ["w", "h", "label", "Marks", "", "Shine"], axis=1
    )
    table = load_table(
        with_rows(tmp_path / "t.csv", frame, ["Open-Ended Response,Open-Ended Response,Response,Spot,Scar,Response"])
    )
    assert len(table) == 60 and table.select(["Marks"]) == ["Spot", "Scar"] and table.has("w") and table.has("shine")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a,b,c\n1,2\n3,4\n", None),
        ("a,b,c\n1,2\n3,4,5\n", "row 2: 2 cells"),
        ("a,b,c\n1,2,3\nsee below\n4,5,6\n", "row 3: 1"),
    ],
)
def test_only_all_rows_may_end_before_the_header(tmp_path, text, problem):
    (path := tmp_path / "t.csv").write_text(text)
    if problem:
        with pytest.raises(InputError, match=problem):
            load_table(path)
    else:
        assert [column.cells() for column in load_table(path).columns.values()] == [["1", "3"], ["2", "4"], ["", ""]]
