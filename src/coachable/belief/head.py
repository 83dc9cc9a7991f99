"""The concept head: a small network from the concepts to the target, for rules such as a sum or a comparison."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from coachable.belief.answers import Answers
from coachable.belief.linear import Linear
from coachable.belief.stacking import losses
from coachable.belief.tensors import Tensors

FARTHEST = 4.0
"""In standard deviations. The head and the fits take a number that lies farther out as this one."""
_AVERAGING = 0.03
"""A head gets the moving average of its weights, since single steps are noisy. This is the latest step's share."""
_MOST_STEPS, _PATIENCE, _BATCH = 1500, 150, 192


@dataclass(frozen=True)
class Perceptron(Tensors):
    first: Linear
    second: Linear
    last: Linear

    def __call__(self, slots: Tensor) -> Tensor:
        return self.last(self.second(self.first(slots.clamp(-FARTHEST, FARTHEST)).relu()).relu())


def reference_inputs(labels: Answers) -> Tensor:
    """For a head that reads the ratings alone: the slots, and −1 for each that is blank."""
    return torch.cat([labels.values, labels.known - 1], 1)


@torch.enable_grad()
def fit_heads(
    inputs: Callable[[Tensor], Tensor], target: Tensor, outputs: int, splits: Sequence[tuple[Tensor, Tensor]]
) -> list[Perceptron]:
    """One head per split, on its first rows. They train side by side, and stop where their second rows do best.

    `inputs` gives the slots of some rows, with other concepts answered each time.
    """
    held_out = [(inputs(rows[:500]), target[rows[:500]]) for _, rows in splits]
    is_read = inputs(torch.arange(len(target))).std(0) > 0  # The weights of a constant slot stay at zero.
    widths = pairwise((len(is_read), 128, 64, outputs))
    weights = [torch.empty(len(splits), ins, outs).uniform_(-1, 1) / math.sqrt(ins) for ins, outs in widths]
    biases = [torch.zeros(len(splits), 1, weight.shape[2]) for weight in weights]
    weights[0] *= is_read.unsqueeze(1)
    together = Perceptron(
        *(Linear(w.requires_grad_(), b.requires_grad_()) for w, b in zip(weights, biases, strict=True))
    )
    optimizer = torch.optim.AdamW([*weights, *biases], lr=5e-3, weight_decay=0.1, fused=True)

    averages = [parameter.detach().clone() for parameter in (*weights, *biases)]

    def separate() -> list[Perceptron]:
        pairs = list(zip(averages[: len(weights)], averages[len(weights) :], strict=True))
        layers = [[Linear(w[i].clone(), b[i, 0].clone()) for w, b in pairs] for i in ranks]
        return [Perceptron(*own) for own in layers]

    ranks, lowest, best_step = range(len(splits)), math.inf, 0
    with torch.no_grad():
        best = separate()
    for step in range(1, _MOST_STEPS + 1):
        rows = torch.cat([seen[torch.randint(len(seen), (_BATCH,))] for seen, _ in splits])
        found = together((inputs(rows) * is_read).unflatten(0, (len(splits), _BATCH))).flatten(0, 1)
        optimizer.zero_grad()
        (
            F.mse_loss(found[:, 0], target[rows])
            if target.is_floating_point()
            else F.cross_entropy(found, target[rows])
        ).backward()
        optimizer.step()
        for average, parameter in zip(averages, (*weights, *biases), strict=True):
            average.lerp_(parameter.detach(), max(_AVERAGING, 2 / (step + 1)))
        if step % 25 == 0 or step == _MOST_STEPS:
            with torch.no_grad():
                heads = separate()
                each = [
                    losses(head(slots)[:, None], wanted) for head, (slots, wanted) in zip(heads, held_out, strict=True)
                ]
            if (loss := float(torch.cat(each).mean())) < lowest - 1e-3:
                lowest, best, best_step = loss, heads, step
            if step >= best_step + _PATIENCE:
                break
    return best
