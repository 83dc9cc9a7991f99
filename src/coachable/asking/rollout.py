"""Asking a batch of cases one question after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from coachable.asking.state import Impact, State
from coachable.belief.answers import Answers
from coachable.errors import InputError

Policy: TypeAlias = Callable[[State], Tensor]
"""Scores every concept, [B, G] or [G]. The best one that has not been asked is asked next, with its panel."""


@dataclass(frozen=True)
class Oracle:
    """A policy that is handed what the expert would say, and the true target."""

    score: Callable[[State, Impact, Tensor], Tensor]


def choose(state: State, scores: Tensor) -> Tensor:
    """Each case's best concept among those not asked yet, [B]. A panel that is begun is finished first."""
    if scores.shape not in (state.asked.shape, state.asked.shape[1:]):
        raise InputError(
            f"A policy must return a score per case and concept, {tuple(state.asked.shape)}, not {tuple(scores.shape)}."
        )
    # Finite scores keep an unasked concept ahead of every asked one.
    scores = scores.to(state.answers.values).nan_to_num(nan=torch.finfo(state.answers.values.dtype).min)
    is_closed = state.asked
    if state.schema.panels:
        is_closed = is_closed | (state.awaited.any(1, keepdim=True) & ~state.awaited)
    return torch.where(is_closed, -torch.inf, scores).argmax(1)


def rollout(
    state: State, policy: Policy | Oracle, answers: Answers, target: Tensor, questions: int
) -> Iterator[tuple[Tensor, State]]:
    """The concepts chosen at each step, and the state that their answers lead to. A panel is one step."""
    impact = state.impact(answers)
    for _ in range(min(questions, len(state.questions.prices))):
        scores = policy.score(state, impact, target) if isinstance(policy, Oracle) else policy(state)
        concepts = choose(state, scores)
        state = state.after_question(concepts, impact)
        yield concepts, state
