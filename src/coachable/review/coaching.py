"""Whether coaching pays: how often the first guess was right, and the questions per case, as the work went on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coachable.review.store.reviews import Reviewed, agree, is_mere_acceptance
from coachable.schema import Concept

_MOST_STRETCHES, _FEWEST_CASES = 8, 10


@dataclass(frozen=True)
class Stretch:
    """The decided cases from the `first` to the `last`, counted in the order of their decisions."""

    first: int
    last: int
    right: float
    """The share whose label is the model's guess before any answer."""
    questions: float
    """Per case. A panel is one."""
    merely_accepted: float
    """The share where the guess was accepted without any answer, and so counts as right unchecked."""


def stretches(cases: Sequence[Reviewed], target: Concept) -> list[Stretch]:
    """Of each case that has a label, by the review that decided it first."""
    rows = []
    for case in sorted(cases, key=lambda case: case.sequence):
        deciders = (who for who, action in case.actions if action.kind == "decision" and target.name in case.said[who])
        said = case.said.get(next(deciders, ""), {})
        if said and (label := case.label(target)) is not None and (guess := said[target.name].first_guess) is not None:
            questions = sum(action.kind == "answer" and not action.joined for action in said.values())
            rows.append((agree(target, [label, guess]), questions, is_mere_acceptance(said)))
    parts = np.array_split(np.arange(len(rows)), int(np.clip(len(rows) // _FEWEST_CASES, 1, _MOST_STRETCHES)))
    return [Stretch(int(p[0]) + 1, int(p[-1]) + 1, *np.array(rows)[p].mean(0).tolist()) for p in parts if len(p)]
