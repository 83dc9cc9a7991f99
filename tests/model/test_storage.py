import errno
import json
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
    assert list(folder.parent.iterdir()) == [folder]


def test_other_files_are_never_replaced(folder):
    (folder / "notes.txt").write_text("mine")
    for place in (folder, folder / "notes.txt", folder / "notes.txt" / "inside"):
        with pytest.raises(InputError, match="notes.txt"):
            toy_model()[0].save(place, overwrite=True)
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_failed_write_leaves_the_old_model_and_nothing_else(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage, "save_file", full)
    with pytest.raises(InputError, match="No space left"):
        toy_model("sick")[0].save(folder, overwrite=True)
    assert coachable.load(folder).schema.target.name == "label"
    assert list(folder.parent.iterdir()) == [folder]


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
