"""Answers as evidence, and the information policy, against Bayes' rule written out by hand."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from coachable.asking.answers import Answers
from coachable.asking.policies.information import Information
from coachable.posthoc.belief import count_outcomes
from coachable.schema import Schema
from tests.builders import MIXED, blank_fitted, encoded_of, untrained

ERROR = 0.2
DISCRETE = Schema(concepts=MIXED.concepts[:4], target=MIXED.target)


def said(concept, value):
    slots = np.full((1, DISCRETE.slots), np.nan)
    slots[0, DISCRETE.spans[concept]] = DISCRETE.concepts[concept].encode(value)
    return Answers.of(slots)


@pytest.fixture
def naive_bayes():
    """A state in which only evidence counts, and P(answer | class) for every possible answer."""
    network, _, batch = untrained(DISCRETE, cases=1)
    fitted = blank_fitted(network.eval().requires_grad_(False))
    fitted.counts += 1e7 * (torch.rand_like(fitted.counts) + 0.1)
    belief = replace(fitted.plain(ERROR), change=torch.zeros(4), evidence=torch.ones(4), class_share=1.0)

    def reported(start, stop):
        true = (fitted.counts[:, start:stop] / fitted.counts[:, start:stop].sum(1, keepdim=True)).numpy()
        confusion = np.where(np.eye(stop - start), 1 - ERROR, ERROR / (stop - start - 1))
        return (true @ confusion).T

    dots, stripes = reported(5, 7), reported(7, 9)
    likelihoods = [
        dict(zip(("no", "yes"), reported(0, 2), strict=True)),
        dict(zip(("blue", "green", "red"), reported(2, 5), strict=True)),
        {("dots",) * d + ("stripes",) * s: dots[d] * stripes[s] for d, s in product((0, 1), repeat=2)},
        dict(zip("1234", reported(9, 13), strict=True)),
    ]
    return encoded_of(batch).opened(belief)[0], likelihoods


def test_an_answer_updates_the_belief_by_bayes_rule(naive_bayes):
    state, likelihoods = naive_bayes
    partial = [(1, ["blue", "red"], ["blue", "red"]), (3, ["2", "3"], "23"), (2, {"dots": False}, [(), ("stripes",)])]
    whole = [(concept, value, [value]) for concept, table in enumerate(likelihoods) for value in table]
    for concept, value, alternatives in whole + partial:
        joint = state.outputs.softmax(1)[0].numpy() * sum(likelihoods[concept][a] for a in alternatives)
        after = state.after(torch.tensor([concept]), state.impact(said(concept, value)))
        np.testing.assert_allclose(after.outputs.softmax(1)[0], joint / joint.sum(), rtol=1e-4)


def test_information_is_mutual_information(naive_bayes):
    state, likelihoods = naive_bayes
    state = state.after(torch.tensor([0]), state.impact(said(0, "yes")))
    joints = [np.array(list(table.values())) * state.outputs.softmax(1)[0].numpy() for table in likelihoods]
    mutual = [entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint.ravel()) for joint in joints]
    np.testing.assert_allclose(Information(DISCRETE, state.belief.outcomes)(state)[0], mutual, atol=2e-5)


def test_for_a_number_information_is_the_variance_that_an_answer_removes():
    schema = Schema(concepts=MIXED.concepts[:3], target=MIXED.concepts[4])
    network, _, batch = untrained(schema, cases=1, model="cbm")
    state = encoded_of(batch).opened(network.eval().requires_grad_(False), blank_fitted(network).plain())[0]
    p, w = state.predicted[0].numpy(), network.head.first.weight.flatten().numpy()
    ticks = w**2 * p * (1 - p)
    expected = [ticks[0], p[1:4] @ w[1:4] ** 2 - (p[1:4] @ w[1:4]) ** 2, ticks[4:].sum()]
    np.testing.assert_allclose(Information(schema, state.belief.outcomes)(state)[0], expected, rtol=1e-3)


@pytest.mark.parametrize(("concept", "value", "position"), [(1, "green", 1), (3, "4", 3), (0, "no", 0)])
def test_trust_moves_a_concept_to_its_posterior(concept, value, position):
    network, _, batch = untrained(DISCRETE, cases=1, model="cbm")
    network.bottleneck.scorer.bias.data[6:] = torch.tensor([3.0, 0, -3])  # Thresholds in their proper order.
    plain, encoding = blank_fitted(network).plain(ERROR), network.eval().requires_grad_(False).encode(batch.inputs)
    prior = plain.outcomes.probabilities(encoding.predicted, plain.spread)[0, plain.outcomes.spans[concept]]
    count, span = len(prior), DISCRETE.spans[concept]
    posterior = prior * torch.where(torch.arange(count) == position, 1 - ERROR, ERROR / (count - 1))
    slots = torch.tensor([DISCRETE.concepts[concept].encode_position(each) for each in range(count)])
    shift = replace(plain, scepticism=torch.ones(4)).shift(encoding, said(concept, value))
    without_an_opinion = 1 - ERROR * count / (count - 1)
    moved = encoding.position[0, span] + without_an_opinion * shift[0, span]
    torch.testing.assert_close(moved, posterior / posterior.sum() @ slots)


def test_only_settled_outcomes_are_counted():
    network, _, batch = untrained(MIXED, cases=2)
    rows = [("yes", "red", {"stripes": True}, "2", 10.1), ("yes", ["red", "blue"], [], ["1", "2"], -50)]
    labels = torch.tensor([[s for c, v in zip(MIXED.concepts, row, strict=True) for s in c.encode(v)] for row in rows])
    encoded = encoded_of(batch._replace(labels=labels, target=torch.tensor([0, 2])))
    counted = count_outcomes(network, blank_fitted(network), encoded).nonzero().tolist()
    assert counted == [[0, 1], [0, 4], [0, 8], [0, 10], [0, 17], [2, 1], [2, 5], [2, 7], [2, 13]]
