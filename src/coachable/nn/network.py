"""The cheap half of a model: from a backbone's features to the label."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from coachable.nn.bottlenecks import LatentUnits, bottleneck_named
from coachable.nn.encoding import Encoding
from coachable.nn.heads import Head, PolicyNetwork
from coachable.nn.slots import Slots
from coachable.schema import Schema
from coachable.settings import Settings


class ConceptNetwork(nn.Module):
    """Bottleneck, optional latent units, head and optional policy, composed as the settings say.

    Args:
        schema: The concepts and the target.
        features: F, the number of features that the backbone gives.
        settings: Resolved settings, which choose the parts and their sizes.

    Raises:
        InputError: The settings name an unknown bottleneck.
    """

    feature_mean: Tensor
    feature_std: Tensor

    def __init__(self, schema: Schema, features: int, settings: Settings) -> None:
        super().__init__()
        self.schema = schema
        self.used = slice(settings.skipped_features or 0, features)
        features -= self.used.start
        self.predicts_concepts = settings.bottleneck != "none"
        self.register_buffer("feature_mean", torch.zeros(features))
        self.register_buffer("feature_std", torch.ones(features))
        self.dropout = nn.Dropout(settings.dropout)

        self.slots = Slots(schema, softmax=settings.categorical == "softmax")
        self.bottleneck = bottleneck_named(settings.bottleneck)(features, self.slots, settings)
        self.latent = LatentUnits(features, settings.latent_units) if settings.latent_units else None
        self.latent_width = settings.latent_units if self.predicts_concepts else features

        shape = (self.slots, self.bottleneck.size, self.latent_width)
        activation = nn.ReLU if settings.activation == "relu" else nn.LeakyReLU
        self.head = Head(*shape, [*settings.head_layers, schema.outputs], activation)
        has_policy = settings.objective == "intervention-aware" and settings.learn_policy
        self.policy = PolicyNetwork(*shape, settings.policy_layers) if has_policy else None

    @property
    def has_side_channel(self) -> bool:
        """Whether more than one number per slot reaches the head."""
        return self.bottleneck.size > 1 or self.latent_width > 0

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.feature_mean.device

    def encode(self, features: Tensor) -> Encoding:
        """Standardise the features, and run the bottleneck and the latent units.

        Args:
            features: [B, F] The backbone's output.

        Returns:
            The encoding before any answer.
        """
        features = self.dropout((features[:, self.used] - self.feature_mean) / self.feature_std)
        encoding: Encoding = self.bottleneck(features)
        return encoding if self.latent is None else replace(encoding, latent=self.latent(features))

    def forward(self, features: Tensor) -> Tensor:
        """Predict the target without answers.

        Args:
            features: [B, F] The backbone's output.

        Returns:
            [B, K] Class logits, or the standardised target.
        """
        encoding = self.encode(features)
        outputs: Tensor = self.head(encoding.vectors(), encoding.latent)
        return outputs
