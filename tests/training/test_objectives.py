import numpy as np
import pytest
import torch
from torch.nn import functional as F

from coachable import Settings
from coachable.belief.answers import Answers
from coachable.settings import MODELS
from coachable.training.losses import Losses
from coachable.training.objectives import InterventionAware, Joint, draw, gumbel_noise
from coachable.training.optimisation import make_optimizer, rate_factor, set_rates
from coachable.training.stages import stages
from tests.builders import MIXED, ticks_schema, untrained

CPU = torch.device("cpu")


def test_the_horizon_anneals_from_two_to_six():
    def horizons(steps):
        return {len(draw(Settings(), step, (2, 28), CPU).gumbel) for step in steps}

    assert horizons(range(81)) == {1, 2}
    assert horizons(range(82, 138)) == {1, 2, 3}
    assert horizons(range(221, 400)) == {1, 2, 3, 4, 5, 6}


@pytest.mark.parametrize(("recipe", "share"), [("bernoulli", 0.25), ("uniform", 0.5), ("growing", 0.59)])
def test_start_masks_have_their_density(recipe, share):
    torch.manual_seed(0)
    draws = [draw(Settings(start_mask=recipe), step, (16, 28), CPU) for step in range(600, 1200)]
    assert np.mean([d.start.float().mean() for d in draws]) == pytest.approx(share, abs=0.02)
    assert all((d.start >= d.first).all() for d in draws)


@pytest.mark.parametrize("model", MODELS)
def test_missing_labels_have_no_effect_and_give_no_nan(model):
    network, losses, batch = untrained(MIXED, model=model)
    known = torch.rand_like(batch.known).round()
    known[:3] = 0
    garbage = torch.where(known > 0, batch.labels, 7.0)
    for stage in stages(network.eval(), losses):
        results = []
        for labels in (batch.labels, garbage):
            torch.manual_seed(0)
            changed = batch._replace(labels=labels, answers=labels, known=known)
            results.append(stage.objective(network, batch.inputs, changed, 500))
        assert results[0] == results[1]
        results[0].backward()
        assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)


@pytest.mark.parametrize("start_mask", ["bernoulli", "uniform", "growing"])
@pytest.mark.parametrize("model", MODELS)
def test_no_step_reads_a_value_back(model, start_mask):
    """Tensors on the meta device have no values, so any such read raises."""
    network, losses, batch = untrained(MIXED, model=model, start_mask=start_mask)
    network.to("meta")
    batch = type(batch)(*(tensor.to("meta") for tensor in batch))
    for stage in stages(network, losses.to("meta")):
        stage.objective(network, batch.inputs, batch, 500).backward()
    assert network.head.first.weight.grad.is_meta


def test_the_second_papers_loss_and_penalty():
    numbers = MIXED.model_copy(update={"target": MIXED.concepts[4], "concepts": MIXED.concepts[3:]})
    schema = numbers.with_ordinals_as_numbers()
    network, losses, batch = untrained(schema, model="latent-cbm", average_terms=True, latent_penalty=0.05)
    x, layer = batch.inputs, network.latent.layer
    concepts, side = network.bottleneck.scorer(x), F.relu(layer(F.relu(network.latent.units(x))))
    first = network.head.first
    y = network.head.tail(concepts @ first.weight[:, 0] + side @ first.latent_weight + first.bias)[:, 0]
    paper = (((y - batch.target) ** 2 + ((concepts - batch.labels) ** 2).sum(1)) / 3).mean()
    ours = Joint(losses, 0.0)(network, x, batch, 0)
    torch.testing.assert_close(ours, paper + 0.025 * ((layer.weight**2).sum() + (layer.bias**2).sum()))


def test_concept_and_class_weights():
    labels, target = torch.tensor([[1.0, 0], [0, 0], [0, 0], [0, 0]]), torch.tensor([0, 0, 0, 1])

    def weights(weighting):
        settings = Settings(concept_weighting=weighting, class_weighting=True)
        return Losses(ticks_schema([2], 2), settings, Answers(labels, torch.ones(4, 2)), target)

    assert weights("rarity").negative_weight.tolist() == weights("rarity").positive_weight.tolist() == [3, 4]
    assert (weights("balanced").negative_weight.tolist(), weights("balanced").positive_weight.tolist()) == (
        [1, 1],
        [3, 4],
    )
    assert weights("none").class_weight.tolist() == pytest.approx([2 / 3, 2])


def test_the_plateau_schedule_matches_torchs():
    losses = np.maximum(1, np.linspace(2, 0, 60)).tolist()
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    for epoch, loss in enumerate(losses, 1):
        scheduler.step(loss)
        assert rate_factor("plateau", epoch, 60, losses[:epoch]) == pytest.approx(optimizer.param_groups[0]["lr"])
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.01)
    assert [rate_factor("halving", epoch, 30, []) for epoch in (9.9, 10, 25)] == [1, 0.5, 0.25]


def test_an_intervention_aware_step_works_in_mixed_precision():
    network, losses, batch = untrained(MIXED)
    torch.manual_seed(0)
    full = InterventionAware(losses)(network, batch.inputs, batch, 0)
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16):
        assert InterventionAware(losses)(network, batch.inputs, batch, 0).item() == pytest.approx(full.item(), rel=0.05)


def test_the_tether_tightens_midway_and_only_on_the_bottleneck():
    network = untrained(MIXED)[0]
    named = dict(network.named_parameters("network"))
    optimizer = make_optimizer(Settings(learning_rate=0.01, weight_decay=1, tether=9), named.items())

    def rates(share_done):
        set_rates(optimizer, 0.5, share_done)
        found = {
            id(p): (group["lr"], group["weight_decay"]) for group in optimizer.param_groups for p in group["params"]
        }
        names = (
            "bottleneck.positive.weight",
            "bottleneck.negative.bias",
            "bottleneck.scorer.weight",
            "head.first.bias",
        )
        return np.array([found[id(named[f"network.{name}"])] for name in names])

    np.testing.assert_allclose(rates(0.4), [[0.005, 1]] * 4)
    np.testing.assert_allclose(rates(0.9), [[0.005, 9], [0.25, 0], [0.1, 0], [0.005, 1]])
    np.testing.assert_allclose(rates(0.475), (rates(0) + rates(1)) / 2)


def test_gumbel_noise_samples_from_the_softmax():
    torch.manual_seed(0)
    shares = torch.tensor([0.7, 0.2, 0.08, 0.02])
    picks = (shares.log() + gumbel_noise((100_000, 4), CPU)).argmax(1)
    torch.testing.assert_close(picks.bincount() / len(picks), shares, atol=0.005, rtol=0)
