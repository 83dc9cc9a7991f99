"""What simulated experts reach at several error rates."""

from dataclasses import dataclass

from coachable.evaluation.results import Evaluation

ERROR_RATES = (0.0, 0.05, 0.1, 0.2, 0.3)


@dataclass(frozen=True)
class WrongAnswers:
    """The leading policy's metric after the last question, by error rate."""

    ends: dict[float, float]
    """With the model told the rate."""
    trusting_ends: dict[float, float]
    """With the model taking every answer as right. Empty where it always does."""

    @property
    def rows(self) -> dict[str, dict[float, float]]:
        """Both, by their titles."""
        if not self.trusting_ends:
            return {"Each answer overwrites the model's guess": self.ends}
        return {"The model is told the rate": self.ends, "The model takes every answer as right": self.trusting_ends}

    @classmethod
    def of(cls, evaluation: Evaluation) -> "WrongAnswers":
        experiment, policy = evaluation.experiment, evaluation.experiment.policy
        quickest = experiment.at_random() if evaluation.asks_all else experiment  # The order then makes no difference.
        rates = sorted({*ERROR_RATES, experiment.wrong})

        def end(rate: float, assumed: float) -> float:
            is_assumed = all(abs(1 - share - assumed) < 1e-5 for share in experiment.reliabilities.values())
            if experiment.expert == "simulated" and rate == experiment.wrong and is_assumed:
                return evaluation.curves[policy][-1]
            return float(quickest.simulating(rate, assumed).trace(policy).curve(evaluation.schema.target)[-1])

        allows_for_errors = experiment.evidence and experiment.model.fitted.joint is not None
        return cls({r: end(r, assumed=r) for r in rates}, {r: end(r, assumed=0.0) for r in rates if allows_for_errors})
