"""The encoder and the dialogue as modules of plain tensors, for one case. They run the model's own code."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from coachable.asking.dialogue import Procedure
from coachable.asking.prediction import held_values, intervals
from coachable.asking.rollout import choose
from coachable.asking.state import State
from coachable.belief.answers import Answers
from coachable.export.windows import Windows
from coachable.features.encoder import Encoder
from coachable.features.mixed import MixedEncoder, parts_of
from coachable.inputs.text import TextPreprocessing

STATUSES = ("open", "decided", "referred")


class InputGraph(nn.Module):
    """From one preprocessed input, or one text's token ids, to its features, [1, F]."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.backbone, how = encoder, encoder.backbone, encoder.preprocessing
        self.windows = Windows(how) if isinstance(how, TextPreprocessing) else None

    def example(self) -> Tensor:
        how = self.encoder.preprocessing
        if isinstance(how, TextPreprocessing):  # Tracing would fix a size of 1.
            return torch.zeros(2, how.tokens + 1, dtype=torch.int64)
        return torch.zeros(1, *how.shape)

    def forward(self, input: Tensor) -> Tensor:
        if self.windows is None:
            return self.encoder.of_tensor(input)
        windows, shares = self.windows(input)
        return torch.sum(self.encoder.of_tensor(windows) * shares, 0, keepdim=True)


class EncoderGraph(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.each = encoder, [InputGraph(part) for part, _ in parts_of(encoder)]
        self.parts, self.backbone = nn.ModuleList(self.each), encoder.backbone

    def example(self) -> dict[str, Tensor]:
        """The graph's inputs by name. Of several, `given` says which the case has."""
        if not isinstance(self.encoder, MixedEncoder):
            return {"input": self.each[0].example()}
        inputs = {f"input_{position}": part.example() for position, part in enumerate(self.each)}
        return inputs | {"given": torch.ones(1, len(inputs), dtype=torch.bool)}

    def forward(self, *inputs: Tensor) -> Tensor:
        encoded: list[Tensor] = [part(input) for part, input in zip(self.parts, inputs, strict=False)]
        if not isinstance(self.encoder, MixedEncoder):
            return encoded[0]
        features, fills = list[Tensor](), self.encoder.backbone.module.fills
        for own, given, fill, branch in zip(encoded, inputs[-1].split(1, 1), fills, self.encoder.branches, strict=True):
            features += [torch.where(given, own, fill), *[(~given).float()] * branch.gaps]
        return torch.cat(features, 1)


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
        target, (label, certainty), questions = state.schema.target, state.decision, state.questions_asked
        slots, concepts = held_values(state)
        question = choose(state, self.procedure.policy(state)).masked_fill(asked.all(1), -1)
        status = torch.zeros_like(label)
        if rule:
            status = status.masked_fill(questions >= rule.budget, 2).masked_fill(certainty >= rule.threshold, 1)
            status = status.masked_fill(state.awaited.any(1), 0)
        found = {"concepts": concepts, "slots": slots, "question": question, "unfamiliar": state.unfamiliar}
        if not target.is_numeric:
            probabilities = state.outputs.softmax(1)
            return {
                "label": label,
                "target": probabilities,
                **found,
                "status": status,
                "none_of_these": state.none_of_these,
            }
        margin, ends = state.posterior.margin(state.sums), intervals(state)
        width = {} if margin is None else {"margin": margin * target.std}
        interval = {} if ends is None else {"interval": ends * target.std + target.mean}
        return {"target": state.outputs * target.std + target.mean, **width, **found, "status": status, **interval}
