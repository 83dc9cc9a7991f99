import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from coachable.belief.lookahead import Lookahead
from tests.builders import ticks_schema, untrained


@pytest.mark.parametrize("head_layers", [(), (6,)])
@given(seed=st.integers(0, 1000), effect=st.sampled_from([0.1, 3.0, 15.0]), start=st.sampled_from([1.0, 300.0]))
def test_the_shortcut_equals_a_softmax_per_candidate(head_layers, seed, effect, start):
    head = untrained(ticks_schema([1], 6), seed=seed, head_layers=head_layers)[0].head.requires_grad_(False)
    hidden, effects = start * torch.randn(5, 6), effect * torch.randn(5, 4, 6)
    classes, lookahead = torch.randint(6, (5,)), Lookahead(head, effects)
    log_odds, surprise = lookahead.log_odds(classes, hidden), lookahead.surprise(hidden)

    tail = head.tail.double()
    before = tail(hidden.double()).log_softmax(1)
    for candidate in range(4):
        after = tail(hidden.double() + effects[:, candidate]).log_softmax(1)
        own = torch.nn.functional.one_hot(classes, 6).bool()
        expected = after[own] - after.masked_fill(own, -torch.inf).logsumexp(1)
        torch.testing.assert_close(log_odds[:, candidate].double(), expected, atol=1e-3, rtol=1e-4)
        divergence = (after.exp() * (after - before)).sum(1)
        torch.testing.assert_close(surprise[:, candidate].double(), divergence, atol=1e-3, rtol=1e-4)


def test_absurd_logits_still_give_finite_scores():
    head = untrained(ticks_schema([1], 3))[0].head
    lookahead, hidden = Lookahead(head, 1e4 * torch.randn(2, 5, 3)), 1e4 * torch.randn(2, 3)
    assert lookahead.log_odds(torch.tensor([0, 1]), hidden).isfinite().all()
    assert lookahead.surprise(hidden).isfinite().all()
