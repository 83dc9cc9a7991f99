"""What a stopping rule does to a set of cases."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from coachable.scoring.trace import Trace


@dataclass(frozen=True)
class StoppingOutcome:
    threshold: float
    decided: int
    wrong: int
    """Among the decided cases."""
    cases: int
    mean_questions: float
    """Over all cases, the referred ones too."""
    positives: int = 0
    missed: int = 0
    """The positive cases that are decided as another class."""

    @classmethod
    def pooled(cls, parts: Sequence["StoppingOutcome"]) -> "StoppingOutcome":
        """With the mean of their thresholds."""
        counts = {
            name: sum(getattr(part, name) for part in parts)
            for name in ("decided", "wrong", "cases", "positives", "missed")
        }
        means = {
            name: fmean([getattr(part, name) for part in parts], [part.cases for part in parts])
            for name in ("threshold", "mean_questions")
        }
        return parts[0] if len(parts) == 1 else cls(**counts, **means)  # type: ignore[arg-type]

    @property
    def share_decided(self) -> float:
        return self.decided / self.cases

    @property
    def error(self) -> float | None:
        return self.wrong / self.decided if self.decided else None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"share_decided": self.share_decided, "error": self.error}


def stopping_outcome(trace: Trace, threshold: float, budget: int, positive: int | None = None) -> StoppingOutcome:
    """Each case stops at the first step that reaches the threshold, or is referred when the budget ends."""
    sure = trace.certainty[:, : budget + 1] >= threshold
    decided = sure.any(1)
    steps = np.where(decided, sure.argmax(1), sure.shape[1] - 1)
    wrong = decided & (trace.labels[np.arange(len(steps)), steps] != trace.truth)
    is_positive = trace.truth == positive
    positives, missed = int(is_positive.sum()), int((wrong & is_positive).sum())
    questions = float(steps.sum() / max(len(steps), 1))
    return StoppingOutcome(threshold, int(decided.sum()), int(wrong.sum()), len(steps), questions, positives, missed)
