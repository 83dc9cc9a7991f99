"""`load`: from a model folder to a model that is ready for work."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from torch import nn

from coachable._utils.console import log
from coachable.asking.stopping import Guarantee
from coachable.errors import InputError
from coachable.model import storage
from coachable.model.consistency import require_consistent
from coachable.model.model import Model
from coachable.scoring.guarantee import with_stopping_rule


def load(folder: str | PathLike[str], *, backbone: nn.Module | None = None, device: str | None = None) -> Model:
    """Open a model folder, with its records if they lie beside it. It needs no network, training data or Lightning.

    Args:
        folder: As `Model.save` or `coachable train` wrote it.
        backbone: If the model was trained with your own backbone, a module of the same structure to take its weights.
        device: Such as "cpu" or "cuda". By default, the best one that is there.

    Returns:
        The model.

    Raises:
        InputError: If the folder holds no model, is damaged, or comes from a newer release, or if the records
            beside it are another model's.

    Example:
        >>> import coachable
        >>> model.save("my-model")
        >>> coachable.load("my-model").schema == model.schema
        True
    """
    manifest, encoder, network, fitted, records = storage.read(Path(folder), backbone, device)
    model = Model(
        manifest.settings, manifest.layout, encoder, network, fitted, manifest.history, records, kept=manifest.examples
    )
    if (rule := model.fitted.choices.stopping) and rule.reliabilities is None:
        model = _calibrated_again(model, rule.guarantee)
    require_consistent(model, Path(folder))
    return model


def _calibrated_again(model: Model, guarantee: Guarantee) -> Model:
    """A threshold holds only for the belief that it was calibrated with."""
    try:
        coarse = bool(model.records and model.records.is_coarse)
        val, calibration = (model.as_known(model.split(name), coarse).encoded for name in ("val", "calibration"))
        return replace(model, fitted=with_stopping_rule(model.fitted, val, calibration, guarantee))
    except InputError as problem:
        log.warning("The guarantee is withdrawn, since it cannot be calibrated for this release. %s", problem.args[0])
        return replace(model, fitted=model.fitted.with_choices(stopping=None))
