"""The record of questioning cases."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.rollout import Oracle, Policy, rollout
from coachable.asking.state import State
from coachable.belief import Belief
from coachable.belief.answers import Answers
from coachable.nn import ConceptNetwork
from coachable.schema import Concept
from coachable.scoring.metrics import task_metric


@dataclass(frozen=True)
class Trace:
    """Each case after 0, 1, … T questions."""

    order: NDArray[np.int64]  # [N, T] the concepts asked; one of a panel's stands for all of them
    decision_values: NDArray[np.float32]  # [N, T + 1] see `decision_function`
    labels: NDArray[np.int64]  # [N, T + 1]
    confidence: NDArray[np.float32]  # [N, T + 1] the probability of the label
    truth: NDArray[Any]  # [N]
    certainty: NDArray[np.float32]  # [N, T + 1] see `State.decision`
    unfamiliar: NDArray[np.bool_]  # [N]
    none_of_these: NDArray[np.float32]  # [N, T + 1]

    def take(self, rows: NDArray[Any]) -> "Trace":
        return Trace(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence["Trace"]) -> "Trace":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def curve(self, target: Concept) -> NDArray[np.float64]:
        return task_metric(target, self.decision_values, self.truth)


def decision_function(outputs: Tensor) -> Tensor:
    """What the metric reads from outputs [..., K]: the number, the log-odds of two classes, or the class."""
    if outputs.shape[-1] > 2:
        return outputs.argmax(-1).to(outputs.dtype)
    return outputs[..., 0] if outputs.shape[-1] == 1 else outputs[..., 1] - outputs[..., 0]


@torch.no_grad()
def trace(
    network: ConceptNetwork,
    belief: Belief,
    policy: Policy | Oracle,
    encoded: EncodedCases,
    questions: int | None = None,
) -> Trace:
    questions = network.slots.concepts if questions is None else min(questions, network.slots.concepts)

    def steps(start: State, answers: Answers, target: Tensor) -> Iterator[tuple[Tensor, State]]:
        return rollout(start, policy, answers, target, questions)

    return _traced(belief, policy, encoded, steps)


@torch.no_grad()
def first_and_last(belief: Belief, policy: Policy | Oracle, encoded: EncodedCases) -> Trace:
    """After no question, after one, and after all, which needs no policy."""

    def steps(start: State, answers: Answers, target: Tensor) -> Iterator[tuple[Tensor, State]]:
        for concepts, state in rollout(start, policy, answers, target, min(start.asked.shape[1], 1)):
            yield from ((concepts, state), (concepts, start.after_all(start.impact(answers))))

    return _traced(belief, policy, encoded, steps)


def _traced(
    belief: Belief,
    policy: Policy | Oracle,
    encoded: EncodedCases,
    steps: Callable[[State, Answers, Tensor], Iterator[tuple[Tensor, State]]],
) -> Trace:
    parts = []
    for start, answers, target in encoded.batches(belief, policy):
        order, found = [start.asked[:, :0].long()], [(start.outputs, *start.decision, start.none_of_these)]
        for concepts, state in steps(start, answers, target):
            order.append(concepts.unsqueeze(1))
            found.append((state.outputs, *state.decision, state.none_of_these))
        outputs, labels, certainty, none = (torch.stack(column, 1) for column in zip(*found, strict=True))
        confidence = outputs.softmax(2).gather(2, labels.unsqueeze(2)).squeeze(2) * (1 - none)
        values = labels.to(outputs.dtype) if outputs.shape[2] > 2 else decision_function(outputs)
        columns = (torch.cat(order, 1), values, labels, confidence, target, certainty, start.unfamiliar, none)
        parts.append(Trace(*(tensor.cpu().numpy() for tensor in columns)))
    return Trace.joined(parts)
