"""Any kind's preprocessing: as a model stores it, and as a source of training batches."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from coachable.inputs import base
from coachable.inputs.kinds import KINDS
from coachable.tables.table import Rows

Loader: TypeAlias = Callable[[Rows, np.random.Generator | None], NDArray[Any]]
"""Gives the batch for some rows. With a generator, the batch is augmented."""
_KEPT_BYTES = 2**27
"""Pictures that fit in this are decoded once, since a small network learns from one faster than it is read."""

if TYPE_CHECKING:
    Preprocessing: TypeAlias = base.Preprocessing
else:  # Pydantic needs the subclasses, to read each back as what it was.
    Preprocessing = Annotated[Union[*(kind.preprocessing for kind in KINDS.values())], Field(discriminator="kind")]


def training_loader(preprocessing: Preprocessing, inputs: base.Inputs, augmentation: str) -> Loader:
    load = preprocessing.loader(inputs)
    is_small = 4 * len(inputs) * math.prod(preprocessing.shape) <= _KEPT_BYTES
    if inputs.kind == "image" and is_small and augmentation in ("none", "shift"):
        load = _from_memory(load(np.arange(len(inputs)), None))
    if augmentation == "none":
        return lambda rows, _: load(rows, None)
    from coachable.features.augmentation import RandomChanges  # Importing torchvision takes seconds.

    return lambda rows, rng: load(rows, None if rng is None else RandomChanges(augmentation, rng))


def _from_memory(pictures: NDArray[Any]) -> base.Load:
    return lambda rows, augmentation: augmentation.shift(pictures[rows]) if augmentation else pictures[rows]
