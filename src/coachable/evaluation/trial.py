"""Cases with their answers at hand, and the record of questioning them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coachable.asking.answers import Answers
from coachable.asking.chance import Seeds, reseeded, seeds_of
from coachable.asking.experts import sometimes_wrong
from coachable.asking.rollout import Oracle, Policy, rollout
from coachable.asking.state import State
from coachable.asking.tuning import Tuning
from coachable.asking.weighing import Weighing
from coachable.data.cases import Cases
from coachable.data.labels import concept_slots, targets
from coachable.data.table import Rows
from coachable.evaluation.metrics import task_metric
from coachable.nn import ConceptNetwork, Encoding
from coachable.schema import Concept, Schema

CHUNK_NUMBERS = 2**22
"""Cases are taken in chunks whose largest tensor holds about this many numbers, which suits a CPU's cache."""


@dataclass(frozen=True)
class Trial:
    features: NDArray[np.float32]  # [N, F]
    seeds: Seeds
    answers: NDArray[np.float32]  # [N, S] what the expert says when asked; NaN is "can't tell"
    target: NDArray[np.float32] | NDArray[np.int64]

    @classmethod
    def of(cls, cases: Cases, schema: Schema, features: NDArray[np.float32]) -> "Trial":
        """With the cases' labels as the answers."""
        labels, target = concept_slots(cases.table, schema), targets(cases.table, schema.target)
        return cls(features, seeds_of(cases.ids), labels, target)

    @classmethod
    def unlabelled(cls, ids: Sequence[str], schema: Schema, features: NDArray[np.float32]) -> "Trial":
        nothing = np.full((len(ids), schema.slots), np.nan, dtype=np.float32)
        return cls(features, seeds_of(ids), nothing, np.zeros(len(ids), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.seeds)

    def take(self, rows: Rows | slice) -> "Trial":
        return Trial(self.features[rows], self.seeds[rows], self.answers[rows], self.target[rows])

    def sample(self, most: int) -> "Trial":
        """At most this many cases, the same ones every time."""
        return self if len(self) <= most else self.take(np.sort(np.argsort(reseeded(self.seeds, "sample"))[:most]))

    def drawn(self, draw: str, wrong: float, schema: Schema, tuning: Tuning) -> "Trial":
        """With fresh chance for random policies, and each answer wrong at this rate."""
        seeds = reseeded(self.seeds, draw)
        answers = sometimes_wrong(schema, self.answers, wrong, seeds, tuning.choices.amounts)
        return replace(self, seeds=seeds, answers=answers)

    @torch.no_grad()
    def encoding(self, network: ConceptNetwork) -> Encoding:
        return network.encode(torch.tensor(self.features, device=network.device))

    def chunks(self, network: ConceptNetwork, policy: object = None) -> Iterator["Trial"]:
        """A policy that weighs more candidates than there are concepts says so in `candidates`."""
        slots, size, width = network.head.first.weight.shape
        candidates = getattr(policy, "candidates", network.slots.concepts)
        per_case = max(candidates * max(width, network.schema.outputs, 32), slots * size * 4)
        rows = max(1, CHUNK_NUMBERS // per_case)
        return (self.take(slice(start, start + rows)) for start in range(0, len(self), rows))

    def opened(self, network: ConceptNetwork, weighing: Weighing) -> tuple[State, Answers, Tensor]:
        """The state before any question, with the answers and the target on its device."""
        state = State.start(network, weighing, self.encoding(network), self.seeds)
        return (
            state,
            Answers.of(self.answers).to(network.device),
            torch.tensor(self.target, device=network.device),
        )

    def predicted(self, network: ConceptNetwork) -> NDArray[np.float32]:
        """The model's own answers, [N, S]."""
        return np.concatenate([chunk.encoding(network).predicted.cpu().numpy() for chunk in self.chunks(network)])


@dataclass(frozen=True)
class Trace:
    """Each case after 0, 1, … T questions."""

    order: NDArray[np.int64]  # [N, T] the concepts asked
    verdicts: NDArray[np.float32]  # [N, T + 1] see `verdict`
    labels: NDArray[np.int64]  # [N, T + 1]
    confidence: NDArray[np.float32]  # [N, T + 1] the probability of the label
    truth: NDArray[Any]  # [N]

    def curve(self, target: Concept) -> NDArray[np.float64]:
        return task_metric(target, self.verdicts, self.truth)


def verdict(outputs: Tensor) -> Tensor:
    """What the metric reads from outputs [..., K]: the number, the log-odds of two classes, or the class."""
    if outputs.shape[-1] > 2:
        return outputs.argmax(-1).to(outputs.dtype)
    return outputs[..., 0] if outputs.shape[-1] == 1 else outputs[..., 1] - outputs[..., 0]


@torch.no_grad()
def trace(
    network: ConceptNetwork,
    weighing: Weighing,
    policy: Policy | Oracle,
    trial: Trial,
    questions: int | None = None,
) -> Trace:
    questions = network.slots.concepts if questions is None else min(questions, network.slots.concepts)
    parts = []
    for chunk in trial.chunks(network, policy):
        start, answers, target = chunk.opened(network, weighing)
        order, outputs = [start.asked[:, :0].long()], [start.outputs]
        for concepts, state in rollout(start, policy, answers, target, questions):
            order.append(concepts.unsqueeze(1))
            outputs.append(state.outputs)
        stacked = torch.stack(outputs, 1)
        confidence, labels = stacked.softmax(2).max(2)
        verdicts = labels.to(stacked.dtype) if stacked.shape[2] > 2 else verdict(stacked)  # One argmax is enough.
        parts.append([tensor.cpu().numpy() for tensor in (torch.cat(order, 1), verdicts, labels, confidence)])
    asked, verdicts_, labels_, confidences = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Trace(asked, verdicts_, labels_, confidences, trial.target)
