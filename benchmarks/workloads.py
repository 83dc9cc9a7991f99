"""The papers' shapes on random data, and coachable's side of each race."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import nn

import coachable
from benchmarks import timing
from coachable.asking import policies
from coachable.asking.encoded_cases import EncodedCases
from coachable.inputs.kinds import Arrays
from coachable.options import ConceptOptions
from coachable.scoring.trace import trace
from coachable.tasks import cub, mnist
from coachable.tasks.building import cases_of, data_of
from coachable.training.objectives import Draws, InterventionAware, Joint, gumbel_noise
from coachable.training.optimisation import make_optimizer
from tests.builders import blank_fitted, encoded_of, ticks_schema, untrained

HORIZON = 3


@dataclass(frozen=True)
class Shape:
    name: str
    widths: tuple[int, ...]
    classes: int
    features: int
    head_layers: tuple[int, ...] = ()
    cases: int = 256

    def build(self, model):
        """A network, its losses and a batch."""
        schema = ticks_schema(self.widths, self.classes)
        return untrained(schema, self.features, self.cases, model=model, head_layers=self.head_layers)

    def backbone(self):
        return nn.Linear(self.features, self.features)

    def draws(self):
        start = torch.rand(self.cases, len(self.widths), device=timing.device) < 0.25
        start[:, :HORIZON] = False
        return Draws(start, start, gumbel_noise((HORIZON, *start.shape), start.device))

    def data(self, cases, held_out=512):
        """A data set of this shape, whose inputs are features."""
        rng, parts = np.random.default_rng(0), {}
        names = [f"g{group}::{value}" for group, width in enumerate(self.widths) for value in range(width)]
        for split, size in (("train", cases), ("val", held_out), ("test", held_out)):
            labels = pd.DataFrame(rng.integers(2, size=(size, len(names)), dtype=np.int8), columns=names)
            inputs = Arrays.of(rng.standard_normal((size, self.features), dtype=np.float32))
            parts[split] = cases_of(split, labels.assign(y=np.arange(size) % self.classes), inputs)
        return data_of(parts, "y", {"y": ConceptOptions(kind="categorical")})


CUB = Shape("CUB", tuple(map(len, cub.ATTRIBUTES)), 200, 512)
MNIST_ADD = Shape("MNIST-Add", tuple(most + 1 for most in mnist.LARGEST_DIGITS), 2, 128, (128, 128))


def stepper(loss, *modules):
    """A whole training step. Every contestant gets the same clipping and the same optimiser."""
    parameters = [p for module in modules for p in module.parameters() if p.requires_grad]
    optimizer = make_optimizer(coachable.Settings(learning_rate=1e-5), (("network.", p) for p in parameters))

    def step():
        optimizer.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_(parameters, 100)
        optimizer.step()

    return step


def our_step(shape, model, backbone=None, inputs=None, wrap=lambda function: function):
    network, losses, batch = shape.build(model)
    backbone, inputs = backbone or shape.backbone(), batch.inputs if inputs is None else inputs
    network, losses, backbone, inputs = (part.to(timing.device) for part in (network, losses, backbone, inputs))
    batch = batch._make(tensor.to(timing.device) for tensor in batch)
    if model == "cem":
        return stepper(lambda: Joint(losses, 0.25)(network, backbone(inputs), batch, 0), network, backbone)
    given = wrap(InterventionAware(losses).given)
    return stepper(lambda: given(network, backbone(inputs), batch, shape.draws()), network, backbone)


def our_curve(shape, policy):
    network, _, batch = shape.build("intcem")
    backbone, fitted, encoded = shape.backbone(), blank_fitted(network.eval()), encoded_of(batch)

    @torch.no_grad()
    def curve():
        cases = EncodedCases(backbone(batch.inputs).numpy(), encoded.seeds, encoded.answers, encoded.target)
        return trace(network, fitted.plain(), policies.by_name(policy, network, fitted), cases).curve(
            network.schema.target
        )

    return curve
