"""Small networks that are trained beside a finished model."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import cloned_policy, reference_network
from coachable.asking.state import State
from coachable.belief import Belief
from coachable.belief.answers import Answers
from coachable.belief.tensors import Linear, Perceptron
from coachable.nn.heads import PolicyNetwork, total
from coachable.schema import Schema

_DEMONSTRATIONS = 5000
_MOST_STEPS = 1500
_PATIENCE = 200
"""Steps without a better validation loss."""


def reference_outputs(reference: nn.Module, labels: Answers) -> Tensor:
    outputs: Tensor = reference(_with_mask(labels).to(next(reference.parameters()).device))
    return outputs


def _with_mask(labels: Answers) -> Tensor:
    return torch.cat([labels.values, labels.known - 1], 1)


def fit_reference(schema: Schema, train: EncodedCases, val: EncodedCases) -> nn.Module:
    """From the true concepts alone to the target."""
    train, val = (cases.rated() if len(cases.rated()) else cases for cases in (train, val))
    inputs, val = _with_mask(Answers.of(train.answers)), val.sample(2000)
    held_out = _with_mask(Answers.of(val.answers)), torch.tensor(val.target)
    return _trained(reference_network(schema), inputs.__getitem__, torch.tensor(train.target), held_out, 600)


def fit_concept_head(
    train: EncodedCases, val: EncodedCases, train_guesses: Tensor, val_guesses: Tensor, slot_mask: Tensor, outputs: int
) -> Perceptron:
    """From the slots to the target. Half of its cases have every answer, and the rest have guesses in some slots."""

    def partly_answered(labels: Answers, guesses: Tensor) -> Tensor:
        answered = torch.rand(len(guesses), len(slot_mask)) < 2 * torch.rand(len(guesses), 1)
        return guesses.lerp(labels.values, labels.known * (answered.float() @ slot_mask)) * is_taught

    labels = Answers.of(train.answers)
    is_taught = labels.known.amax(0)  # The weights of any other slot start at zero and stay there.
    held_out = partly_answered(Answers.of(val.answers), val_guesses), torch.tensor(val.target)
    layers = nn.Linear(slot_mask.shape[1], 128), nn.Linear(128, 64), nn.Linear(64, outputs)
    layers[0].weight.data *= is_taught
    module = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    target = torch.tensor(train.target)
    _trained(module, lambda rows: partly_answered(labels[rows], train_guesses[rows]), target, held_out, _MOST_STEPS)
    return Perceptron(*(Linear(layer.weight.detach().T.contiguous(), layer.bias.detach()) for layer in layers))


@torch.enable_grad()
def _trained(
    module: nn.Module, inputs: Callable[[Tensor], Tensor], target: Tensor, held_out: tuple[Tensor, Tensor], steps: int
) -> nn.Module:
    """On the CPU, with the weights that do best on the held-out inputs and targets."""

    def loss(batch: Tensor, wanted: Tensor) -> Tensor:
        outputs = module(batch)
        return F.mse_loss(outputs[:, 0], wanted) if wanted.is_floating_point() else F.cross_entropy(outputs, wanted)

    optimizer = torch.optim.AdamW(module.parameters(), lr=5e-3, weight_decay=0.1, fused=True)
    lowest, best, best_step = math.inf, module.state_dict(), 0
    for step in range(1, steps + 1):
        rows = torch.randint(len(target), (min(256, len(target)),))
        optimizer.zero_grad()
        loss(inputs(rows), target[rows]).backward()
        optimizer.step()
        if step % 20 == 0 and (value := loss(*held_out).item()) < lowest - 1e-4:
            lowest, best, best_step = value, copy.deepcopy(module.state_dict()), step
        if step > best_step + _PATIENCE:
            break
    module.load_state_dict(best)
    return module.eval().requires_grad_(False)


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
