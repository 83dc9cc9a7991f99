"""The backbone's output for each case, and the ranks that a model gave the cases from it."""

import hashlib
import json
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from coachable.features import cache
from coachable.features.encoder import Encoder
from coachable.review.store.database import Store

Vector: TypeAlias = NDArray[np.float32]
Rank: TypeAlias = tuple[float, str | float, float | None]
"""A case's priority, and the model's label and its probability before any answer."""


class Features:
    """The stored features of one encoder. Models with the same encoder share them."""

    def __init__(self, store: Store, encoder: Encoder) -> None:
        identity = f"{cache.FORMAT_VERSION} {encoder.total_width} {encoder.identity()}"
        self.store, self.stamp = store, hashlib.sha256(identity.encode()).hexdigest()[:16]

    def get(self, number: int) -> Vector | None:
        return self._where(f"number = {number:d}").get(number)

    def latest(self, most: int) -> dict[int, Vector]:
        """Of the last cases in the queue that have them."""
        return self._where(f"queued ORDER BY number DESC LIMIT {most:d}")

    def undecided(self, after: int, most: int) -> dict[int, Vector]:
        """Of the ranked cases without a decision, from a case number on."""
        return self._where(f"+state = 'open' AND number > {after:d} ORDER BY number LIMIT {most:d}")

    def _where(self, condition: str) -> dict[int, Vector]:
        query = f"SELECT number, vector FROM features JOIN cases USING (number) WHERE stamp = ? AND {condition}"
        return {number: np.frombuffer(vector, dtype="<f4") for number, vector in self.store.rows(query, self.stamp)}

    def save(self, vectors: Mapping[int, Vector], ranks: Mapping[int, Rank]) -> None:
        with self.store.transaction(durable=False) as database:  # Both can be computed again.
            database.executemany(
                "INSERT OR REPLACE INTO features VALUES (?, ?, ?)",
                [(number, self.stamp, vector.astype("<f4").tobytes()) for number, vector in vectors.items()],
            )
            database.executemany(
                "UPDATE cases SET priority = ?, label = ?, probability = ?, problem = NULL WHERE number = ?",
                [(priority, json.dumps(label), probability, n) for n, (priority, label, probability) in ranks.items()],
            )
