"""How an image model holds up when its pictures change a little, as they do between devices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from coachable.belief.decision import CONFIDENT
from coachable.errors import InputError
from coachable.evaluation.experiment import Experiment
from coachable.inputs.images import ImagePreprocessing
from coachable.scoring.trace import trace
from coachable.tables.table import Rows

MOST_CASES = 600
_QUESTIONS = 3
_TINT = np.array([0.85, 1.05, 1.15])[:, None, None]

Change = Callable[[NDArray[Any], np.random.Generator], NDArray[Any]]
CHANGES: dict[str, Change] = {
    "unchanged": lambda picture, _: picture,
    "blur": lambda picture, _: gaussian_filter(picture, 0.01 * picture.shape[-1], axes=(1, 2)),
    "tint": lambda picture, _: picture * _TINT,
    "noise": lambda picture, rng: picture + rng.normal(0, 12 / 255, picture.shape),
}
"""Of a picture as the backbone sees it, [3, height, width], with black at 0 and white at 1."""


@dataclass(frozen=True)
class Robustness:
    change: str
    cases: int
    unfamiliar: float
    """The share of the cases that are flagged."""
    curve: list[float]
    """The metric over the first questions."""
    sure_and_wrong: float | None
    """The share that are wrong at a probability of 95% or more before any question. None for a number."""


def robustness(experiment: Experiment, policy: str) -> list[Robustness]:
    """On a sample of the cases. The backbone runs again for each change."""
    model = experiment.model
    rows = np.sort(np.argsort(experiment.labelled.seeds, kind="stable")[:MOST_CASES])
    inputs, answered, found = experiment.cases.inputs.take(rows), experiment.drawn().take(rows), []
    if not isinstance(preprocessing := model.encoder.preprocessing, ImagePreprocessing):
        raise InputError(f"Blur, tint and noise are changes of images, and this model takes {inputs.kind}.")
    load = preprocessing.loader(inputs)
    mean, std = (np.array(values)[:, None, None] for values in (preprocessing.mean, preprocessing.std))
    for name, change in CHANGES.items():

        def changed(batch: Rows, _: object, change: Change = change) -> NDArray[np.float32]:
            pictures, rng = load(batch, None) * std + mean, np.random.default_rng(batch[0])
            # A deep image may reach beyond black and white, and keeps what it has there.
            altered = [change(picture, rng).clip(min(picture.min(), 0), max(picture.max(), 1)) for picture in pictures]
            return np.asarray((np.stack(altered) - mean) / std, dtype=np.float32)

        cases = replace(answered, features=model.encoder.encoded(inputs, changed, np.arange(len(rows))))
        traced = trace(model.network, experiment.belief, experiment.policies[policy], cases, _QUESTIONS)
        is_sure_and_wrong = (traced.confidence[:, 0] >= CONFIDENT) & (traced.labels[:, 0] != traced.truth)
        share = None if model.schema.target.is_numeric else float(is_sure_and_wrong.mean())
        curve = traced.curve(model.schema.target).tolist()
        found.append(Robustness(name, len(rows), float(traced.unfamiliar.mean()), curve, share))
    return found
