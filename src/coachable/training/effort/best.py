"""The effort `best`: a frozen and a fine-tuned model learn from all cases, and validation chooses between them."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import nn
from torch.nn import functional as F

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Tried
from coachable.data.cases import Data
from coachable.errors import InputError
from coachable.features.devices import best_device
from coachable.model.model import Model
from coachable.settings import Settings
from coachable.training.checkpoints import Checkpoint
from coachable.training.defaults import finetuning_epochs
from coachable.training.effort.adapting import has_pretrained

Fit = Callable[[Data, Settings, nn.Module | None, Checkpoint | None], tuple[Model, EncodedCases]]
"""Trains a model with the given settings, and returns it with its validation cases."""

_PICTURES_ON_A_CPU = 12_000
"""Cases × epochs of fine-tuning, unless two epochs are more."""


def with_effort(
    fit: Fit, data: Data, given: Settings, backbone: nn.Module | None, checkpoint: Checkpoint | None
) -> tuple[Model, EncodedCases]:
    """What `fit` gives for these settings, or with the effort `best` the better of its two models."""
    settings = given.resolved(data.preset)
    has_choice = backbone is None and has_pretrained(data, settings)
    if settings.effort == "best" and not has_choice:
        log.warning("The effort `best` has nothing to try: it needs a pretrained backbone.")
    if settings.effort != "best" or not has_choice or settings.finetune is not None:
        return fit(data, given, backbone, checkpoint)
    if settings.devices * settings.nodes > 1:
        raise InputError("The effort `best` runs on one device. Give what it chooses to a run on several.")

    log.info("First the backbone stays frozen.")
    frozen = fit(data, given, None, None)
    encoder, cases = frozen[0].encoder, len(data.train)
    epochs = finetuning_epochs(cases, encoder.has_images)
    if encoder.has_images and best_device(settings.accelerator).type == "cpu":
        epochs = min(epochs, max(_PICTURES_ON_A_CPU // cases, 2))
    stated = {"finetune": True, "epochs": settings.epochs or epochs, "image_size": frozen[0].settings.image_size}
    log.info("\nNow it is fine-tuned, for %d epochs.", stated["epochs"])
    tuned = fit(data, Settings.parse(given.model_dump(exclude_unset=True) | stated), None, checkpoint)

    name = encoder.backbone.architecture.name
    tried = [
        Tried(candidate=f"{kind} {name}", cases=cases, loss=_validation_loss(*own))
        for kind, own in (("frozen", frozen), ("fine-tuned", tuned))
    ]
    is_tuned = tried[1].loss < tried[0].loss
    model, val = tuned if is_tuned else frozen
    losses = " and ".join(f"{own.loss:.4f} {own.candidate.split()[0]}" for own in tried)
    log.info("The validation loss is %s. The best is the %s.", losses, tried[is_tuned].candidate)
    return replace(model, fitted=model.fitted.with_choices(tried=tuple(tried))), val


@torch.no_grad()
def _validation_loss(model: Model, val: EncodedCases) -> float:
    """Without answers: Brier's score, or the squared error of a standardised number."""
    outputs = torch.cat([state.outputs.cpu() for state, _, _ in val.batches(model.belief())])
    if (target := torch.tensor(val.target)).is_floating_point():
        return float((outputs[:, 0] - target).square().mean())
    return float((outputs.softmax(1) - F.one_hot(target, outputs.shape[1])).square().sum(1).mean())
