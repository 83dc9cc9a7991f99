import errno
import json
import os
import shutil
import subprocess
import sys

import pytest

import coachable
from coachable import InputError
from coachable.model import storage
from tests.builders import toy_frame, toy_model


@pytest.fixture
def folder(tmp_path):
    toy_model()[0].save(tmp_path / "model")
    return tmp_path / "model"


def test_a_model_is_only_replaced_on_request(folder):
    with pytest.raises(InputError, match="already holds a model"):
        toy_model("sick")[0].save(folder)
    assert coachable.load(folder).schema.target.name == "label"
    toy_model("sick")[0].save(folder, overwrite=True)
    assert coachable.load(folder).schema.target.name == "sick"
    assert sorted(own.name for own in folder.parent.iterdir()) == ["model", "model-records"]


def test_other_files_are_never_replaced(folder):
    (folder / "notes.txt").write_text("mine")
    for place in (folder, folder / "notes.txt", folder / "notes.txt" / "inside"):
        with pytest.raises(InputError, match="notes.txt"):
            toy_model()[0].save(place, overwrite=True)
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_failed_write_leaves_the_old_model_and_nothing_else(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("safetensors.numpy.save_file", full)
    with pytest.raises(InputError, match="No space left"):
        toy_model("sick")[0].save(folder, overwrite=True)
    assert coachable.load(folder).schema.target.name == "label"
    assert sorted(own.name for own in folder.parent.iterdir()) == ["model", "model-records"]


@pytest.mark.parametrize("name", ["model.json", "backbone.safetensors", "network.safetensors", "tuning.safetensors"])
def test_a_truncated_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=name):
        coachable.load(folder)
    (folder / name).unlink()
    with pytest.raises(InputError, match=name):
        coachable.load(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "model.json").write_text(json.dumps({"format_version": storage.FORMAT_VERSION + 1, "new": 1}))
    with pytest.raises(InputError, match="Upgrade"):
        coachable.load(folder)


def test_predicting_needs_no_lightning(folder):
    row = toy_frame(1).filter(like="x").iloc[0].to_dict()
    script = f"""
import sys
sys.modules["lightning"] = None
import coachable
print(coachable.load({str(folder)!r}).open({row}).prediction)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(toy_model()[0].open(row).prediction)


@pytest.mark.parametrize("then_overwritten", [False, True])
def test_a_kill_at_any_point_of_overwriting_leaves_a_model(folder, tmp_path, monkeypatch, then_overwritten):
    """A copy that is taken before each change to a folder is what a kill at that moment would leave."""
    left = []

    def copying_first(change):
        def changed(*arguments, **options):
            left.append(tmp_path / f"killed-{len(left)}")
            if folder.exists():
                shutil.copytree(folder, left[-1])
                shutil.copytree(storage.records_folder(folder), storage.records_folder(left[-1]))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "rmdir", "unlink"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        toy_model("sick")[0].save(folder, overwrite=True)
    for copy in left if then_overwritten else ():
        toy_model("amount")[0].save(copy, overwrite=True)
        assert {file.name for file in copy.iterdir()} == {file.name for file in folder.iterdir()}
    opened = {model.records and model.schema.target.name for model in map(coachable.load, left)}
    assert opened == ({"amount"} if then_overwritten else {"label", "sick"})


RULE = {"guarantee": {"max_error": 0.1}, "threshold": 0.9, "budget": 2, "policy": "random", "calibration_cases": 9}
RULE |= {"reliabilities": [0.9] * 5}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("features", -1),
        ("features", 7),
        ("passthrough", 3),
        ("architecture.shape", [-8]),
        ("architecture.family", "small-cnn"),
        ("architecture.stages", 2),
        ("settings.embedding_size", 5),
        ("settings.skipped_features", 999),
        ("labels.concepts.1.values", ["blue", "green"]),
        ("labels.target.values", ["a", "b"]),
        ("layout.input", ["x0"]),
        ("layout.input_kind", "image"),
        ("preprocessing.columns.0.gaps", True),
        ("preprocessing.columns.0.std", 0),
        ("choices.orders", {}),
        ("choices.orders.cva", [0, 1, 2, 3, 9]),
        ("choices.orders.cva", [0, 0, 1, 2, 3]),
        ("choices.default_policy", "oracle"),
        ("choices.plain_policy", "skyline"),
        ("choices.stopping", RULE | {"reliabilities": [1]}),
        ("choices.baseline", 3),
        ("choices.stopping", RULE | {"policy": "oracle"}),
        ("choices.stopping", RULE | {"budget": -1}),
    ],
)
def test_a_description_that_contradicts_itself_is_refused(folder, path, value):
    assert_refused_after_setting(folder, path, value)


def test_a_running_model_does_not_follow_its_files(folder):
    model, cases = coachable.load(folder), toy_frame(5)
    before = model.predict(cases)
    for file in (*folder.iterdir(), *storage.records_folder(folder).iterdir()):
        file.write_bytes(bytes(file.stat().st_size // 2))
    assert model.predict(cases) == before and model.known("val").features.any()


def test_records_of_another_model_or_damaged_ones_are_refused(folder, tmp_path):
    toy_model("sick")[0].save(tmp_path / "other")
    (tmp_path / "other-records/cases.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="cases.safetensors is missing, damaged"):
        coachable.load(tmp_path / "other")
    shutil.copytree(folder, tmp_path / "other", dirs_exist_ok=True)
    with pytest.raises(InputError, match="records of another model"):
        coachable.load(tmp_path / "other")
    shutil.rmtree(tmp_path / "other")
    with pytest.raises(InputError, match="another model's records"):
        toy_model()[0].save(tmp_path / "other")


def assert_refused_after_setting(folder, path, value):
    part = document = json.loads((folder / "model.json").read_text())
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        part = part[key]
    assert part[last] != value
    part[last] = value
    (folder / "model.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="model.json|cannot take inputs"):
        coachable.load(folder)
