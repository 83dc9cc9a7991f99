"""Bottlenecks: modules from features [B, F] to an `Encoding`, with `size` numbers per slot."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coachable.errors import InputError, suggestion
from coachable.nn.encoding import Encoding
from coachable.nn.slots import Slots
from coachable.settings import Settings

_BY_NAME: dict[str, type["Bottleneck"]] = {}


class Bottleneck(nn.Module):
    """The base class of bottlenecks. Its subclasses' `forward` takes features [B, F] and returns an `Encoding`.

    After `class Mine(Bottleneck, name="mine")`, settings can say `bottleneck="mine"`.

    Args:
        features: F, the number of features per case.
        slots: How the slots group into concepts. `slots.predict` turns scores into predicted answers.
        settings: The settings of the model.

    Attributes:
        size: m, the length of each slot's vector.

    Raises:
        InputError: A subclass takes the name of a built-in bottleneck.
    """

    size = 1

    def __init__(self, features: int, slots: Slots, settings: Settings) -> None:
        super().__init__()
        self.slots = slots

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        if name in _BY_NAME and _BY_NAME[name].__module__ == __name__:
            raise InputError(f"{name!r} is a built-in bottleneck. Give yours another name.")
        if name is not None:
            _BY_NAME[name] = cls


def bottleneck_named(name: str) -> type[Bottleneck]:
    """The class that was defined with this name. An unknown name raises `InputError`."""
    if name not in _BY_NAME:
        hint = "If it is your own, first import the module that defines it."
        raise InputError(f"Unknown bottleneck {name!r}. {suggestion(name, _BY_NAME)} {hint}")
    return _BY_NAME[name]


class EmbeddingBottleneck(Bottleneck, name="embedding"):
    """Two embeddings per slot, mixed by the slot's prediction (CEM; IntCEM §2). All slots share one scorer."""

    def __init__(self, features: int, slots: Slots, settings: Settings) -> None:
        super().__init__(features, slots, settings)
        self.size = size = settings.embedding_size
        self.positive = nn.Linear(features, slots.count * size)
        self.negative = nn.Linear(features, slots.count * size)
        self.scorer = nn.Linear(2 * size, 1)

    def forward(self, features: Tensor) -> Encoding:
        positive, negative = (
            F.leaky_relu(layer(features), inplace=True).unflatten(1, (-1, self.size))
            for layer in (self.positive, self.negative)
        )
        on, off = self.scorer.weight.view(2, self.size)
        scores = positive @ on + negative @ off + self.scorer.bias
        scores = scores.to(self.scorer.bias.dtype)  # Full precision under autocast.
        predicted = self.slots.predict(scores)
        return Encoding(scores, predicted, predicted, negative, positive - negative, features[:, :0])


class ProbabilityBottleneck(Bottleneck, name="probability"):
    """One probability or standardised number per slot, which an answer overwrites (Koh et al.'s CBM)."""

    def __init__(self, features: int, slots: Slots, settings: Settings) -> None:
        super().__init__(features, slots, settings)
        self.scorer = nn.Linear(features, slots.count)

    def forward(self, features: Tensor) -> Encoding:
        scores = self.scorer(features).to(self.scorer.bias.dtype)
        predicted = self.slots.predict(scores)
        origin = scores.new_zeros(*scores.shape, 1)
        return Encoding(scores, predicted, predicted, origin, origin + 1, features[:, :0])


class LogitBottleneck(Bottleneck, name="logit"):
    """One logit per slot. The answer no sets it to its 5th percentile, and yes to its 95th (IntCEM §6.7.1).

    During training the percentiles are running averages; `set_anchors` makes them exact afterwards.
    """

    anchors: Tensor  # [2, S]
    momentum = 0.1

    def __init__(self, features: int, slots: Slots, settings: Settings) -> None:
        super().__init__(features, slots, settings)
        self.scorer = nn.Linear(features, slots.count)
        self.register_buffer("anchors", torch.tensor([[0.0], [1.0]]).repeat(1, slots.count))

    def forward(self, features: Tensor) -> Encoding:
        scores = self.scorer(features).to(self.scorer.bias.dtype)
        if self.training:
            self.set_anchors(scores, self.momentum)
        low, high = self.anchors.clone()
        span = (high - low).clamp_min(1e-3)
        origin, direction = (row.expand_as(scores).unsqueeze(-1) for row in (low, span))
        position = (scores - low) / span
        return Encoding(scores, self.slots.predict(scores), position, origin, direction, features[:, :0])

    @torch.no_grad()
    def set_anchors(self, scores: Tensor, weight: float = 1.0) -> None:
        """Move the anchors towards the percentiles of these scores. Numeric slots keep 0 and 1."""
        percentiles = scores.float().quantile(self.anchors.new_tensor([0.05, 0.95]), dim=0)
        self.anchors.lerp_(torch.where(self.slots.numeric, self.anchors, percentiles), weight)


class NoBottleneck(Bottleneck, name="none"):
    """The black box: the head reads the features as latent units, and answers move nothing."""

    def forward(self, features: Tensor) -> Encoding:
        nothing = features.new_zeros(len(features), self.slots.count)
        return Encoding(nothing, nothing, nothing, nothing[..., None], nothing[..., None], features)


class LatentUnits(nn.Module):
    """Unsupervised units beside the concepts: ReLU(W·ReLU(s) + b) (Gao and Ah Chuen, Eq. 2)."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.units = nn.Linear(features, width)
        self.layer = nn.Linear(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.layer(F.relu(self.units(features))))

    def penalty(self) -> Tensor:
        """½(‖W‖² + ‖b‖²): times λ, the same as Adam's weight decay on that layer alone."""
        return (self.layer.weight.square().sum() + self.layer.bias.square().sum()) / 2
