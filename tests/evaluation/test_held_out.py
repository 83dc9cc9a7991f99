import json

import pandas as pd
import pytest

import coachable
from coachable import InputError, Settings
from coachable.evaluation.held_out import held_out_cases
from tests.builders import toy_data, toy_frame
from tests.data.test_splits import yes_or_no_frame

FRAME = toy_frame(200).assign(patient=lambda f: "p" + (f.index // 2).astype(str))


def trained(data, **options):
    return coachable.train(data, Settings(model="cbm", epochs=1, cloning_epochs=0, evidence=False), **options)


@pytest.fixture(scope="module")
def data():
    return toy_data(frame=FRAME, group="patient")


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    """Trained on a table in memory, then saved and loaded."""
    folder = tmp_path_factory.mktemp("held-out") / "model"
    trained(data, guarantee=coachable.Guarantee(max_error=0.4)).save(folder)
    return coachable.load(folder)


def test_the_training_table_in_another_form_gives_the_test_cases(model, data, tmp_path):
    FRAME.iloc[::-1, ::-1].to_json(tmp_path / "copy.json", orient="records")
    cases, (warning,) = held_out_cases(model, tmp_path / "copy.json")
    assert sorted(201 - int(row) for row in cases.ids) == list(map(int, data.test.ids))
    assert warning.startswith(f"Left out {200 - len(data.test)} of the 200 cases")
    assert coachable.evaluate(model, FRAME, policies=["cvi"]).cases == len(data.test)


def test_answers_about_training_cases_alone_are_refused_with_that_cause(model, data):
    answers = FRAME.assign(id=range(1, 201)).iloc[[int(data.train.ids[0]) - 1]]
    with pytest.raises(coachable.InputError, match="No row of the answers.*Left out .* of the 200 cases"):
        coachable.evaluate(model, FRAME, answers=answers)


def test_seen_splits_are_scored_with_a_warning_and_new_cases_without(model, data):
    for split in (data.train, data.val):
        cases, (warning,) = held_out_cases(model, split)
        assert cases.ids == split.ids and "say nothing about new cases" in warning
    assert held_out_cases(model, data.test)[1] == held_out_cases(model, toy_frame(50, seed=1))[1] == []


def test_new_rows_of_a_seen_group_are_counted(model, data):
    seen = data.train.table.text("patient").texts[0]
    cases, (warning,) = held_out_cases(model, toy_frame(4, seed=1).assign(patient=[seen.upper(), seen, "new", None]))
    assert len(cases) == 4 and warning.startswith("2 of the 4 cases share their 'patient'")


def test_a_given_test_split_is_kept_whole_and_its_repeats_are_counted():
    test = pd.concat([toy_frame().head(7), toy_frame(30, seed=1)])
    data = toy_data(test=test)
    model = trained(data)
    for source in (None, data.test, test):
        cases, (warning,) = held_out_cases(model, source)
        assert len(cases) == 37 and warning.startswith("7 of the 37 cases of this test split repeat")


def test_new_cases_that_equal_seen_ones_by_chance_are_scored(tmp_path):
    yes_or_no_frame(200).to_csv(tmp_path / "table.csv", index=False)
    data = toy_data(frame=tmp_path / "table.csv")
    model = trained(data)
    cases, (warning,) = held_out_cases(model, yes_or_no_frame(100, seed=1))
    assert len(cases) == 100 and "by chance" in warning
    assert held_out_cases(model, tmp_path / "table.csv")[0].ids == data.test.ids


def test_a_model_without_digests_is_checked_against_its_table_while_that_exists(tmp_path):
    toy_frame().to_csv(tmp_path / "table.csv", index=False)
    data = toy_data(frame=tmp_path / "table.csv")
    trained(data).save(tmp_path / "model")
    manifest = json.loads((tmp_path / "model-records/records.json").read_text())
    for origin in manifest["origins"].values():
        del origin["digests"], origin["groups"], origin["coarse"]
    (tmp_path / "model-records/records.json").write_text(json.dumps(manifest))
    model = coachable.load(tmp_path / "model")
    assert held_out_cases(model, toy_frame())[0].ids == data.test.ids
    (tmp_path / "table.csv").unlink()
    cases, (warning,) = held_out_cases(model, toy_frame())
    assert len(cases) == 300 and "cannot be checked" in warning


def test_a_table_that_changes_before_training_ends_is_not_taken_for_the_one_read(tmp_path):
    toy_frame().to_csv(tmp_path / "table.csv", index=False)
    data = toy_data(frame=tmp_path / "table.csv")
    toy_frame()[::-1].to_csv(tmp_path / "table.csv", index=False)
    trained(data).save(tmp_path / "model")
    with pytest.raises(InputError, match="has changed since training"):
        coachable.evaluate(coachable.load(tmp_path / "model"))


def test_equal_coarse_measurements_are_mentioned_only_for_another_table():
    frame = toy_frame()
    frame[frame.filter(like="x").columns] = (frame.filter(like="x") > 0).astype(int)
    model = trained(toy_data(frame=frame))
    assert held_out_cases(model, None)[1] == []
    assert "have the same measurements" in held_out_cases(model, frame.head(50))[1][0]
