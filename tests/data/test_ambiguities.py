"""What a table leaves open stops training, and each printed option gives its reading. What is clear stops nothing."""

import json
import re
import shlex
from inspect import signature

import numpy as np
import pytest

import coachable
from coachable import InputError
from coachable.data.read import check_labels
from coachable.data.reshape import as_trained
from coachable.options import DataOptions
from coachable.tables.load import load_table
from tests.data.test_cells import BASE, ROWS, SHINE, counts, cycle, read

ROLES = ["--input", "w,h", "--target", "label"]
FORM = {"a___1": cycle(1, 0, 0, 1), "a___2": cycle(1, 0, 0, 0), "shine": cycle(1, 2, None, 3)}
CHOICES = {"a (choice=Spot)": cycle("Checked", "Unchecked", "Unchecked"), "shine": cycle("dull", "waxy", None)}


@pytest.fixture
def inspect(cli, tmp_path):
    def run(columns, *options):
        BASE.assign(**columns).to_csv(tmp_path / "t.csv", index=False)
        return json.loads(cli("inspect", tmp_path / "t.csv", *ROLES, *options, "--json").out)

    return run


def rated(found, name):
    (entry,) = (entry for entry in (*found["concepts"], found["target"]) if entry["name"] == name)
    return dict(zip(entry["values"], entry["counts"], strict=True))


@pytest.mark.parametrize(
    ("columns", "name", "readings"),
    [
        (
            {"m": cycle(0, 1, "X")},
            "m",
            [{"0": 20, "1": 20}, {"0": 20, "1": 40}, {"0": 40, "1": 20}, dict.fromkeys("01X", 20)],
        ),
        ({"it's, m": cycle("no", "yes", "x")}, "it's, m", [{"no": 20, "yes": 20}, {"no": 20, "yes": 40}]),
        ({"m": cycle(0, 1, "T")}, "m", [{"0": 20, "1": 20}]),
        ({"m": cycle("✓", "x", "x")}, None, []),
        ({"label": cycle(0, 1, -1)}, "label", [{"0": 20, "1": 20}, {"-1": 20, "0": 20, "1": 20}]),
        ({"m": cycle(1, 2, 3, 98, 99)}, "m", [dict.fromkeys("123", 12)]),
        ({"m": cycle(1, 2, 7, 9)}, "m", [{"1": 15, "2": 15}]),
        ({"m": cycle(-9, -8, 0, 1, 9)}, "m", [{"0": 12, "1": 12}]),
        ({"m": cycle("dull", "waxy", 99)}, "m", [{"dull": 20, "waxy": 20}]),
        ({"m::a": cycle(0, 1, "X"), "m::b": cycle(1, 1, 0)}, "m", [{"a": 20, "b": 40}, {"a": 40, "b": 40}]),
        (FORM | {"rating_complete": cycle(2, 0, 0, 2)}, "a___2", [{"0": 30, "1": 15}, {"0": 45, "1": 15}]),
        (FORM, "a___1", [{"0": 15, "1": 30}, {"0": 30, "1": 30}]),
        (
            CHOICES | {"Complete?": cycle("Complete", "Complete", "Incomplete")},
            "a (choice=Spot)",
            [{"Unchecked": 20, "Checked": 20}],
        ),
        (
            {"status": cycle("APPROVED", "SUBMITTED", "REJECTED")},
            "label",
            [{"cull": 20, "keep": 20}, {"cull": 30, "keep": 30}],
        ),
        ({"patient": [f"p{row // 3}" for row in ROWS]}, None, []),
        ({"Tier": [f"T-{row // 2:03}" for row in ROWS]}, None, []),
        ({"hospital number": 70_001 + 13 * (ROWS // 3)}, None, []),
        ({"subjectID": ROWS // 10}, None, []),
        ({"is_test": cycle(0, 0, 0, 1)}, None, []),
    ],
)
def test_each_printed_option_settles_its_point(inspect, columns, name, readings):
    with pytest.raises(InputError, match="more than one way"):
        read(BASE.assign(**columns))
    (point,) = inspect(columns)["ambiguities"]
    for position, flags in enumerate(point["readings"].values()):
        found = inspect(columns, *shlex.split(flags))
        assert found["ambiguities"] == []
        assert position >= len(readings) or rated(found, name) == readings[position]


@pytest.mark.parametrize(
    "columns",
    [
        {"m": cycle("yes", "Y", "TRUE", 1, "no", "n", 0)},
        {"m": cycle("T", "F", "true", "false")},
        {
            "m": cycle("x", None),
            "trend": cycle(-2, -1, 0, 1, 2),
            "sign": cycle(-1, 1, None),
            "odd": cycle(1, 3, 5, 7, 9),
        },
        {"age": 40 + ROWS, "count": ROWS % 15, "score": cycle(0, 2, 4, 6, 8, 9)},
        {"sample": cycle("blood", "urine", "saliva"), "patient": cycle("yes", "no"), "colour_id": cycle(1, 2, 3)},
        {
            "subject": cycle("maths", "art", "music"),
            "treatment_complete": cycle(0, 1),
            "status": cycle("alive", "dead"),
        },
        {"patient": [f"p{row}" for row in ROWS], "Judge": cycle("Ann", "Bo", "Cy")},
        {
            "lesion": cycle(0, 1, 2),
            "day": [f"2024-01-{1 + r // 3:02}" for r in ROWS],
            "band": [f"{r}-{r + 4}" for r in 10 + ROWS % 12 * 5],
        },
        {"has_spot": cycle(0, 1, 1), "spot_size": cycle(None, 2, 3)},
        FORM | {"shine": cycle(1, 2, 3, 3), "rating_complete": 0},
    ],
)
def test_a_clear_table_is_not_stopped(columns):
    found = read(BASE.assign(**columns))
    assert found.ambiguities == () and sum(map(len, found.splits.values())) == 60


def test_a_repeated_id_matters_only_where_splits_are_drawn():
    frame = BASE.assign(patient=[f"p{row // 3}" for row in ROWS], shine=SHINE)
    assert read(frame.assign(split=np.repeat(["train", "val", "test"], [42, 9, 9]))).schema.names == ["shine"]
    assert read(frame.assign(w=ROWS // 3 + 0.5, h=ROWS // 3 * 7.5)).schema.names == ["shine"]
    with pytest.raises(InputError, match="--group patient"):
        read(frame, concepts="shine")


def test_a_written_config_stops_until_a_reading_is_uncommented(inspect, cli, tmp_path):
    columns = {"m": cycle(0, 1, "X"), "grade": cycle(1, 2, 99, 3), "patient": ROWS // 3, "note": "same"}
    config = tmp_path / "c.toml"
    assert len(inspect(columns, "--write-config", config)["ambiguities"]) == 3
    stopped = cli("train", "--config", config, "--out", tmp_path / "model")
    assert stopped.status == 2 and stopped.err.count("\n- ") == 3 and not (tmp_path / "model").exists()
    config.write_text(re.sub(r"# (.*# \d: (No value|Rows that share))", r"\1", config.read_text()))
    found = json.loads(cli("inspect", "--config", config, "--json").out)
    assert found["ambiguities"] == [] and [concept["missing"] for concept in found["concepts"]] == [20, 15]


def test_a_later_table_is_read_as_the_first():
    frame = BASE.assign(m=cycle(0, 1), stage=cycle(1, 2, "4a", 4), status=cycle("Approved", "Approved", "Rejected"))
    data = read(frame, recode="stage:4a=4", keep_rows="status=approved")
    assert counts(data)["stage"] == {"1": 10, "2": 10, "4": 20}
    assert len(as_trained(load_table(frame), data.layout, are_answers=True)) == 40
    assert len(as_trained(load_table(frame), data.layout)) == 60  # Every row gets a prediction.
    with pytest.raises(InputError, match="row 3, column 'm': 'X' is not a value"):
        check_labels(as_trained(load_table(frame.assign(m=cycle(0, 1, "X"))), data.layout), data.schema)


@pytest.mark.parametrize(
    "names", [("rater1", "rater2"), ("shine_A", "shine_B"), ("Ann", "Bo", "Cy"), ("Ann shine", "Bo shine")]
)
def test_a_column_per_rater_gets_a_hint(caplog, names):
    read(BASE.assign(**{name: np.where(at == ROWS % 9, "dull", SHINE) for at, name in enumerate(names)}))
    assert caplog.text.count("--pool") == 1 and ",".join(names) in caplog.text


def test_python_the_config_and_the_command_take_the_same_options():
    keys = DataOptions.model_fields.keys() - {"input_kinds"}
    assert signature(coachable.read_table).parameters.keys() - {"table"} == keys
    assert DataOptions.flags().keys() == keys - {"describe", "panels"}


def test_a_column_gets_one_warning(caplog):
    read(BASE.assign(m=cycle(*(f"colour{mark}" for mark in ".,!*:~"), "Colour", "colour")))
    assert caplog.text.count("Warning") == 1
