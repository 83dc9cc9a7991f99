"""When to stop asking."""

from typing import Literal, TypeAlias

from pydantic import Field, NonNegativeInt

from coachable.schema import Record

Status: TypeAlias = Literal["open", "decided", "referred"]


class Guarantee(Record):
    """A request: at most `max_error` wrong among the decided cases, with probability `confidence`."""

    max_error: float = Field(gt=0, lt=1)
    budget: NonNegativeInt | None = None
    """The most questions for one case. By default, every concept."""
    confidence: float = Field(0.9, gt=0, lt=1)
    reliability: float = Field(1.0, ge=0, le=1)
    """Of the experts who will answer."""


class StoppingRule(Record):
    """Ask until the label's probability reaches the threshold. Refer the case if the budget ends first."""

    guarantee: Guarantee
    threshold: float
    budget: int
    policy: str
    calibration_cases: int

    def status(self, probability: float, questions: int) -> Status:
        if probability >= self.threshold:
            return "decided"
        return "referred" if questions >= self.budget else "open"
