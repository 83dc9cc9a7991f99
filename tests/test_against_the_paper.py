"""Losses, gradients and curves agree with the literal transcription."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from coachable.asking import policies
from coachable.scoring.trace import trace
from coachable.training.losses import Batch
from coachable.training.objectives import Draws, InterventionAware, Joint
from tests.builders import blank_fitted, encoded_of, ticks_schema, untrained
from tests.transcription import Paper

WIDTHS = [3, 1, 2, 3, 1, 4]


def in_double(network, batch):
    return network.double(), Batch(*(t.double() if t.is_floating_point() else t for t in batch))


def assert_same_loss_and_gradients(ours, theirs, network):
    torch.testing.assert_close(ours, theirs)
    parameters = list(network.parameters())
    for mine, literal in zip(*(torch.autograd.grad(loss, parameters) for loss in (ours, theirs)), strict=True):
        torch.testing.assert_close(mine, literal, rtol=1e-6, atol=1e-9)


def draws_for(cases, concepts, horizon):
    """A start mask that leaves every case enough concepts for the horizon."""
    start = torch.rand(cases, concepts).argsort(1) < torch.randint(concepts - horizon + 1, (cases, 1))
    return Draws(start, start, -torch.empty(horizon, cases, concepts).exponential_().log().double())


@given(
    widths=st.lists(st.integers(1, 4), min_size=3, max_size=6),
    classes=st.integers(2, 5),
    head_layers=st.sampled_from([(), (7, 5)]),
    horizon=st.integers(1, 3),
    seed=st.integers(0, 1000),
)
def test_intcem_loss_and_gradients(widths, classes, head_layers, horizon, seed):
    weights = {"rollout_weight": 0.7, "concept_weight": 3.0, "gamma": 1.3}
    network, losses, batch = untrained(ticks_schema(widths, classes), seed=seed, head_layers=head_layers, **weights)
    network, batch = in_double(network, batch)
    draws = draws_for(len(batch.target), len(widths), horizon)
    ours = InterventionAware(losses).given(network, batch.inputs, batch, draws)
    theirs = Paper(network).intcem_loss(
        batch.inputs, batch.labels, batch.target, draws.start.double(), draws.gumbel, *weights.values()
    )
    assert_same_loss_and_gradients(ours, theirs, network)


def test_cem_loss_and_gradients():
    network, losses, batch = untrained(ticks_schema(WIDTHS, 4), model="cem", concept_weight=2.0)
    network, batch = in_double(network, batch)
    torch.manual_seed(1)
    mask = (torch.rand(len(batch.target), len(WIDTHS)) < 0.25).double()
    torch.manual_seed(1)
    ours = Joint(losses, 0.25)(network, batch.inputs, batch, 0)
    theirs = Paper(network).cem_loss(batch.inputs, batch.labels, batch.target, mask, 2.0)
    assert_same_loss_and_gradients(ours, theirs, network)


def test_the_task_loss_alone_reaches_the_policy():
    network, losses, batch = untrained(ticks_schema(WIDTHS, 4), rollout_weight=0.0)
    InterventionAware(losses)(network, batch.inputs, batch, 1000).backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in network.policy.parameters())


@pytest.mark.parametrize("head_layers", [(), (9,)])
@pytest.mark.parametrize("policy", ["skyline", "coop", "learned", "ucp"])
def test_curves(policy, head_layers):
    network, _, batch = untrained(ticks_schema(WIDTHS, 5), cases=40, head_layers=head_layers)
    fitted = blank_fitted(network.eval())
    traced = trace(network, fitted.plain(), policies.by_name(policy, network, fitted), encoded_of(batch))
    network, batch = in_double(network, batch)
    order, accuracy = Paper(network).curve(batch.inputs, batch.labels, batch.target, policy)
    np.testing.assert_array_equal(traced.order, order)
    np.testing.assert_allclose(traced.curve(network.schema.target), accuracy)
    assert len(set(accuracy.tolist())) > 1


def test_the_first_task_loss_is_taken_under_its_own_answers():
    """At γ = 0 it is the whole task loss, so the start of the trajectory plays no part."""
    fields = {"rollout_weight": 0.0, "concept_weight": 2.0}
    network, losses, batch = untrained(ticks_schema(WIDTHS, 4), gamma=1e-12, **fields)
    network, batch = in_double(network, batch)
    draws = draws_for(len(batch.target), len(WIDTHS), 1)
    first = draws.start & (torch.rand(draws.start.shape) < 0.5)
    ours = InterventionAware(losses).given(network, batch.inputs, batch, Draws(first, draws.start, draws.gumbel))
    torch.testing.assert_close(
        ours, Paper(network).cem_loss(batch.inputs, batch.labels, batch.target, first.double(), 2)
    )


def test_without_a_policy_the_trajectory_follows_the_noise():
    network, losses, batch = untrained(ticks_schema(WIDTHS, 4), learn_policy=False, concept_weight=2.0, gamma=1.3)
    network, batch = in_double(network, batch)
    draws = draws_for(len(batch.target), len(WIDTHS), 2)
    masks = [draws.start.double()]
    for noise in draws.gumbel:
        masks.append(masks[-1].scatter(1, noise.masked_fill(masks[-1] > 0, -torch.inf).argmax(1, keepdim=True), 1))
    first, _, last = (Paper(network).cem_loss(batch.inputs, batch.labels, batch.target, mask, 2) for mask in masks)
    ours = InterventionAware(losses).given(network, batch.inputs, batch, draws)
    torch.testing.assert_close(ours, (first + 1.3**2 * last) / (1 + 1.3**2))


def test_a_case_with_no_question_left_adds_no_rollout_loss():
    found = []
    for weight in (0.0, 5.0):
        network, losses, batch = untrained(ticks_schema(WIDTHS, 4), rollout_weight=weight)
        everything = torch.ones(len(batch.target), len(WIDTHS), dtype=torch.bool)
        draws = Draws(everything, everything, torch.zeros(1, *everything.shape))
        found.append(InterventionAware(losses).given(network, batch.inputs, batch, draws))
    assert found[0] == found[1]
