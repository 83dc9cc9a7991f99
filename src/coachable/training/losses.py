"""The task and concept terms that every objective shares."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coachable.belief.answers import Answers
from coachable.nn import ConceptNetwork, Encoding
from coachable.schema import Schema
from coachable.settings import Settings


class Batch(NamedTuple):
    inputs: Tensor
    labels: Tensor  # [B, S]
    known: Tensor  # [B, S]
    answers: Tensor  # [B, S] what the simulated expert says: the labels, unless it errs
    target: Tensor  # [B]


class Losses(nn.Module):
    """Holds the weights of slots and classes, which come from the training labels."""

    negative_weight: Tensor  # [S]
    positive_weight: Tensor  # [S]
    class_weight: Tensor  # [K]

    def __init__(self, schema: Schema, settings: Settings, labels: Answers, target: Tensor) -> None:
        super().__init__()
        self.settings = settings
        numeric = torch.tensor([c.is_numeric for c in schema.concepts for _ in range(c.slots)], dtype=torch.bool)
        positives = (labels.values * labels.known).sum(0)
        rarity = (labels.known.sum(0) - positives).clamp_min(1) / positives.clamp_min(1)
        rarity, ones = torch.where(numeric, 1.0, rarity), torch.ones(schema.slots)
        weights = {"none": (ones, ones), "rarity": (rarity, rarity), "balanced": (ones, rarity)}
        self.register_buffer("negative_weight", weights[settings.concept_weighting][0].clone())
        self.register_buffer("positive_weight", weights[settings.concept_weighting][1].clone())

        class_weight = torch.ones(schema.outputs)
        if settings.class_weighting and not schema.target.is_numeric:
            class_weight = len(target) / schema.outputs / target.bincount(minlength=schema.outputs).clamp_min(1)
        self.register_buffer("class_weight", class_weight)

    def task(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Per case, [B]."""
        if target.is_floating_point():
            return (outputs.squeeze(1) - target).square()
        return F.cross_entropy(outputs, target, reduction="none") * self.class_weight[target]

    def concepts(self, network: ConceptNetwork, encoding: Encoding, batch: Batch) -> Tensor:
        """Per case, [B]: the mean over slots, to which a missing label adds nothing."""
        if not network.predicts_concepts:
            return batch.labels.new_zeros(len(batch.labels))
        weights = torch.where(batch.labels > 0.5, self.positive_weight, self.negative_weight) * batch.known
        return (network.slots.losses(encoding.scores, batch.labels) * weights).mean(1)

    def combined(self, network: ConceptNetwork, task: Tensor, concepts: Tensor) -> Tensor:
        """task + λ_concept·concepts, or the second paper's mean in which the target counts as one more slot."""
        if self.settings.average_terms:
            return (task + network.slots.count * concepts) / (1 + network.slots.count)
        return task + self.settings.concept_weight * concepts

    def penalty(self, network: ConceptNetwork) -> Tensor | float:
        return 0.0 if network.latent is None else self.settings.latent_penalty * network.latent.penalty()
