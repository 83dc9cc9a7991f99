import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from coachable.nn.heads import total
from coachable.nn.slots import Slots
from tests.builders import MIXED, ticks_schema, untrained


@given(
    widths=st.lists(st.integers(1, 5), min_size=1, max_size=7),
    model=st.sampled_from(["cem", "cbm", "cbm-logit", "latent-cbm"]),
    seed=st.integers(0, 100),
)
def test_answers_add_up_in_the_first_layer(widths, model, seed):
    network, _, batch = untrained(ticks_schema(widths, 3), seed=seed, model=model)
    encoding, layer = network.encode(batch.inputs), network.head.first
    mask = (torch.rand(len(encoding), len(widths)) < 0.5).float()
    shift = encoding.shift(batch.labels, (torch.rand_like(batch.known) < 0.8).float())
    direct = layer(encoding.vectors(shift * network.slots.expand(mask)), encoding.latent)
    start = layer(encoding.vectors(), encoding.latent)
    by_concept = total(mask, layer.effects(shift.unsqueeze(2) * encoding.direction))
    by_slot = total(shift * network.slots.expand(mask), layer.slopes(encoding.direction))
    torch.testing.assert_close(start + by_concept, direct, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(start + by_slot, direct, atol=1e-4, rtol=1e-4)


def test_each_kind_has_its_prediction_and_loss():
    scores = torch.randn(1, MIXED.slots, generator=torch.Generator().manual_seed(0)) * 30
    labels = torch.tensor([[1.0, 0, 0, 1, 1, 0, 1, 1, 0, -0.7]])
    predicted, losses = Slots(MIXED).predict(scores), Slots(MIXED).losses(scores, labels)
    sigmoids = [0, 4, 5, 6, 7, 8]
    torch.testing.assert_close(predicted[:, 1:4], scores[:, 1:4].softmax(1))
    torch.testing.assert_close(predicted[:, sigmoids], scores[:, sigmoids].sigmoid())
    assert predicted[0, 9] == scores[0, 9]
    torch.testing.assert_close(losses[:, 1:4].sum(), F.cross_entropy(scores[:, 1:4], torch.tensor([2])))
    binary = F.binary_cross_entropy_with_logits(scores[:, sigmoids], labels[:, sigmoids])
    torch.testing.assert_close(losses[:, sigmoids].mean(), binary)
    torch.testing.assert_close(losses[0, 9], (scores[0, 9] + 0.7) ** 2)
    torch.testing.assert_close(Slots(MIXED, softmax=False).predict(scores)[:, :9], scores[:, :9].sigmoid())


@pytest.mark.parametrize(("answer", "percentile"), [(0.0, 5), (1.0, 95)])
def test_an_answer_writes_a_percentile_into_a_logit(answer, percentile):
    network, _, batch = untrained(MIXED, cases=57, model="cbm-logit")
    scores = network.eval().encode(batch.inputs).scores.detach()
    network.bottleneck.set_anchors(scores)
    encoding = network.encode(batch.inputs)
    torch.testing.assert_close(encoding.vectors()[..., 0], scores)
    written = encoding.vectors(encoding.shift(torch.full_like(scores, answer), batch.known))[0, :, 0].detach()
    np.testing.assert_allclose(written, [*np.percentile(scores[:, :9], percentile, axis=0), answer], atol=1e-5)
