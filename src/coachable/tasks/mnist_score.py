"""MNIST-Score: the structure of Gao and Ah Chuen's knee x-rays, made of MNIST's digits.

One picture shows ten small, noisy digits from 0 to 3. They are the grades, and the target is their sum plus noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from coachable.data.cases import Cases, Data
from coachable.inputs.arrays import Arrays
from coachable.options import ConceptOptions
from coachable.tasks import mnist
from coachable.tasks.building import LATENT_UNITS_PRESET, cases_of, data_of

ALL_GRADES = tuple(range(10))
INCOMPLETE_GRADES = (0, 1, 2, 5, 6, 7)
"""The places of the paper's "No Tibia"."""
SIZES = {"train": 3000, "val": 1000, "test": 5000}
PRESET = {**LATENT_UNITS_PRESET, "backbone": "small-cnn", "batch_size": 64}

_GRADE_SHARES = (0.4, 0.3, 0.2, 0.1)
_CORRELATION = 0.3
"""Between any two grades before rounding, through a severity that they share."""
_SCORE_NOISE = 1.0
_DIGIT_PIXELS = 8
_PIXEL_NOISE = 0.2
"""It gives a CBM on all ten grades about the paper's concept RMSE on validation cases."""


def read(folder: Path, grades: Sequence[int]) -> Data:
    rng = np.random.default_rng(42)
    splits = {split: _scores(split, *pool, grades, rng) for split, pool in mnist.pools(folder, rng).items()}
    describe = {f"grade_{grade + 1}": ConceptOptions(kind="ordinal", values=("0", "1", "2", "3")) for grade in grades}
    describe["score"] = ConceptOptions(kind="continuous")
    return replace(data_of(splits, "score", describe), preset=PRESET)


def _scores(
    split: str, images: NDArray[np.uint8], digits: NDArray[np.uint8], shown: Sequence[int], rng: np.random.Generator
) -> Cases:
    import torch  # Here, so that `inspect` does not wait for it.

    count = SIZES[split]
    shared, own = rng.normal(size=(count, 1)), rng.normal(size=(count, len(ALL_GRADES)))
    severity = np.sqrt(_CORRELATION) * shared + np.sqrt(1 - _CORRELATION) * own
    grades = np.digitize(severity, scipy.special.ndtri(np.cumsum(_GRADE_SHARES)[:-1]))  # [N, 10]
    labels = pd.DataFrame({f"grade_{grade + 1}": grades[:, grade] for grade in shown})
    labels["score"] = (grades.sum(1) + rng.normal(0, _SCORE_NOISE, count)).round(2)

    drawn = np.empty_like(grades)
    for grade in range(len(_GRADE_SHARES)):
        drawn[grades == grade] = rng.choice(np.flatnonzero(digits == grade), (grades == grade).sum())
    small = torch.nn.AdaptiveAvgPool2d(_DIGIT_PIXELS)(torch.tensor(images[drawn]) / 255).numpy()  # [N, 10, 8, 8]
    pictures = np.block([[small[:, [5 * row + column]] for column in range(5)] for row in range(2)])
    noisy = pictures + rng.normal(0, _PIXEL_NOISE, pictures.shape)
    return cases_of(split, labels, Arrays.of(noisy.astype(np.float32)))
