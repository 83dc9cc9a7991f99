import json

import numpy as np
import pandas as pd
import pytest

from coachable import InputError
from coachable.data.ratings import read_ratings
from coachable.tables.layout import Layout
from coachable.tables.load import load_table
from tests.builders import MIXED

LAYOUT = Layout(input_kind="image", input=("image",))


def ratings(**columns):
    return read_ratings(load_table(pd.DataFrame(columns)), MIXED, LAYOUT)


def test_repeats_are_separate_ratings_and_the_target_is_ignored():
    read = ratings(image=["b.png", "a.png", "b.png", "z.png"], round=["yes", "", "no", "no"], label="nonsense")
    rows, found = read.for_every_case(["a.png", "b.png", "c.png"])
    assert rows.tolist() == [0, 1, 1, 2]
    np.testing.assert_array_equal(found.slots[:, 0], [np.nan, 1, 0, np.nan])


def test_either_side_may_spell_out_more_of_a_path():
    cases, rated = ratings(image=["1.png", "all\\cats\\2.PNG"], round="yes").join(["cats/2.png", "dogs/1.png"])
    assert (cases.tolist(), rated.tolist()) == ([0, 1], [1, 0])


def test_a_name_that_fits_two_files_is_refused():
    with pytest.raises(InputError, match="'1.png' fit"):
        ratings(image=["1.png"], round="yes").join(["cats/1.png", "dogs/1.png"])


def test_files_that_differ_only_in_extension_or_case_stay_apart():
    cases, _ = ratings(image=["a.png"], round="yes").join(["a.jpg", "a.png", "A.png"])
    assert cases.tolist() == [1]


def test_an_id_that_lost_its_zeros_still_finds_its_case():
    layout = Layout(input_kind="text", input=("note",), id="case")
    read = read_ratings(load_table({"id": [7, 8], "round": ["yes", "no"]}), MIXED, layout)
    assert read.join(["007", "008", "8"])[0].tolist() == [0, 2]


def test_each_annotation_of_a_label_studio_task_is_a_rating(tmp_path):
    def annotation(*choices):
        return {"result": [{"from_name": "marks", "type": "choices", "value": {"choices": choices}}]}

    annotations = [annotation("dots"), annotation("dots", "stripes")]
    task = {"id": 1, "data": {"image": "/data/upload/1/0a1b2c3d-b.png"}, "annotations": annotations}
    (tmp_path / "export.json").write_text(json.dumps([task]))
    read = read_ratings(load_table(tmp_path / "export.json"), MIXED, LAYOUT)
    assert (read.join(["a.png", "b.png"])[0].tolist(), read.slots[:, 4:6].tolist()) == ([1, 1], [[1, 0], [1, 1]])


def test_a_partly_covered_group_is_a_partial_answer():
    read = ratings(image=["a.png"], **{"marks::stripes": [1], "colour::red": [0]})
    np.testing.assert_array_equal(read.slots[0, 1:6], [np.nan, np.nan, 0, np.nan, 1])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"color": "red", "round": "yes"}, "unknown concept 'color'. Did you mean 'colour'"),
        ({"colour": "rde"}, "row 1, column 'colour': 'rde' is not a value of 'colour'. Did you mean 'red'"),
        ({"marks::spots": 1}, "column 'marks::spots'"),
        ({"remark": "none"}, "no column for any concept"),
    ],
)
def test_bad_answers_are_named(columns, message):
    with pytest.raises(InputError, match=message):
        ratings(image=["a.png"], **columns)
