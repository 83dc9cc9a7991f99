import shutil

import numpy as np
import pandas as pd
import pytest

import coachable
from coachable import InputError
from coachable.data.checks import equal_measurements, findings
from coachable.data.folds import folds
from tests.builders import toy_data, toy_frame, write_pictures


def split_by_serial(frame, **options):
    data = toy_data(frame=frame, id="serial", **options).with_calibration()
    return {serial: name for name, cases in data.splits.items() for serial in cases.ids}


def yes_or_no_frame(rows, seed=0):
    """Three binary measurements, so that every case equals many others."""
    frame = toy_frame(rows, seed)
    return frame.drop(columns=[f"x{i}" for i in range(3, 8)]).assign(**(frame[["x0", "x1", "x2"]] > 1).astype(int))


@pytest.mark.parametrize("options", [{"ignore": ["patient"]}, {"group": "patient"}])
def test_added_removed_and_sorted_rows_move_no_other_case(options):
    frame = toy_frame(1000).assign(serial=lambda f: "s" + f.index.astype(str), patient=lambda f: f.index % 400)
    whole = split_by_serial(frame, **options)
    part = split_by_serial(frame.sample(700, random_state=0), **options)
    assert part.items() < whole.items()
    shares = pd.Series(whole).value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"train": 0.56, "val": 0.15, "test": 0.15, "calibration": 0.14}, abs=0.06)


def test_row_numbers_play_no_part():
    first, second = (toy_data(frame=frame).test.table.text("x0").texts for frame in (toy_frame(), toy_frame()[::-1]))
    assert first == second[::-1]


@pytest.mark.parametrize("options", [{"ignore": ["patient"]}, {"group": "patient"}])
def test_equal_inputs_stay_together_even_across_groups(options):
    data = toy_data(frame=pd.concat([toy_frame(60)] * 4).assign(patient=range(240)), **options)
    originals = [{(int(row) - 1) % 60 for row in cases.ids} for cases in data.splits.values()]
    assert sum(map(len, originals)) == 60


def test_coarse_measurements_are_divided_case_by_case():
    frame = yes_or_no_frame(1000)
    data, fewer = toy_data(frame=frame), toy_data(frame=frame.head(900))
    assert all(len(set(cases.digests)) == 8 for cases in data.splits.values())
    assert 115 < len(data.test) < 185 and set(fewer.test.ids) < set(data.test.ids)
    assert findings(data) == [] and f"{len(data.test)} test cases equal a training case" in equal_measurements(data)


def test_coarse_cases_count_as_independent_whatever_their_labels_are_called():
    frame = yes_or_no_frame(1000).assign(label=np.arange(1000) % 2)
    test = toy_data(frame=frame).test
    assert len(set(test.group_numbers(None))) == len(test)


@pytest.mark.parametrize("seed", range(5))
def test_three_groups_fill_three_splits_and_two_are_refused(seed):
    data = toy_data(frame=toy_frame(90).assign(site=list("abc") * 30), group="site", split_seed=seed)
    assert [len(cases) for cases in data.splits.values()] == [30, 30, 30]
    with pytest.raises(InputError, match="90 rows in 2 groups are too few"):
        toy_data(frame=toy_frame(90).assign(site=list("ab") * 45), group="site")


def test_a_class_that_the_draw_takes_from_training_is_named():
    frame, row = toy_frame(), int(toy_data().test.ids[0]) - 1
    frame.loc[row, "label"] = "d"
    assert "No training row has 'd'" in findings(toy_data(frame=frame))[0]
    with pytest.raises(InputError, match="Only rows with 'a' in 'label' were drawn for training"):
        toy_data(frame=frame.assign(label=np.where(frame.label == "d", "d", "a")))


def test_shared_inputs_are_found_by_content(tmp_path):
    normalised = toy_frame().head(40).astype({"x0": str}).assign(x0=lambda f: f.x0 + "0")
    (finding,) = findings(toy_data(val=toy_frame(50, seed=1), test=normalised))
    assert "train and test splits share inputs" in finding and "40 of the 40 test cases" in finding

    frame = pd.read_csv(write_pictures(tmp_path)).assign(split=["train"] * 40 + ["val"] * 10 + ["test"] * 10)
    shutil.copy(tmp_path / "images/000.png", tmp_path / "images/052.png")
    (finding,) = findings(coachable.read_table(frame, input="image", target="label", images=tmp_path / "images"))
    assert "train and test splits share files" in finding and finding.endswith("row 53.")


@pytest.mark.parametrize(("column", "value"), [("amount", 9000), ("weight", -900), ("x3", 9999), ("grade", 40)])
def test_an_outlier_is_named_with_its_row(column, value):
    frame = toy_frame()
    frame.loc[41, column] = value
    (finding,) = (finding for finding in findings(toy_data("amount", frame)) if "outlier" in finding)
    assert finding.startswith(f"{column!r} has an outlier in the table, row 42: {value},")


def test_long_tails_and_rare_events_are_not_outliers():
    rng = np.random.default_rng(0)
    skewed = {f"x{i}": rng.lognormal(0, 1.5, 300) for i in range(6)}
    sparse = {"x6": rng.exponential(100, 300) * (rng.random(300) < 0.03), "x7": rng.poisson(0.05, 300)}
    assert findings(toy_data(frame=toy_frame().assign(**skewed, **sparse))) == []


@pytest.mark.parametrize("tables", [1, 2])
def test_folds_test_every_case_once_and_keep_groups_and_shares(tables):
    frame = toy_frame().sort_values("label").assign(serial=range(300), patient=np.arange(300) // 2)
    given = {"frame": frame} if tables == 1 else {"frame": frame[::2], "test": frame[1::2]}
    divided = folds(toy_data(**given, id="serial", group="patient"), 5)
    assert sorted(int(serial) for fold in divided for serial in fold.test.ids) == list(range(300))
    for fold in divided:
        patients = [{int(serial) // 2 for serial in cases.ids} for cases in fold.splits.values()]
        assert [len(part) for part in patients] == [102, 18, 30] and len(set.union(*patients)) == 150
        tested = frame.set_index("serial").loc[list(map(int, fold.test.ids))]
        assert (tested.label.value_counts() - frame.label.value_counts() / 5).abs().max() <= 3
        assert list(map(float, fold.test.inputs.table.text("x0").cells())) == tested.x0.tolist()


def test_another_seed_draws_other_splits():
    first, second = (set(toy_data(split_seed=seed).test.ids) for seed in (0, 1))
    assert len(first & second) < len(first) / 2


def test_rows_with_one_id_stay_together():
    data = toy_data(frame=toy_frame(300).assign(serial=lambda f: "s" + (f.index % 100).astype(str)), id="serial")
    assert sum(len(set(cases.ids)) for cases in data.splits.values()) == 100
