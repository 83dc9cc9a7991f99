"""When to stop asking."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal, Self, TypeAlias

from pydantic import Field, NonNegativeInt, model_validator

from coachable.schema import Record

Status: TypeAlias = Literal["open", "decided", "referred"]
Expert: TypeAlias = float | Literal["adversary", "table"]
"""Who really answers: a simulated expert who is right at this rate, the adversary, or a table of real answers."""


class Guarantee(Record):
    """A request for a stopping rule whose bounds hold with probability `confidence`. State at least one of them.

    Args:
        max_error: The most wrong labels, as a share of the decided cases.
        max_missed: The most cases of `Settings.positive` that are decided as another class, as a share of all of them.
        budget: The most questions for one case. A panel is one. By default, all.
        confidence: The probability, over the calibration cases, that the bounds hold.
        reliability: How often the experts who will answer are right. By default, as often as the model expects.

    Raises:
        pydantic.ValidationError: If a value is out of range, or no bound is stated.

    Example:
        >>> import coachable
        >>> coachable.Guarantee(max_error=0.03, budget=5).confidence
        0.9
    """

    max_error: float | None = Field(None, gt=0, lt=1)
    max_missed: float | None = Field(None, gt=0, lt=1)
    budget: NonNegativeInt | None = None
    confidence: float = Field(0.9, gt=0, lt=1)
    reliability: float | None = Field(None, gt=0, le=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_error is None and self.max_missed is None:
            raise ValueError("a stopping rule needs max_error or max_missed")
        return self

    @property
    def bounds(self) -> str:
        """In words."""
        wordings = {"of the decided cases are wrong": self.max_error}
        wordings |= {"of the positive cases are decided as negative": self.max_missed}
        return " and ".join(f"at most {100 * bound:.3g}% {words}" for words, bound in wordings.items() if bound)


class StoppingRule(Record):
    """Ask until the label's certainty reaches the threshold. Refer the case if the budget ends first."""

    guarantee: Guarantee
    threshold: float
    budget: int
    policy: str
    calibration_cases: int
    reliabilities: tuple[float, ...] | None
    """Of the experts that it was calibrated for, by concept. None where it has to be calibrated again."""

    def status(self, certainty: float, questions: int) -> Status:
        if certainty >= self.threshold:
            return "decided"
        return "referred" if questions >= self.budget else "open"

    def caveat(
        self,
        told: Sequence[float],
        evidence: bool,
        expert: Expert | None = None,
        has_drifted: bool = False,
        is_away: bool = False,
    ) -> str | None:
        """Why the guarantee does not apply, in plain words, or None where it does.

        It applies only to the procedure that the threshold was calibrated with, and to experts who are no worse.

        Args:
            told: The reliability of each concept that the model is told.
            evidence: False where answers are applied as in the papers.
            expert: Who really answers. None where that is unknown, as in a live dialogue.
            has_drifted: Whether the cases differ from the training data as a whole.
            is_away: Whether they come from a source that `update` has learnt since.
        """
        calibrated = self.reliabilities or ()
        setting = f"simulated answers that are right {100 * fmean(calibrated or [1]):.3g}% of the time"
        if not evidence:
            setting, found = "the model's own way of weighing answers", "--no-evidence turns that off"
        elif has_drifted:
            setting, found = "cases like the training data", "these have drifted"
        elif is_away:
            setting, found = "the source of the training data", "these cases come from one that was learnt later"
        elif isinstance(expert, str):
            found = "these come from a table" if expert == "table" else "these are all flipped"
        elif expert is not None and expert < max(calibrated, default=0) - 1e-6:
            found = f"these are right {100 * expert:.6g}% of the time"
        elif any(abs(share - own) > 1e-6 for share, own in zip(told, calibrated, strict=True)):
            found = "the model is told another reliability"
        else:
            return None
        return f"The guarantee does not apply: the stopping rule was calibrated for {setting}, and {found}."
