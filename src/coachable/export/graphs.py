"""The encoder and the dialogue as modules of plain tensors, for one case. They run the model's own code."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from coachable.asking.dialogue import Procedure
from coachable.asking.prediction import held_values
from coachable.asking.rollout import choose
from coachable.asking.state import State
from coachable.belief.answers import Answers
from coachable.features.encoder import Encoder

STATUSES = ("open", "decided", "referred")


class EncoderGraph(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.backbone = encoder, encoder.backbone

    def forward(self, input: Tensor) -> Tensor:
        """From one preprocessed input, or from one text's windows of token ids, to the features, [1, F]."""
        features = self.encoder.of_tensor(input)
        if input.is_floating_point():
            return features
        tokens = (input >= 0).sum(1, keepdim=True).clamp_min(1)
        return (features * tokens).sum(0, keepdim=True) / tokens.sum()


class DialogueGraph(nn.Module):
    def __init__(self, procedure: Procedure) -> None:
        super().__init__()
        self.procedure, self.network = procedure, procedure.belief.network

    def state(self, features: Tensor, answers: Tensor, asked: Tensor) -> State:
        """`answers` are slots, [1, S], with NaN where nothing is known."""
        start = State.start(self.procedure.belief, features, np.zeros(1, dtype=np.uint64), features.new_ones(1))
        is_open = answers.isnan()
        given = Answers(answers.masked_fill(is_open, 0), (~is_open).float())
        return replace(start.after_all(start.impact(given)), asked=asked)

    def forward(self, features: Tensor, answers: Tensor, asked: Tensor) -> dict[str, Tensor]:
        state, rule = self.state(features, answers, asked), self.procedure.rule
        target, (label, certainty), questions = state.schema.target, state.decision, asked.sum(1)
        slots, concepts = held_values(state)
        question = choose(state, self.procedure.policy(state)).masked_fill(questions == asked.shape[1], -1)
        status = torch.zeros_like(label)
        if rule:
            status = status.masked_fill(questions >= rule.budget, 2).masked_fill(certainty >= rule.threshold, 1)
        found = {"concepts": concepts, "slots": slots, "question": question, "unfamiliar": state.unfamiliar}
        if not target.is_numeric:
            return {"label": label, "target": state.outputs.softmax(1), **found, "status": status}
        margin = state.posterior.margin(state.sums)
        interval = {} if margin is None else {"margin": margin * target.std}
        return {"target": state.outputs * target.std + target.mean, **interval, **found, "status": status}
