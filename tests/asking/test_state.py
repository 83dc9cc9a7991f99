"""States and the papers' rule, against the network run afresh on every set of answers."""

from itertools import product

import pytest
import torch

from coachable.belief.answers import Answers
from coachable.schema import Concept, Schema
from tests.builders import MIXED, blank_fitted, encoded_of, untrained

DISCRETE = MIXED.concepts[:2]
NUMBER = Concept(name="y", kind="continuous", mean=0.0, std=1.0)


def start(schema, error=0.0, **fields):
    network, _, batch = untrained(schema, **fields)
    network.eval().requires_grad_(False)
    return encoded_of(batch).opened(blank_fitted(network).plain(error))[:2]


def afresh(state, answers):
    encoding = state.encoding
    return state.network.head(encoding.vectors(encoding.shift(answers.values, answers.known)), encoding.latent)


def test_a_state_holds_the_answers_that_were_asked_for_and_no_others():
    first, answers = start(MIXED, head_layers=(5,))
    state, impact = first, first.impact(answers)
    revealed = torch.zeros_like(answers.known)
    for concepts in torch.rand(len(revealed), len(MIXED.concepts)).argsort(1).T:
        state = state.after(concepts, impact)
        for row, concept in enumerate(concepts):
            revealed[row, MIXED.spans[concept]] = 1
        assert torch.equal(state.answers.known, revealed)
        assert torch.equal(state.answers.values, answers.values * revealed)
        torch.testing.assert_close(state.outputs, afresh(state, state.answers), atol=1e-4, rtol=0)
    torch.testing.assert_close(first.after_all(impact).outputs, state.outputs, atol=1e-4, rtol=0)
    assert not first.asked.any() and state.asked.all()


@pytest.mark.parametrize(
    ("target", "error", "head_layers"), list(product([MIXED.target, NUMBER], [0.0, 0.3], [(), (5,)]))
)
def test_information_is_the_expected_change_over_what_the_expert_may_say(target, error, head_layers):
    schema = Schema(concepts=DISCRETE, target=target)
    state, _ = start(schema, error, head_layers=head_layers)
    for position, (concept, span) in enumerate(zip(schema.concepts, schema.spans, strict=True)):
        true = state.predicted[:, span]
        true = torch.cat([1 - true, true], 1) if concept.kind == "binary" else true
        chances = (1 - error) * true + error * (1 - true) / (len(concept.values) - 1)
        after = []
        for value in concept.values:
            values, known = torch.zeros(2, *state.predicted.shape)
            values[:, span], known[:, span] = torch.tensor(concept.encode(value)), 1
            after.append(afresh(state, Answers(values, known)))
        after = torch.stack(after, 1)
        if target.is_numeric:
            changes = (after[..., 0] - (chances * after[..., 0]).sum(1, keepdim=True)).square()
        else:
            changes = (after.softmax(2) * (after.log_softmax(2) - state.outputs.log_softmax(1).unsqueeze(1))).sum(2)
        found = state.posterior.information(state.sums)[:, position]
        torch.testing.assert_close(found, (chances * changes).sum(1), atol=2e-5, rtol=1e-2)
