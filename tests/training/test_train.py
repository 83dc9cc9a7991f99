import numpy as np
import pytest
import torch
from torch import nn

import coachable
from coachable import InputError, Settings
from coachable.training import lightning_loop
from tests.builders import QUICK, toy_data, toy_frame, toy_model, write_pictures


def same_weights(one, other):
    return all(torch.equal(a, b) for a, b in zip(one.state_dict().values(), other.state_dict().values(), strict=True))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    table = write_pictures(tmp_path_factory.mktemp("pictures"))
    return coachable.read_table(table, input="image", images="images", target="label")


@pytest.mark.parametrize("target", ["label", "sick", "amount"])
def test_answers_halve_the_error_when_concepts_determine_the_target(target):
    policies = ["learned", "random", "skyline"]
    evaluation = coachable.evaluate(toy_model(target)[0], toy_frame(1000, seed=1), policies=policies, evidence=False)
    perfect = 0 if target == "amount" else 1
    learned, random, skyline = (np.abs(np.subtract(evaluation.curves[p], perfect)) for p in policies)
    assert learned[0] < 0.7 * abs(evaluation.baseline - perfect)
    assert learned[-1] < learned[0] / 2
    assert skyline[1] < learned[1] < random[1]
    assert abs(evaluation.true_concepts - perfect) < 0.1


def test_the_seed_alone_decides_the_model():
    models = []
    for global_seed, seed in ((1, 0), (2, 0), (1, 1)):
        before = torch.manual_seed(global_seed).get_state()
        models.append(coachable.train(toy_data(), Settings(**QUICK, seed=seed)))
        assert torch.equal(torch.get_rng_state(), before)
    assert same_weights(models[0].network, models[1].network) and same_weights(*(m.fitted for m in models[:2]))
    assert models[0].fitted.choices == models[1].fitted.choices
    assert not same_weights(models[0].network, models[2].network)


def test_training_stops_early_and_keeps_the_best_epoch(monkeypatch):
    losses, seen = iter([3, 1, 2, 2, 0]), []

    def scripted(backbone, network, *_):
        seen.append(network.head.first.bias.detach().clone())
        return torch.tensor(float(next(losses)))

    monkeypatch.setattr(lightning_loop, "summed_validation_loss", scripted)
    model = coachable.train(toy_data(), Settings(**QUICK | {"epochs": 5, "patience": 2}))
    assert len(model.history) == 4
    assert [torch.equal(model.network.head.first.bias, bias) for bias in seen] == [False, True, False, False]


@pytest.mark.parametrize(
    ("model", "backbone_learns"),
    [("cbm-sequential", False), ("cbm-independent", False), ("latent-cbm-sequential", True)],
)
def test_the_second_stage_leaves_the_concept_rows_alone(monkeypatch, model, backbone_learns):
    snapshots, fit_stage = [], lightning_loop.fit_stage

    def recording(run, *arguments):
        fit_stage(run, *arguments)
        snapshots.append({name: tensor.clone() for name, tensor in run.weights.state_dict().items()})

    monkeypatch.setattr(lightning_loop, "fit_stage", recording)
    coachable.train(toy_data(), Settings(**QUICK, model=model))
    changed = {
        ".".join(name.split(".")[:2]) for name, t in snapshots[0].items() if not torch.equal(t, snapshots[1][name])
    }
    assert changed == {"network.head"} | ({"backbone.module", "network.latent"} if backbone_learns else set())


def test_divergence_is_an_error_not_a_nan_model():
    with pytest.raises(InputError, match="diverged"):
        coachable.train(toy_data("amount"), Settings(**QUICK, optimizer="sgd", learning_rate=1e12, clip_norm=1e30))


def test_a_users_backbone_is_copied_trained_and_needed_again(pictures, tmp_path):
    def own():
        return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(2))

    given = own()
    model = coachable.train(pictures, Settings(**QUICK, image_size=8), backbone=given)
    assert not same_weights(model.encoder.backbone.module, given)
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="your own Sequential"):
        coachable.load(tmp_path / "model")
    assert coachable.load(tmp_path / "model", backbone=own()).predict(pictures.test) == model.predict(pictures.test)


def test_frozen_features_are_cached_by_weights_and_preprocessing(pictures):
    encoded = []

    class Counting(nn.Conv2d):
        def forward(self, pixels):
            encoded.append(len(pixels))
            return super().forward(pixels).mean((2, 3))

    def newly_encoded(backbone, size):
        encoded.clear()
        model = coachable.train(pictures, Settings(**QUICK, image_size=size), backbone=backbone)
        assert same_weights(model.encoder.backbone.module, backbone)
        return sum(encoded) - 2  # One input measures the backbone's width, and one finds its early layers.

    first, second = (Counting(3, 4, 3).requires_grad_(False) for _ in range(2))
    cases = len(pictures.train) + len(pictures.val)
    runs = [(first, 8), (first, 8), (first, 9), (second, 8)]
    assert [newly_encoded(*run) for run in runs] == [cases, 0, cases, cases]


@pytest.mark.parametrize("finetune", [False, True])
def test_a_timm_backbone_loads_again_without_the_hub(pictures, tmp_path, monkeypatch, finetune):
    import timm

    create, asked = timm.create_model, []
    monkeypatch.setattr(timm, "create_model", lambda n, pretrained, **o: asked.append(pretrained) or create(n, **o))
    settings = Settings(
        **QUICK, backbone="test_resnet.r160_in1k", image_size=32, finetune=finetune, frozen_layers=("conv1",)
    )
    model = coachable.train(pictures, settings)
    torch.manual_seed(0)
    fresh, trained = create("test_resnet", num_classes=0), model.encoder.backbone.module
    assert torch.equal(trained.conv1[0].weight, fresh.conv1[0].weight)
    assert same_weights(trained.layer4, fresh.layer4) != finetune
    assert (model.network.feature_std == 1).all() == finetune
    model.save(tmp_path / "model")
    assert coachable.load(tmp_path / "model").predict(pictures.test) == model.predict(pictures.test)
    assert asked == [True, False]


def test_tethered_embeddings_vary_less_from_case_to_case():
    def variation(tether):
        model = coachable.train(
            data,
            coachable.Settings(
                **QUICK | {"epochs": 15, "batch_size": 16, "model": "cem", "evidence": False, "tether": tether}
            ),
        )
        return model.encode(data.test).encoding(model.network).direction.std(0).mean()

    data = toy_data()
    assert variation(50) < variation(0) / 2
    with pytest.raises(coachable.InputError, match="needs optimizer 'adamw'"):
        coachable.train(data, coachable.Settings(tether=1, optimizer="sgd"))
