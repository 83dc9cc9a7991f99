"""DDP with real processes on the CPU."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import coachable
from coachable.model import parts
from tests.builders import QUICK, toy_data, toy_frame

PROBE = str(Path(__file__).with_name("rank_probe.py"))
COMMAND = ["train", "toy.csv", "--input", "x*", "--target", "label", "--ignore", "sick,amount"]
COMMAND += ["--config", "run.toml", "--out", "model"]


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
        (two_devices, "devices = 2"),
        (two_nodes, "nodes = 2\nmodel = 'intcbm-logit'"),
        (two_devices, "devices = 2\nmodel = 'latent-cbm-sequential'"),
    ],
)
def test_ranks_agree_cover_each_case_once_and_one_writes(tmp_path, launch, settings):
    toy_frame(301).to_csv(tmp_path / "toy.csv", index=False)
    shared = "accelerator = 'cpu'\nepochs = 60\npatience = 2\nlearning_rate = 0.05\nbatch_size = 32\ncloning_epochs = 0"
    (tmp_path / "run.toml").write_text(f"[train]\n{shared}\n{settings}")
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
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
    assert first["models"] == second["models"] and len(parts(model).history) < 60

    in_second_epoch = [row for rank in (first, second) for epoch, rows in rank["trained"] if epoch == 1 for row in rows]
    stages = parts(model).history[-1].stage + 1
    assert sorted(in_second_epoch) == sorted(stages * list(range(len(parts(model).split("train")))))
    for epoch, one, other in zip(parts(model).history, first["validated"], second["validated"], strict=True):
        assert sorted(one[0] + other[0]) == list(range(len(parts(model).split("val"))))
        assert epoch.validation_loss == pytest.approx((one[1] + other[1]) / len(one[0] + other[0]), rel=1e-5)


def test_mixed_precision_and_a_logger_come_from_the_settings(tmp_path):
    logged = {"logger": "csv", "logger_options": {"save_dir": str(tmp_path)}}
    half = coachable.train(toy_data(), coachable.Settings(**QUICK | logged, precision="bf16-mixed"))
    full = coachable.train(toy_data(), coachable.Settings(**QUICK))
    losses = [epoch.validation_loss for epoch in parts(half).history]
    assert pd.read_csv(next(tmp_path.rglob("metrics.csv"))).validation_loss.tolist() == pytest.approx(losses)
    assert losses[-1] != parts(full).history[-1].validation_loss == pytest.approx(losses[-1], rel=0.05)


def test_absent_hardware_is_a_plain_error():
    with pytest.raises(coachable.InputError, match="cannot be used here"):
        coachable.train(toy_data(), coachable.Settings(accelerator="abacus"))
