"""The record of questioning cases."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coachable.asking.belief import Belief
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.rollout import Oracle, Policy, rollout
from coachable.nn import ConceptNetwork
from coachable.schema import Concept
from coachable.scoring.metrics import task_metric


@dataclass(frozen=True)
class Trace:
    """Each case after 0, 1, … T questions."""

    order: NDArray[np.int64]  # [N, T] the concepts asked
    decision_values: NDArray[np.float32]  # [N, T + 1] see `decision_function`
    labels: NDArray[np.int64]  # [N, T + 1]
    confidence: NDArray[np.float32]  # [N, T + 1] the probability of the label
    truth: NDArray[Any]  # [N]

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
    parts = []
    for start, answers, target in encoded.batches(belief, policy):
        order, outputs = [start.asked[:, :0].long()], [start.outputs]
        for concepts, state in rollout(start, policy, answers, target, questions):
            order.append(concepts.unsqueeze(1))
            outputs.append(state.outputs)
        stacked = torch.stack(outputs, 1)
        confidence, labels = stacked.softmax(2).max(2)
        decision_values = (
            labels.to(stacked.dtype) if stacked.shape[2] > 2 else decision_function(stacked)
        )  # One argmax is enough.
        parts.append([tensor.cpu().numpy() for tensor in (torch.cat(order, 1), decision_values, labels, confidence)])
    asked, values, labels_, confidences = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Trace(asked, values, labels_, confidences, encoded.target)
