"""DDP with real processes on the CPU."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import coachable
from coachable.features.devices import best_device
from coachable.training import lightning_setup
from tests.builders import QUICK, toy_data, toy_frame

PROBE = str(Path(__file__).with_name("rank_probe.py"))
COMMAND = ["train", "toy.csv", "--input", "x*", "--target", "label", "--ignore", "sick,amount"]
COMMAND += ["--config", "run.toml", "--out", "model"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
SBATCH = {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
WITH_AN_IDLE_WEIGHT = """
import sys
import torch
import coachable
from tests.builders import QUICK, brief_fitting, toy_data

backbone = torch.nn.Linear(8, 8)
backbone.idle = torch.nn.Parameter(torch.zeros(1))
with brief_fitting():
    coachable.train(toy_data(), coachable.Settings(**QUICK, accelerator="cpu", devices=2), backbone=backbone)
sys.exit(torch.distributed.get_world_size() != 2)
"""


def two_devices():
    return [[sys.executable, PROBE, *COMMAND]]


def two_nodes():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    return [[*torchrun, f"--node-rank={node}", PROBE, *COMMAND] for node in (0, 1)]


@pytest.mark.parametrize(
    ("launch", "settings"),
    [
        (two_nodes, "nodes = 2\nmodel = 'intcbm-logit'"),
        (two_devices, "devices = 2\nmodel = 'latent-cbm-sequential'\nbackbone = 'none'"),
    ],
)
def test_ranks_agree_cover_each_case_once_and_one_writes(tmp_path, launch, settings):
    toy_frame(301).to_csv(tmp_path / "toy.csv", index=False)
    shared = "accelerator = 'cpu'\nepochs = 60\npatience = 2\nlearning_rate = 0.05\nbatch_size = 32\ncloning_epochs = 0"
    (tmp_path / "run.toml").write_text(f"[train]\n{shared}\n{settings}")
    loopback = os.environ | LOOPBACK
    processes = [subprocess.Popen(c, cwd=tmp_path, env=loopback, stdout=subprocess.PIPE, text=True) for c in launch()]
    try:
        printed = "".join(process.communicate(timeout=240)[0] for process in processes)
    finally:
        for process in processes:
            process.terminate()
    assert [process.returncode for process in processes] == [0] * len(processes)

    first, second = (json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    model = coachable.load(tmp_path / "model")
    assert (first["writes"], second["writes"], printed.count("Saved")) == ([1], [], 1)
    assert first["horizons"] == second["horizons"]
    assert (len(set(first["horizons"])) > 1) == (model.network.policy is not None)
    assert first["models"] == second["models"] and len(model.history) < 60

    if model.encoder.frozen:
        train, shares = len(model.split("train")), (first["encoded"][0], second["encoded"][0])
        assert shares == (train - train // 2, train // 2)
        assert model.network.feature_mean.numpy() == pytest.approx(
            model.encode(model.split("train")).features.mean(0), abs=1e-5
        )

    in_second_epoch = [row for rank in (first, second) for epoch, rows in rank["trained"] if epoch == 1 for row in rows]
    stages = model.history[-1].stage + 1
    assert sorted(in_second_epoch) == sorted(stages * list(range(len(model.split("train")))))
    for epoch, one, other in zip(model.history, first["validated"], second["validated"], strict=True):
        assert sorted(one[0] + other[0]) == list(range(len(model.split("val"))))
        assert epoch.validation_loss == pytest.approx((one[1] + other[1]) / len(one[0] + other[0]), rel=1e-5)


def test_mixed_precision_and_a_logger_come_from_the_settings(tmp_path):
    logged = {"logger": "csv", "logger_options": {"save_dir": str(tmp_path)}}
    half = coachable.train(toy_data(), coachable.Settings(**QUICK | logged, precision="bf16-mixed"))
    full = coachable.train(toy_data(), coachable.Settings(**QUICK))
    losses = [epoch.validation_loss for epoch in half.history]
    assert pd.read_csv(next(tmp_path.rglob("metrics.csv"))).validation_loss.tolist() == pytest.approx(losses)
    assert losses[-1] != full.history[-1].validation_loss == pytest.approx(losses[-1], rel=0.05)


def test_absent_hardware_is_a_plain_error():
    with pytest.raises(coachable.InputError, match="no device 'abacus'"):
        coachable.train(toy_data(), coachable.Settings(accelerator="abacus"))


def test_two_devices_train_in_a_slurm_job_of_one_task_despite_an_idle_weight(tmp_path):
    (tmp_path / "run.py").write_text(WITH_AN_IDLE_WEIGHT)
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [sys.executable, "run.py"], cwd=tmp_path, env=os.environ | LOOPBACK | SBATCH | path, check=True, timeout=240
    )


def test_one_device_ignores_slurm_and_other_programs_checkpoints(tmp_path, monkeypatch):
    expected = coachable.train(toy_data(), coachable.Settings(**QUICK)).history
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another program's")
    for name, value in (SBATCH | {"SLURM_NTASKS": "4"}).items():
        monkeypatch.setenv(name, value)
    assert coachable.train(toy_data(), coachable.Settings(**QUICK)).history == expected


def test_the_tasks_of_srun_are_the_ranks(monkeypatch):
    counts = dict.fromkeys(("SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_STEP_NUM_TASKS"), "2")
    for name, value in (SBATCH | counts | {"SLURM_PROCID": "1", "SLURM_LOCALID": "1"}).items():
        monkeypatch.setenv(name, value)
    cluster = lightning_setup._cluster(coachable.Settings(devices=2))
    assert (cluster.creates_processes_externally, cluster.global_rank(), cluster.auto_requeue) == (True, 1, False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert best_device() == torch.device("cuda", 1)


def test_ranks_that_nothing_starts_are_a_plain_error(monkeypatch):
    with pytest.raises(coachable.InputError, match="torchrun"):
        coachable.train(toy_data(), coachable.Settings(nodes=2))
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(coachable.InputError, match="does not match"):
        coachable.train(toy_data(), coachable.Settings(accelerator="cpu", devices=2))


def test_workers_start_where_processes_are_spawned_by_default():
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        helped, alone = (coachable.train(toy_data(), coachable.Settings(**QUICK, workers=n)) for n in (1, 0))
    finally:
        multiprocessing.set_start_method(before, force=True)
    assert helped.history == alone.history


def test_a_single_process_writes_whatever_rank_was_left_in_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    coachable.train(toy_data(), coachable.Settings(**QUICK)).save(tmp_path / "model")
    assert coachable.load(tmp_path / "model").settings.epochs == QUICK["epochs"]
