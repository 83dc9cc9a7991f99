"""Arrays as inputs, which reach the backbone as they are."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from coachable._utils.spelling import folded
from coachable.errors import InputError
from coachable.inputs.base import Augmentation, Digests, Inputs, Load, Preprocessing, View, digests_of, require_kind
from coachable.inputs.viewing import windowed
from coachable.tables.layout import Layout
from coachable.tables.memory import as_array
from coachable.tables.table import Rows, Table

_MOST_PLANES = 16


class ArrayPreprocessing(Preprocessing):
    kind: Literal["array"] = "array"
    shape: tuple[int, ...]

    def loader(self, inputs: Inputs) -> Load:
        arrays = require_kind(inputs, Arrays)

        def load(rows: Rows, augmentation: Augmentation | None) -> NDArray[Any]:
            batch = np.asarray(arrays.fetch(arrays.keys[rows]), dtype=np.float32)
            if batch.shape[1:] != self.shape:
                raise InputError(f"This model takes arrays of shape {self.shape}, not {batch.shape[1:]}.")
            if not np.isfinite(batch).all():
                row = arrays.keys[rows][np.isfinite(batch).reshape(len(batch), -1).all(1).argmin()]
                raise InputError(f"The input array at index {row} holds NaN or infinity.")
            return augmentation.shift(batch) if augmentation and not augmentation.crops and batch.ndim == 4 else batch

        return load


@dataclass(frozen=True)
class Arrays(Inputs):
    """`fetch` maps keys to a batch, so the arrays need not fit in memory."""

    fetch: Callable[[Rows], NDArray[Any]]
    keys: Rows

    kind = "array"
    preprocessing = ArrayPreprocessing
    wanted = "an array"
    is_reviewable = False

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        return cls(array.__getitem__, np.arange(len(array)))

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: Rows) -> Self:
        return replace(self, keys=self.keys[rows])

    @classmethod
    def from_table(cls, table: Table, layout: Layout) -> Self:
        objects = table.objects.get(folded(layout.input[0])) if layout.input else None
        if objects is None:
            raise InputError(f"This model takes arrays, and {table.name} holds none. Pass them in Python.")
        return cls(partial(_stacked, objects), table.positions)

    @classmethod
    def from_value(cls, value: Any, layout: Layout) -> Self | None:
        return cls.of(as_array(value)[None]) if hasattr(value, "__array__") else None

    @classmethod
    def from_values(cls, values: Any) -> Self | None:
        return cls.of(as_array(values)) if hasattr(values, "__array__") else None

    def digests(self) -> Digests:
        batches = (self.fetch(self.keys[start : start + 64]) for start in range(0, len(self), 64))
        return digests_of(np.asarray(array, dtype="<f4").tobytes() for batch in batches for array in batch)

    @property
    def default_backbone(self) -> str:
        return "small-cnn" if self._at(0).ndim == 3 else "mlp"

    def fit(self, config: Mapping[str, Any], image_size: int | None, whole_picture: bool = False) -> ArrayPreprocessing:
        return ArrayPreprocessing(shape=self._at(0).shape)

    def view(self, row: int) -> View:
        """A picture where the array has the shape of one, with channels first; else its values."""
        array = self._at(row)
        if array.ndim not in (2, 3):
            return View(values={f"[{index}]": f"{value:.4g}" for index, value in enumerate(array.ravel().tolist())})
        planes = array.reshape(-1, *array.shape[-2:])
        pixels = planes.transpose(1, 2, 0) if len(planes) == 3 else _tiled(planes[:_MOST_PLANES])
        return View(windowed(pixels), note=f"An array of {' × '.join(map(str, array.shape))}.")

    def _at(self, row: int) -> NDArray[Any]:
        return np.asarray(self.fetch(self.keys[[row]])[0])


def _tiled(planes: NDArray[Any]) -> NDArray[Any]:
    """The planes in a square grid, as one grey picture."""
    across = int(np.ceil(np.sqrt(len(planes))))
    padded = np.pad(planes, ((0, -len(planes) % across), (0, 0), (0, 0)), constant_values=planes.min())
    return np.block([list(line) for line in padded.reshape(-1, across, *planes.shape[1:])])[..., None]


def _stacked(objects: Any, rows: Rows) -> NDArray[Any]:
    arrays = [as_array(objects[row]) for row in rows.tolist()]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise InputError(f"The input arrays must have one shape, not {' and '.join(map(str, sorted(shapes)[:3]))}.")
    return np.stack(arrays)
