"""The whole path on an accelerator: on a stand-in everywhere, and on a real one where there is one."""

import os
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import torch

import coachable
from coachable import Guarantee, InputError, Settings
from coachable.features.devices import best_device, training_devices
from coachable.nn.backbones import Architecture, Backbone
from coachable.report import write_report
from coachable.review.service import ReviewService
from coachable.training import lightning_loop
from tests.builders import QUICK, toy_data, toy_frame, write_pictures
from tests.review.setups import ANSWERS, toy_folder
from tests.stand_in_device import StandInDevice, pretend_present

GPU = best_device().type


@pytest.fixture
def stand_in(monkeypatch):
    pretend_present(monkeypatch)
    with StandInDevice() as mode:
        yield mode


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
        return "mps"
    return GPU if GPU != "cpu" else pytest.skip("There is no GPU.")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda there: there.double().cpu(), "float64"),
        (lambda there: torch.tensor(there.cpu().double().numpy(), device=there.device), "float64"),
        (lambda there: there * torch.ones(3), "mixes"),
        (lambda there: torch.ones(3)[there.long()], "mixes"),
        (lambda there: torch.nn.Linear(3, 1)(there), "mixes"),
        (lambda there: torch.nn.functional.adaptive_avg_pool2d(there.expand(1, 3, 3), 2), "divisible"),
        (lambda there: (there[1:] + 1).numpy(), "NumPy"),
        (lambda there: torch.autograd.grad(there.requires_grad_().sum(), there)[0].numpy(), "NumPy"),
    ],
)
def test_the_stand_in_refuses_what_a_real_device_does(stand_in, fault, message):
    there = torch.ones(3).to("mps")
    assert (there[torch.tensor([0])] * torch.tensor(2.0)).cpu().double().numpy() == [2]
    with pytest.raises((TypeError, RuntimeError), match=message):
        fault(there)


def _trained_on_cpu(data, settings, guarantee):
    fields = settings.model_dump(exclude_unset=True) | {"accelerator": "cpu", "evidence": False, "cloning_epochs": 0}
    return coachable.train(data.with_calibration() if guarantee else data, Settings(**fields))


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.label == pytest.approx(theirs.label, abs=1e-3)
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=1e-3)


@pytest.mark.parametrize("target", ["label", "amount"])
def test_the_whole_path(device, target, tmp_path):
    folder, table = tmp_path / "model", tmp_path / "new.csv"
    toy_frame(6, seed=5).to_csv(table, index=False)
    guarantee = Guarantee(max_error=0.6, confidence=0.5, reliability=0.9) if target == "label" else None
    data = toy_data(target)
    settings = Settings(**QUICK, accelerator=device, checkpoint_seconds=0, latent_units=2, wrong_answers=0.1)
    trained = coachable.train(data, settings, guarantee=guarantee, checkpoint=tmp_path / "checkpoint")
    trained.save(folder)

    model, on_cpu = coachable.load(folder, device=device), coachable.load(folder, device="cpu")
    assert [m.network.device.type for m in (trained, model, on_cpu)] == [device, device, "cpu"]
    for options in ({}, {"answers": table, "reliability": 0.8}, {"answers": table, "evidence": False}):
        assert_close(model.predict(table, **options), on_cpu.predict(table, **options))

    evaluation = coachable.evaluate(model, data.test, policies=["all"], wrong=0.1, draws=1, leakage=True)
    assert evaluation.to_dict()["curves"].keys() == set(model.policies) and str(evaluation)
    write_report(evaluation, tmp_path / "report.html")
    coachable.evaluate(model, data.test, adversarial=True, evidence=False, draws=1)

    cases = [each.open(toy_frame(1).iloc[0], reliability=0.9) for each in (model, on_cpu)]
    for case in cases:
        assert all(case.next_question(policy) for policy in model.policies if policy != "skyline")
        for name, value in ANSWERS.items():
            case.answer(name, value, unsure=name == "colour", override=name == "round")
        case.skip("grade")
        case.undo()
    assert_close(*([step.prediction for step in case.steps] for case in cases))
    assert cases[0].explain().contributions == pytest.approx(cases[1].explain().contributions, abs=0.02)
    curves = [coachable.evaluate(each, data.test, policies=["cva"], draws=1).curves["cva"] for each in (model, on_cpu)]
    assert curves[0] == pytest.approx(curves[1], abs=0.03)
    losses = [
        [epoch.validation_loss for epoch in each.history]
        for each in (trained, _trained_on_cpu(data, settings, guarantee))
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.1)  # Each device draws its own dropout and answers.

    with closing(ReviewService(folder, tmp_path / "store", device)) as service:
        service.fill(table)
        assert service.ranker.rank_some()
        review = service.answer(1, "ann", 0, "round", "yes")
        assert service.decide(1, "ann", 1, review.prediction.label).decision == review.prediction.label


def test_pictures_stages_and_the_policies_that_need_probabilities(device, tmp_path):
    data = coachable.read_table(write_pictures(tmp_path), input="image", images="images", target="label")
    fields = {"backbone": "small-cnn", "image_size": 8, "workers": 0, "bottleneck": "logit"}
    model = coachable.train(data, Settings(**QUICK, **fields, model="cbm-sequential", accelerator=device))
    assert {"coop", "ucp"} <= coachable.evaluate(model, policies=["all"], draws=1).curves.keys()


@pytest.mark.parametrize("backbone", ["test_resnet.r160_in1k", "test_vit.r160_in1k"])
def test_a_frozen_backbone_with_a_cold_and_a_warm_cache(device, backbone, tmp_path, monkeypatch, untrained_timm):
    monkeypatch.setenv("COACHABLE_CACHE", str(tmp_path / "cache"))
    data = coachable.read_table(write_pictures(tmp_path), input="image", images="images", target="label")
    settings = Settings(**QUICK, backbone=backbone, image_size=80, accelerator=device)
    cold, warm = (coachable.train(data, settings) for _ in range(2))
    assert_close(warm.predict(data.test), cold.predict(data.test))
    warm.save(tmp_path / "model")
    on_cpu, picture = coachable.load(tmp_path / "model", device="cpu"), data.test.inputs.sources[0]
    np.testing.assert_allclose(warm.features([picture]), on_cpu.features([picture]), atol=0.05)
    assert warm.open(picture).explain().maps


@pytest.mark.parametrize(("family", "shape", "workers"), [("mlp", (9,), 0), ("small-cnn", (3, 8, 8), 7)])
def test_only_pictures_are_loaded_by_other_processes(monkeypatch, family, shape, workers):
    monkeypatch.setattr(lightning_loop, "cores", lambda: 8)
    monkeypatch.setattr(sys, "platform", "linux")
    backbone = Backbone(torch.nn.Flatten(), Architecture(family=family, name=family, shape=shape))
    assert lightning_loop._workers(Settings(), torch.device("cuda"), backbone) == workers


@pytest.fixture
def commands(tmp_path):
    model, table = toy_folder(tmp_path, rows=60), tmp_path / "table.csv"
    (tmp_path / "grid.toml").write_text(
        '[data]\ntable = "table.csv"\ninput = ["x*"]\ntarget = "label"\nignore = ["sick", "amount"]\n'
        '[train]\nepochs = 1\ncloning_epochs = 0\nevidence = false\naccelerator = "cpu"\n'
        '[compare]\nseeds = [0]\npolicies = ["random"]\ndraws = 1\n[compare.models.cbm]\n'
    )
    out = ["--out", tmp_path / "out"]
    return {
        "demo": out,
        "train": [table, "--input", "x*", "--target", "label", "--ignore", "sick,amount", "--epochs", 1, *out],
        "evaluate": [model, table],
        "predict": [model, table],
        "ask": [model, table, "--case", 1],
        "serve": [model, table, "--port", 0],
        "compare": [tmp_path / "grid.toml", *out],
    }


@pytest.mark.parametrize("name", ["cuda:99", "abacus"])
def test_every_verb_refuses_a_device_that_is_not_there(cli, commands, tmp_path, name):
    for verb, arguments in commands.items():
        result = cli(verb, *arguments, "--device", name)
        assert result.status == 2 and f"no device {name!r}. Choose from 'auto', 'cpu'" in result.err
    assert not (tmp_path / "out").exists()


def test_the_option_wins_over_the_default_and_the_config(cli, commands, stand_in, tmp_path):
    assert cli("predict", *commands["predict"], "--device", "cpu").status == 0
    assert stand_in.operations == 0
    assert cli("compare", *commands["compare"], "--device", "mps").status == 0
    assert stand_in.operations > 0
    assert "Run 1" not in cli("compare", *commands["compare"], "--device", "cpu").err


def test_training_takes_the_gpu_that_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert best_device("cuda:1") == torch.device("cuda", 1)
    assert training_devices("cuda:1", 1) == ("cuda", [1])
    assert training_devices("auto", 2) == training_devices("gpu", 2) == ("cuda", 2)
    assert training_devices("cpu", 4) == ("cpu", 4)
    with pytest.raises(InputError, match="is one device"):
        training_devices("cuda:1", 2)
    with pytest.raises(InputError, match="no device 'cuda:2'.*'cuda:1'"):
        best_device("cuda:2")


@pytest.mark.parametrize(
    ("given", "spins"), [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "None")]
)
def test_idle_threads_sleep_soon_unless_the_user_chose_otherwise(given, spins):
    clean = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    script = "import os, sys, coachable; print(os.environ.get('GOMP_SPINCOUNT'), 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], env=clean | given, capture_output=True, text=True).stdout
    assert printed.split() == [spins, "False"]
