"""Cloning Skyline."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import cloned_policy
from coachable.asking.state import State
from coachable.belief import Belief
from coachable.belief.answers import Answers
from coachable.nn.heads import PolicyNetwork, total

PAPERS_EPOCHS = 20
_DEMONSTRATIONS = 5000


@torch.enable_grad()
def clone_skyline(plain: Belief, train: EncodedCases, epochs: int) -> PolicyNetwork:
    """Behavioural cloning as in IntCEM §6.7.1, from masks of uniformly random size."""
    clone = cloned_policy(plain.network).to(plain.network.device)
    train = train.rated() if len(train.rated()) else train
    drawn = train.take(torch.randint(len(train), (_DEMONSTRATIONS,)).numpy())
    parts = [_demonstrations(*batch) for batch in drawn.batches(plain)]
    vectors, latent, masks, best = (torch.cat(column) for column in zip(*parts, strict=True))
    optimizer = torch.optim.SGD(clone.parameters(), lr=0.01, momentum=0.9, weight_decay=4e-5)
    for _ in range(epochs):
        for rows in torch.randperm(len(best)).split(256):
            logits = clone(clone.first(vectors[rows], latent[rows]), masks[rows])
            optimizer.zero_grad()
            F.cross_entropy(logits.masked_fill(masks[rows] > 0, -1e4), best[rows]).backward()
            nn.utils.clip_grad_norm_(clone.parameters(), 5.0)
            optimizer.step()
    return clone.eval().requires_grad_(False)


@torch.no_grad()
def _demonstrations(state: State, answers: Answers, target: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    cases, concepts = state.asked.shape
    mask = (torch.rand(cases, concepts).argsort(1) < torch.randint(concepts, (cases, 1))).to(answers.values)
    effects = state.impact(answers).effects
    merit = state.posterior.merit({"hidden": state.sums["hidden"] + total(mask, effects["hidden"])}, effects, target)
    shift = state.encoding.shift(answers.values, answers.known * state.network.slots.expand(mask))
    best = merit.masked_fill(mask > 0, -torch.inf).argmax(1)
    return state.encoding.vectors(shift), state.encoding.latent, mask, best
