"""What a user declares of concepts: panels, reliability, "does not apply" and scales."""

import json

import numpy as np
import pytest

from coachable import InputError
from coachable.data.folds import folds
from coachable.data.labels import concept_slots
from coachable.data.ratings import read_ratings
from coachable.data.read import check_labels, labelled_cases
from coachable.schema import Panel
from coachable.tables.load import load_table
from tests.builders import toy_data, toy_frame
from tests.data.test_cells import BASE, counts, cycle, read


def test_panels_and_reliability_reach_the_schema_and_survive_a_written_config(tmp_path, cli):
    from coachable.config import read_config, read_configured

    toy_frame().to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "a.toml").write_text(
        '[data]\ntable = "t.csv"\ninput = "x*"\ntarget = "label"\nignore = ["sick", "amount"]\n'
        '[data.panels.look]\nconcepts = ["Round", "col*"]\ncost = 2.5\n'
        '[data.describe.weight]\nreliability = 1\nkind = "continuous"\nvalues = [0, 30]\n'
    )
    assert json.loads(
        cli("inspect", "--config", tmp_path / "a.toml", "--write-config", tmp_path / "b.toml", "--json").out
    )
    for name in ("a.toml", "b.toml"):
        schema = read_configured(read_config(tmp_path / name)["data"]).schema
        assert schema.with_ordinals_as_numbers().panels == (Panel(name="look", concepts=("round", "colour"), cost=2.5),)
        assert [concept.reliability for concept in schema.concepts] == [None] * 4 + [1]
        assert schema.concepts[-1].scale.declared


@pytest.mark.parametrize(
    ("panels", "message"),
    [
        ({"a": ["color"]}, "Did you mean 'colour'"),
        ({"a": ["round", "colour"], "b": ["colour"]}, "'colour' is in a panel twice"),
        ({"Grade": ["round"]}, "has the name of a concept"),
    ],
)
def test_a_wrong_panel_is_refused(panels, message):
    with pytest.raises(InputError, match=message):
        toy_data(panels={name: {"concepts": concepts, "cost": 2} for name, concepts in panels.items()})


def test_a_blank_or_a_code_can_be_does_not_apply():
    frame = BASE.assign(a=cycle(10, 2, None, "?"), b=cycle("yes", "no", "N/A", None), c=cycle(1, 2, -9))
    data = read(frame, not_applicable=["a", "b=n/a", "c=-9"], describe={"c": "ordinal"})
    assert counts(data)["a"] == {"2": 15, "10": 15, "does not apply": 15, None: 15}
    assert counts(data)["b"] == {"no": 15, "yes": 15, "does not apply": 15, None: 15}
    assert [c.values for c in data.schema.concepts[::2]] == [
        ("2", "10", "does not apply"),
        ("does not apply", "1", "2"),
    ]
    with pytest.raises(InputError, match="'d' is a number"):
        read(BASE.assign(d=[None, *BASE.w[1:]]), not_applicable="d")


def test_a_table_of_labels_needs_no_concepts():
    data = toy_data()
    cases = labelled_cases(load_table(toy_frame(20).filter(regex="x|label")), data.layout, "label")
    check_labels(cases.table, data.schema)
    assert len(cases) == 20 and np.isnan(concept_slots(cases.table, data.schema)).all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("decimals", [0, 2])
def test_one_mistyped_number_spoils_no_scale(seed, decimals, caplog):
    clean = np.random.default_rng(seed).uniform(1, 5, 60).round(decimals)
    typed = np.where(np.arange(60) == np.argmax(clean > 2), 10 * clean, clean)
    frame = BASE.assign(size=typed, label=typed, split=["train"] * 50 + ["val", "test"] * 5)
    schema = read(frame, describe={"label": "continuous"}).schema
    for concept in (*schema.concepts, schema.target):
        assert (concept.mean, concept.std) == pytest.approx((clean[:50].mean(), clean[:50].std()), abs=0.1)
        assert concept.scale.highest <= 5
    assert f"'size' has an outlier in the table, row {np.argmax(clean > 2) + 1}" in caplog.text


def test_a_number_off_a_declared_scale_is_refused_in_every_table():
    frame, scale = BASE.assign(size=cycle(1, 2.5, 5)), {"size": {"kind": "continuous", "values": [1, 5]}}
    wrong, data = frame.assign(size=[1, 25, *frame["size"][2:]]), read(frame, describe=scale)
    for attempt in (
        lambda: read(wrong, describe=scale),
        lambda: read(frame, test=wrong, describe=scale),
        lambda: read(frame, class_concepts={"label": ["keep", "cull"], "size": [1, 25]}, describe=scale),
        lambda: check_labels(load_table(wrong), data.schema),
        lambda: read_ratings(load_table(wrong), data.schema, data.layout),
    ):
        with pytest.raises(InputError, match="row 2, column 'size': 25 is off the declared scale of 1 to 5"):
            attempt()


def test_unused_columns_stay_with_their_cases_in_splits_and_folds():
    frame = BASE.assign(
        site=cycle("a", "b", "c"), **{"reviewed by": cycle("Ann", ""), "rated by": cycle("", "Bo", "Cy")}
    )
    data = read(frame, ignore="site")
    by_site = folds(data, "site")
    assert [len(fold.test) for fold in by_site] == [20, 20, 20]
    for cases in (data.val, by_site[1].train, folds(data, 2)[0].test):
        assert cases.rated_by == [cycle("Ann", "Bo", "Ann; Cy", "", "Ann; Bo", "Cy")[int(own) - 1] for own in cases.ids]
