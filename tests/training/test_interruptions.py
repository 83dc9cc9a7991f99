"""A run that is cut short goes on to the same weights."""

import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file

import coachable
from coachable import InputError, Settings
from coachable.training import checkpoints, lightning_loop
from tests.builders import QUICK, toy_data, write_pictures

KILLED_IN_STEP_8 = """
import os, signal, sys
from coachable.cli import main
from coachable.training.lightning_loop import StageModule

def kill(module, *_):
    if module.global_step == 8:
        os.kill(os.getpid(), signal.SIGKILL)

StageModule.on_train_batch_start = kill
main(sys.argv[1:])
"""


def test_resuming_after_sigkill_in_mid_epoch(cli, tmp_path):
    (tmp_path / "run.toml").write_text("[train]\nbatch_size = 16\ncheckpoint_seconds = 0\ncloning_epochs = 1")
    command = ["train", write_pictures(tmp_path), "--input", "image", "--images", "images", "--target", "label"]
    command += ["--backbone", "small-cnn", "--image-size", "20", "--epochs", "5", "--config", tmp_path / "run.toml"]
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_STEP_8, *command, "--out", tmp_path / "broken"])
    assert killed.returncode == -signal.SIGKILL and not (tmp_path / "broken").exists()

    assert "Go on with --resume" in cli(*command, "--out", tmp_path / "broken").err
    assert "other data or settings" in cli(*command, "--out", tmp_path / "broken", "--resume", "--seed", 1).err
    assert "Going on after epoch 2" in cli(*command, "--out", tmp_path / "broken", "--resume").err
    cli(*command, "--out", tmp_path / "whole")
    for part in ("backbone", "network", "tuning"):
        resumed, unbroken = (load_file(tmp_path / run / f"{part}.safetensors") for run in ("broken", "whole"))
        torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert not list(tmp_path.glob("*.checkpoint"))


@pytest.mark.parametrize(
    ("fields", "epochs_done"),
    [
        ({"model": "intcbm-logit", "optimizer": "sgd", "schedule": "plateau", "wrong_answers": 0.2}, 1),
        ({"model": "cbm-sequential"}, 3),
        ({"model": "cbm-independent"}, 4),
        ({"model": "latent-cbm-sequential"}, 5),
    ],
)
def test_resuming_after_ctrl_c_in_any_stage(tmp_path, monkeypatch, fields, epochs_done):
    def interrupt(module, *_):
        if len(module.run.progress.history) == epochs_done:
            os.kill(os.getpid(), signal.SIGINT)

    data, settings = toy_data(), Settings(**QUICK | fields | {"epochs": 3, "checkpoint_seconds": 0})
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(lightning_loop.StageModule, "on_train_batch_end", interrupt)
        coachable.train(data, settings, checkpoint=tmp_path / "run")
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    resumed, unbroken = coachable.train(data, settings, checkpoint=tmp_path / "run"), coachable.train(data, settings)
    assert resumed.history == unbroken.history
    assert resumed.predict(data.test) == unbroken.predict(data.test)


def test_a_full_disk_keeps_the_earlier_checkpoint(tmp_path, monkeypatch):
    def fills_up(tensors, path, metadata, save_file=checkpoints.save_file):
        if not (tmp_path / "run").exists():
            return save_file(tensors, path, metadata)
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    data, settings = toy_data(), Settings(**QUICK, checkpoint_seconds=0)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(checkpoints, "save_file", fills_up)
        coachable.train(data, settings, checkpoint=tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert (
        coachable.train(data, settings, checkpoint=tmp_path / "run").history == coachable.train(data, settings).history
    )

    (tmp_path / "run").write_bytes((tmp_path / "run").read_bytes()[:-9])
    with pytest.raises(InputError, match="not a readable checkpoint"):
        coachable.train(data, settings, checkpoint=tmp_path / "run")


@pytest.mark.parametrize("hook", ["on_train_batch_end", "on_train_end"])
def test_sigterm_ends_the_process_with_its_own_status(monkeypatch, hook):
    monkeypatch.setattr(lightning_loop.StageModule, hook, lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises((SystemExit, KeyboardInterrupt)) as ended:
        coachable.train(toy_data(), Settings(**QUICK))
    assert ended.value.args == (143,)


def test_training_runs_outside_the_main_thread():
    data, settings = toy_data(), Settings(**QUICK)
    with ThreadPoolExecutor(1) as pool:
        threaded = pool.submit(coachable.train, data, settings).result()
    assert threaded.history == coachable.train(data, settings).history


def test_a_backbone_with_tied_weights_is_checkpointed(tmp_path):
    data, settings, twice = toy_data(), Settings(**QUICK, checkpoint_seconds=0), torch.nn.Linear(8, 8)
    options = {"backbone": torch.nn.Sequential(twice, twice), "checkpoint": tmp_path / "run"}
    first, resumed = (coachable.train(data, settings, **options) for _ in range(2))
    assert resumed.predict(data.test) == first.predict(data.test)
