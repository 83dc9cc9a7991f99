import numpy as np
import pandas as pd
import pytest

import coachable
from coachable import InputError
from coachable.data.labels import concept_slots
from tests.builders import toy_data, toy_frame


def kinds(data):
    return {concept.name: concept.kind for concept in data.schema.concepts}


def test_kinds_are_inferred():
    data = toy_data()
    expected = {"round": "binary", "colour": "categorical", "marks": "multilabel", "grade": "ordinal"}
    assert kinds(data) == expected | {"weight": "continuous"}
    assert [toy_data(t).schema.target.kind for t in ("label", "sick", "amount")] == [
        "categorical",
        "binary",
        "continuous",
    ]


def test_kinds_can_be_overridden_and_levels_ordered():
    describe = {"grade": "categorical", "colour": {"kind": "ordinal", "values": ["red", "green", "blue"], "cost": 3}}
    schema = toy_data(describe=describe).schema
    assert schema.concepts[schema.index("grade")].kind == "categorical"
    colour = schema.concepts[schema.index("colour")]
    assert (colour.encode("blue"), colour.cost) == ([1, 1], 3)


def test_ticks_with_exactly_one_each_are_categorical():
    frame = toy_frame()
    ticks = pd.get_dummies(frame.pop("colour"), prefix="colour", prefix_sep="::", dtype=int)
    as_ticks, as_values = toy_data(frame=frame.join(ticks), concepts="colour"), toy_data(concepts="colour")
    assert as_ticks.schema == as_values.schema
    np.testing.assert_array_equal(*(concept_slots(d.train.table, d.schema) for d in (as_ticks, as_values)))


def test_columns_that_cannot_be_concepts_are_set_aside(caplog):
    frame = toy_frame().assign(path=lambda f: "dir/" + f.index.astype(str), serial=range(300), site="Leeds")
    assert kinds(toy_data(frame=frame)) == kinds(toy_data())
    assert all(f"Set aside column '{name}'" in caplog.text for name in ("path", "serial", "site"))


def test_missing_labels_are_masked_and_rows_without_a_target_counted(caplog):
    frame = toy_frame().astype(object).assign(split=["train"] * 200 + ["dev"] * 50 + ["Test"] * 50)
    frame.loc[0, "colour"], frame.loc[1, "marks::dots"], frame.loc[[5, 6], "label"] = "?", None, None
    data = toy_data(frame=frame)
    missing = np.isnan(concept_slots(data.train.table, data.schema))
    assert np.argwhere(missing).tolist() == [[0, 1], [0, 2], [0, 3], [1, 4]]
    assert [len(cases) for cases in data.splits.values()] == [198, 50, 50]
    assert "Left out 2 rows of the table without a target: 6, 7" in caplog.text
    assert data.train.ids[4:6] == ["5", "8"]


def test_numbers_are_standardised_by_the_training_rows():
    data = toy_data("amount")
    weights = concept_slots(data.train.table, data.schema)[:, -1]
    assert (weights.mean(), weights.std(ddof=1)) == (pytest.approx(0, abs=1e-5), pytest.approx(1, abs=1e-5))


def test_made_splits_are_seeded_and_keep_groups_together():
    frame = toy_frame().assign(patient=lambda f: "p" + (f.index // 3).astype(str))
    data, again, other = (toy_data(frame=frame, group="patient", split_seed=seed) for seed in (0, 0, 1))
    patients = [set(cases.table.text("patient").texts) for cases in data.splits.values()]
    assert sum(map(len, patients)) == len(set.union(*patients)) == 100
    assert data.test.ids == again.test.ids != other.test.ids


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"group": "patinet"}, "no column 'patinet'"),
        ({}, {"concepts": "color"}, "no column 'color'. Did you mean 'colour'"),
        ({}, {"describe": {"grad": "ordinal"}}, "Unknown concept 'grad'. Did you mean 'grade'"),
        ({}, {"describe": {"grade": "ordnal"}}, "'ordinal'"),
        ({}, {"describe": {"colour": "ordinal"}}, "order is unknown"),
        ({}, {"describe": {"colour": "binary"}}, "cannot be binary with 3 values"),
        ({"label": "a"}, {}, "'label' is 'a' in every training row"),
        ({"label": range(300)}, {}, "--kind label=categorical"),
        ({"weight": [*np.linspace(0, 1, 299), "n.d."]}, {}, "row 300, column 'weight'.*'n.d.'.*--missing"),
        ({"marks::dots": [1] * 299 + [2]}, {}, "row 300, column 'marks::dots'"),
        ({"part": ["train"] * 299 + ["tset"]}, {"split": "part"}, "row 300, column 'part': 'tset'"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(InputError, match=message):
        toy_data(frame=toy_frame().assign(**change), **options)


def test_a_concept_that_another_split_lacks_is_an_error():
    with pytest.raises(InputError, match="no column 'grade'"):
        toy_data(test=toy_frame(50).drop(columns="grade"))


def test_a_missing_table_gets_the_nearest_name(tmp_path):
    toy_frame().to_csv(tmp_path / "cases.csv")
    with pytest.raises(InputError, match="does not exist. Did you mean 'cases.csv'"):
        coachable.read_table(tmp_path / "case.csv", input="x*", target="label")
