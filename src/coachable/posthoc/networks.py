"""Two small networks that are trained beside a finished model."""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coachable.asking.answers import Answers
from coachable.asking.belief import Belief
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.lookahead import Lookahead
from coachable.nn import ConceptNetwork
from coachable.nn.heads import PolicyNetwork, total

_DEMONSTRATIONS = 5000


def reference_outputs(reference: nn.Module, labels: Answers) -> Tensor:
    device = next(reference.parameters()).device
    outputs: Tensor = reference(torch.cat([labels.values, labels.known - 1], 1).to(device))
    return outputs


def fit_reference(reference: nn.Module, train: EncodedCases, val: EncodedCases, steps: int = 600) -> None:
    """From the true concepts to the target, keeping the weights that do best on validation cases."""

    def loss(encoded: EncodedCases, rows: slice | np.ndarray) -> Tensor:
        outputs = reference_outputs(reference, Answers.of(encoded.answers[rows]))
        target = torch.tensor(encoded.target[rows], device=outputs.device)
        return F.mse_loss(outputs[:, 0], target) if target.is_floating_point() else F.cross_entropy(outputs, target)

    optimizer, val = torch.optim.AdamW(reference.parameters(), lr=5e-3, fused=True), val.sample(2000)
    lowest, best = math.inf, reference.state_dict()
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss(train, torch.randint(len(train), (256,)).numpy()).backward()
        optimizer.step()
        if step % 20 == 0 and (value := loss(val, slice(None)).item()) < lowest:
            lowest, best = value, copy.deepcopy(reference.state_dict())
    reference.load_state_dict(best)


def clone_skyline(
    clone: PolicyNetwork, network: ConceptNetwork, plain: Belief, train: EncodedCases, epochs: int
) -> None:
    """Behavioural cloning as in IntCEM §6.7.1, from masks of uniformly random size."""
    drawn = train.take(torch.randint(len(train), (_DEMONSTRATIONS,)).numpy())
    parts = [_demonstrations(network, plain, chunk) for chunk in drawn.chunks(network)]
    vectors, latent, masks, best = (torch.cat(column) for column in zip(*parts, strict=True))
    optimizer = torch.optim.SGD(clone.parameters(), lr=0.01, momentum=0.9, weight_decay=4e-5)
    for _ in range(epochs):
        for rows in torch.randperm(len(best)).split(256):
            logits = clone(clone.first(vectors[rows], latent[rows]), masks[rows])
            optimizer.zero_grad()
            F.cross_entropy(logits.masked_fill(masks[rows] > 0, -1e4), best[rows]).backward()
            nn.utils.clip_grad_norm_(clone.parameters(), 5.0)
            optimizer.step()


@torch.no_grad()
def _demonstrations(
    network: ConceptNetwork, plain: Belief, encoded: EncodedCases
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    state, answers, target = encoded.opened(network, plain)
    cases, concepts = state.asked.shape
    mask = (torch.rand(cases, concepts).argsort(1) < torch.randint(concepts, (cases, 1))).to(state.hidden)
    effects = state.impact(answers).effects
    merit = Lookahead(network.head, effects).merit(target, state.hidden + total(mask, effects))
    shift = state.encoding.shift(answers.values, answers.known * network.slots.expand(mask))
    best = merit.masked_fill(mask > 0, -torch.inf).argmax(1)
    return state.encoding.vectors(shift), state.encoding.latent, mask, best
