"""A split as batches. Order, augmentation and wrong answers follow from the seed and the epoch alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from coachable.asking.seeds import Seeds, reseeded
from coachable.asking.simulated_experts import sometimes_wrong
from coachable.belief.answers import Answers
from coachable.features.preprocessing import Loader
from coachable.schema import Schema
from coachable.settings import Settings
from coachable.tables.table import Rows
from coachable.training.losses import Batch

Request: TypeAlias = tuple[int, Rows]
"""An epoch, and the rows of one of its batches."""


@dataclass(frozen=True)
class Examples(Dataset[Batch]):
    load: Loader
    labels: NDArray[np.float32]  # [N, S], NaN where missing
    target: NDArray[np.float32] | NDArray[np.int64]
    seeds: Seeds

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Rows) -> Batch:
        return self.batch(rows)

    def batch(self, rows: Rows, rng: np.random.Generator | None = None) -> Batch:
        labels = Answers.of(self.labels[rows])
        inputs, target = torch.from_numpy(self.load(rows, rng)), torch.from_numpy(self.target[rows])
        return Batch(inputs, labels.values, labels.known, labels.values, target)


class TrainingBatches(Dataset[Batch]):
    def __init__(self, examples: Examples, schema: Schema, settings: Settings) -> None:
        self.examples, self.schema, self.settings = examples, schema, settings

    def __getitem__(self, request: Request) -> Batch:
        epoch, rows = request
        batch = self.examples.batch(rows, np.random.default_rng([self.settings.seed, epoch, rows[0]]))
        if not (rate := self.settings.wrong_answers):
            return batch
        seeds = reseeded(self.examples.seeds[rows], f"{self.settings.seed} {epoch}")
        answers = sometimes_wrong(self.schema, self.examples.labels[rows], rate, seeds)
        return batch._replace(answers=Answers.of(answers).values)


class Schedule:
    """One rank's batches in the present epoch. Every case comes once, and no batch has fewer than two."""

    def __init__(self, cases: int, settings: Settings) -> None:
        self.cases, self.seed = cases, settings.seed
        self.ranks = settings.devices * settings.nodes
        self.steps = max(1, min(-(-cases // settings.batch_size), cases // (2 * self.ranks)))
        self.rank = self.epoch = 0

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Request]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self.cases)
        return ((self.epoch, rows[self.rank :: self.ranks]) for rows in np.array_split(order, self.steps))


def loading(batches: Dataset[Batch], requests: Iterable[Any], workers: int, device: torch.device) -> DataLoader[Batch]:
    return DataLoader(
        batches,
        batch_size=None,
        sampler=requests,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,  # Other ways cannot pass on a closure.
        generator=torch.Generator(),
        collate_fn=lambda batch: batch,
        pin_memory=device.type == "cuda",
    )
