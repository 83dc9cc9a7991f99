"""Concepts that have no column: those that a config names, and those of a table with a row per class."""

import numpy as np
import pandas as pd
import pytest

import coachable
from coachable.config import read_config, read_configured
from coachable.data.checks import findings
from coachable.data.textbook import textbook_slots, with_textbook
from coachable.errors import InputError

NAN = float("nan")
BOOK = "class,size,colour,spots,length\nant,small,red; black,no,2\nbee,,yellow,yes,\ncow,big,black,,200\n"


@pytest.fixture
def labels(tmp_path):
    rng = np.random.default_rng(0)
    pd.DataFrame({"x": rng.normal(size=90), "animal": ["ant", "bee", "cow"] * 30}).to_csv(
        path := tmp_path / "labels.csv", index=False
    )
    return path


def read(labels, book=BOOK, **options):
    (path := labels.with_name("book.csv")).write_text(book, encoding="utf-8")
    return coachable.read_table(labels, input="x", target="animal", class_concepts=path, **options)


def allowed(data):
    """By concept, what the textbook allows each class: a set of values, a number, or None."""

    def entry(concept, said):
        ticked = {value for value, tick in zip(concept.values, said, strict=False) if tick}
        return None if not said else ticked if concept.values else said[0]

    return {c.name: [entry(c, said) for said in c.by_class] for c in data.schema.concepts}


CLEAN = {
    "size": [{"small"}, None, {"big"}],
    "colour": [{"red", "black"}, {"yellow"}, {"black"}],
    "spots": [{"no"}, {"yes"}, None],
    "length": [2, None, 200],
}


def test_a_textbook_has_blanks_and_several_allowed_values(labels):
    data = read(labels, describe={"length": {"kind": "continuous"}})
    assert allowed(data) == CLEAN
    assert [concept.kind for concept in data.schema.concepts] == ["binary", "categorical", "binary", "continuous"]
    assert findings(data) == []


@pytest.mark.parametrize(
    "book",
    [
        "size,colour,spots,length,Animal\nbig,black,,200,cow\nsmall,black|red,no,2,ant\n,yellow,yes,,bee\n",
        'class,size,colour,spots,length\n ANT ,small,"red, black",no,2\nBee,NA,yellow,yes,\ncow,big,black,,200\n\n',
        '\ufeffclass;size;colour;spots;length\r\n01.ant;small;"red; black";no;2\r\n02.bee;;yellow;yes;\r\n'
        "03.cow;big;black;;200\r\n04.doe;big;black;no;90\r\n",
        "class,size,colour::black,colour::red,colour::yellow,spots,length\n"
        "ant,small,1,1,0,no,2\nbee,,0,0,1,yes,\ncow,big,1,0,0,,200\n",
    ],
)
def test_as_people_write_it(labels, book):
    assert allowed(read(labels, book, describe={"length": {"kind": "continuous"}})) == CLEAN


@pytest.mark.parametrize(
    ("book", "message"),
    [
        ("class,size\nant,small\nant,big\n", "has 2 rows for the class 'ant'"),
        ("class,size\nfox,small\nowl,big\n", "has no row for any class. It names 'fox'"),
        ("class,size\nant,small\n,big\n", "row 3.*the class is missing"),
        ("class\nant\nbee\n", "a column for each concept"),
        ("class,size\nant,small\nbee,tiny\ncow,big\n", "book.csv, row 3.*'tiny'"),
    ],
)
def test_faults_are_named(labels, book, message):
    with pytest.raises(InputError, match=message):
        read(labels, book, describe={"size": {"values": ["small", "big"]}})


def test_a_class_that_the_textbook_lacks_is_named(labels, caplog):
    assert allowed(read(labels, "class,size\nant,small\nbees,small\ncow,big\n")) == {"size": CLEAN["size"]}
    assert "no row for 'bee'. It also names 'bees'" in caplog.text


def test_a_numeric_target_has_no_classes(labels):
    with pytest.raises(InputError, match="the target 'y' is a number"):
        frame = pd.read_csv(labels).assign(y=np.linspace(0, 1, 90))
        book = pd.DataFrame({"class": ["a", "b"], "size": ["small", "big"]})
        coachable.read_table(frame, input="x", target="y", ignore="animal", class_concepts=book)


def test_a_rating_stays_where_the_textbook_says_otherwise(labels):
    pd.read_csv(labels).assign(size=["big", *[""] * 89]).to_csv(labels, index=False)
    schema = read(labels, "class,size\nant,small\ncow,big\n").schema
    (small,), (big,) = map(schema.concepts[0].encode, ("small", "big"))
    np.testing.assert_array_equal(textbook_slots(schema), [[small], [NAN], [big]])
    filled = with_textbook(schema, np.array([[big], [NAN], [NAN]], dtype=np.float32), np.array([0, 0, 1]))
    np.testing.assert_array_equal(filled, [[big], [small], [NAN]])


def test_a_config_names_concepts_of_every_kind(labels):
    (config := labels.with_name("names.toml")).write_text("""
        [data]
        table = "labels.csv"
        input = "x"
        target = "animal"
        [data.describe]
        winged = { values = ["no", "yes"] }
        colour = { values = ["red", "black", "yellow"] }
        size = { kind = "ordinal", values = ["small", "medium", "big"] }
        marks = { kind = "multilabel", values = ["dots", "stripes"] }
        length = { kind = "continuous", values = [0, 250] }
    """)
    concepts = read_configured(read_config(config)["data"]).schema.concepts
    assert [c.kind for c in concepts] == ["binary", "categorical", "ordinal", "multilabel", "continuous"]
    assert concepts[2].values == ("small", "medium", "big")
    assert (concepts[4].scale.lowest, concepts[4].scale.highest) == (0, 250)


def test_a_name_close_to_a_column_is_pointed_out(labels, caplog):
    pd.read_csv(labels).assign(colour=["red", "black"] * 45).to_csv(labels, index=False)
    coachable.read_table(labels, input="x", target="animal", describe={"color": {"values": ["red", "black"]}})
    assert "no column 'color', so that concept has no ratings. Did you mean 'colour'?" in caplog.text
