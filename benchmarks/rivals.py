"""The other side of each race. A peer takes part if it can be imported; the tests' transcription always does."""

import importlib
from unittest import mock

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.workloads import HORIZON, stepper
from tests.transcription import Paper


def importable(name):
    try:
        with mock.patch.object(np, "Inf", np.inf, create=True):
            importlib.import_module(name)
    except ImportError:
        return False
    return True


def transcription_step(shape):
    (network, _, batch), backbone = shape.build("intcem"), shape.backbone()

    def loss():
        draws, features = shape.draws(), backbone(batch.inputs)
        return Paper(network).intcem_loss(
            features, batch.labels, batch.target, draws.start.float(), draws.gumbel, 1, 5, 1.1
        )

    return stepper(loss, network, backbone)


def transcription_curve(shape, policy):
    (network, _, batch), backbone = shape.build("intcem"), shape.backbone()
    return lambda: Paper(network.eval()).curve(backbone(batch.inputs).detach(), batch.labels, batch.target, policy)


def _authors_model(shape, for_policies=False):
    from cem.models.intcbm import IntAwareConceptEmbeddingModel

    network, _, batch = shape.build("intcem")
    groups = {index: list(range(span.start, span.stop)) for index, span in enumerate(network.schema.spans)}
    model = IntAwareConceptEmbeddingModel(
        n_concepts=network.schema.slots,
        n_tasks=shape.classes,
        c_extractor_arch=lambda output_dim: torch.nn.Sequential(shape.backbone()),
        c2y_layers=list(shape.head_layers),
        concept_map=groups,
        int_model_layers=[128, 128, 64, 64],
        initial_horizon=HORIZON + 1,
        horizon_rate=1,
        output_latent=for_policies,
        output_interventions=for_policies,
    )
    model._horizon_distr = lambda init, end: HORIZON
    return model, groups, batch


def authors_step(shape, metrics):
    from cem.models import intcbm

    model, _, batch = _authors_model(shape)
    measure = intcbm.compute_accuracy if metrics else lambda *_: ((0, 0, 0), (0, 0, 0))

    def loss():
        with mock.patch.object(intcbm, "compute_accuracy", measure):
            return model._run_step((batch.inputs, batch.target, batch.labels), 0, train=True)[0]

    return stepper(loss, model)


def authors_curve(shape, policy):
    from cem.interventions.coop import CooP
    from cem.interventions.optimal import GreedyOptimal

    model, groups, batch = _authors_model(shape, for_policies=True)
    kind = {"coop": CooP, "skyline": GreedyOptimal}[policy]
    chooser = kind(groups, model.eval(), shape.classes, num_groups_intervened=1, include_prior=False)

    @torch.no_grad()
    def curve():
        predicted, mask = model(batch.inputs)[0], torch.zeros_like(batch.labels)
        for _ in groups:
            with mock.patch.object(np, "Inf", np.inf, create=True):
                mask = torch.tensor(chooser(batch.inputs, predicted, batch.labels, batch.target, None, mask)[0]).float()

    return curve


def pytorch_concepts_step(shape):
    from torch_concepts import Annotations
    from torch_concepts.nn import ConceptEmbeddingModel

    _, _, batch = shape.build("cem")
    names = [f"c{slot}" for slot in range(sum(shape.widths))]
    model = ConceptEmbeddingModel(
        input_size=shape.features,
        annotations=Annotations(labels=[*names, "y"], cardinalities=[1] * len(names) + [shape.classes]),
        task_names="y",
        embedding_size=16,
        backbone=shape.backbone(),
        latent_size=shape.features,
    )

    def loss():
        logits = model(input=batch.inputs, query=[*names, "y"]).logits
        concepts, label = logits[:, : len(names)], logits[:, len(names) :]
        return F.cross_entropy(label, batch.target) + 5 * F.binary_cross_entropy_with_logits(concepts, batch.labels)

    return stepper(loss, model), sum(parameter.numel() for parameter in model.parameters())
