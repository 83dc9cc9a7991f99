import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coachable import InputError
from coachable._utils.spelling import number, value_key
from coachable._utils.text import as_csv, printable
from coachable.schema import Concept, Scale, Schema
from tests.builders import MIXED

ROUND, COLOUR, MARKS, GRADE, WEIGHT = MIXED.concepts
OPEN = pytest.approx(math.nan, nan_ok=True)


@pytest.mark.parametrize(
    ("concept", "value", "slots"),
    [
        (ROUND, "yes", [1]),
        (ROUND, False, [0]),
        (ROUND, "1.0", [1]),
        (COLOUR, " Green ", [0, 1, 0]),
        (COLOUR, ["blue", "red"], [OPEN, 0, OPEN]),
        (COLOUR, {"red": False}, [OPEN, OPEN, 0]),
        (COLOUR, {"red": 0, "blue": 1.0}, [1, 0, 0]),
        (MARKS, ["stripes"], [0, 1]),
        (MARKS, [], [0, 0]),
        (MARKS, {"dots": True}, [1, OPEN]),
        (GRADE, 3, [1, 1, 0]),
        (GRADE, ["2", "3"], [1, OPEN, 0]),
        (GRADE.model_copy(update={"as_number": True}), "4", [1.5]),
        (WEIGHT, 13, [1.5]),
    ],
)
def test_a_value_becomes_slots(concept, value, slots):
    assert concept.encode(value) == slots


@pytest.mark.parametrize(
    ("concept", "value", "message"),
    [
        (COLOUR, "gren", "'gren' is not a value of 'colour'. Did you mean 'green'"),
        (COLOUR, [], "all of them are ruled out"),
        (GRADE, {1: 0.01, 2: 0.01, 3: 0.01, 4: 0.97}, "one value, a list of the possible values, .*unsure=True"),
        (MARKS, {"dots": 0.7}, "cannot give probabilities"),
        (WEIGHT, "heavy", "not a number"),
        (WEIGHT, math.inf, "not a number"),
        (GRADE, True, "not a value"),
    ],
)
def test_a_bad_value_is_named(concept, value, message):
    with pytest.raises(InputError, match=message):
        concept.encode(value)


@pytest.mark.parametrize(
    ("numbers", "scale"),
    [
        ([1, 2, 2.5, 3, 4, 5], "1 to 5 in steps of 0.5"),
        (range(18, 91), "18 to 90 in steps of 1"),
        ([-0.1, 0, 0.1, 0.1 + 0.2], "-0.1 to 0.3 in steps of 0.1"),
        ([1, 1.25, 4 / 3, 1.5, 5], "1 to 5"),  # Means over several raters.
        ([0.5, 1, 2, 4, 8], "0.5 to 8"),
        ([3.7219, 10.2, 16.0813], "3.7 to 16.1"),
        ([7], "7 to 7"),
    ],
)
def test_a_scale_has_the_range_and_the_steps_of_its_numbers(numbers, scale):
    assert str(Scale.of(numbers)) == scale
    assert all(map(Scale.of(numbers).holds, numbers))


def test_means_of_ratings_allow_every_single_rating():
    assert str(Scale.of([1.333, 2, 2.25, 3, 3, 3.667, 4, 4.75])) == "1 to 5"


def test_a_scale_holds_nothing_beyond_its_ends_or_between_its_steps():
    scale = Scale(lowest=1, highest=5, step=0.5)
    assert [amount for amount in (-7, 0.5, 1, 2.2, 3.5, 5, 5.5, 50) if scale.holds(amount)] == [1, 3.5, 5]


def test_scales_are_no_part_of_a_schemas_identity():
    weight = WEIGHT.model_copy(update={"scale": Scale(lowest=1, highest=5)})
    assert Schema(concepts=(weight,), target=weight).identity() == Schema(concepts=(WEIGHT,), target=WEIGHT).identity()


@pytest.mark.parametrize(
    ("name", "kind", "values", "wording"),
    [
        ("streaks", "categorical", ("absent", "regular", "irregular"), "Streaks: which one?"),
        ("streaks", "binary", ("absent", "present"), "Streaks: absent or present?"),
        ("has_wing_color", "multilabel", ("red", "blue"), "Wing color: which apply?"),
        ("pH", "continuous", (), "pH: what value?"),
        ("eGFR_stage", "ordinal", ("1", "2", "3"), "eGFR stage: which level?"),
        ("p53", "binary", ("0", "1"), "p53: yes or no?"),
        ("Does it itch?", "binary", ("no", "yes"), "Does it itch?"),
    ],
)
def test_a_generated_question_suits_any_name(name, kind, values, wording):
    assert Concept(name=name, kind=kind, values=values).wording == wording


def test_spans_tile_the_slots():
    assert [(span.start, span.stop) for span in MIXED.spans] == [(0, 1), (1, 4), (4, 6), (6, 9), (9, 10)]
    assert MIXED.with_ordinals_as_numbers().slots == 8


def test_an_unknown_concept_gets_the_nearest_name():
    with pytest.raises(InputError, match="Unknown concept 'color'. Did you mean 'colour'"):
        MIXED.index("color")


def test_values_must_fit_the_kind():
    with pytest.raises(InputError, match="cannot be binary with 3 values"):
        Concept.parse({"name": "a", "kind": "binary", "values": ["x", "y", "z"]})


@given(st.integers(-(10**40), 10**40))
def test_whole_numbers_have_one_key_each(whole):
    assert value_key(f"{whole}.0") == value_key(f" {whole} ") != value_key(str(whole + 1))


@pytest.mark.parametrize("text", ["nan", "inf", "1_000", "1e999", "", "١٢"])
def test_what_python_alone_takes_for_a_number_is_none(text):
    assert number(text) is None


def test_text_stays_text():
    assert as_csv([["=1+1", "-2.5", "@x", "-x"]]) == "'=1+1,-2.5,'@x,'-x\r\n"
    assert printable("a\x1b[2Jb\n") == "a\\x1b[2Jb\n"
