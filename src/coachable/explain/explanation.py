"""One case's explanation, as data."""

from dataclasses import asdict, dataclass, field
from typing import Any

from coachable.asking.prediction import UNFAMILIAR, Prediction
from coachable.explain import cards, wording
from coachable.explain.counterfactual import Counterfactual
from coachable.explain.gallery import Example
from coachable.explain.maps import Map
from coachable.schema import Schema


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why a case has its prediction. Get one from `Case.explain`. It prints as text.

    Attributes:
        summary: The prediction and its main reasons, in words.
        prediction: The one that is explained.
        rival: The likeliest other class. None for a number.
        threshold: Where a class is given to be safe although another is likelier, the least probability at which it
            is given. Otherwise None.
        total: What the parts add up to: the label's probability less its rival's, or the predicted number.
        contributions: By concept, its signed share in `total`, the largest first.
        unexplained: The rest of `total`. It includes `baseline`.
        baseline: What `total` is for an average training case.
        unexplained_share: How much of the way from `baseline` to `total` the concepts leave unexplained, from 0 to 1.
        counterfactual: The fewest plausible `answers` that give another `label`. None for a number, or if none do.
        overrides: Where no answers do, the fewest that give another label with `override=True`. Otherwise None.
        maps: For each input, where the first guesses at the concepts come from.
        first_guesses: By concept, the model's guess before any answer.
        similar: The most similar training cases, if any were asked for.
    """

    prediction: Prediction
    rival: str | None
    threshold: float | None
    total: float
    contributions: dict[str, float]
    unexplained: float
    baseline: float
    counterfactual: Counterfactual | None
    overrides: Counterfactual | None
    maps: list[Map]
    first_guesses: dict[str, str]
    similar: list[Example]
    schema: Schema = field(compare=False)

    @property
    def summary(self) -> str:
        return wording.summary(self)

    @property
    def unexplained_share(self) -> float:
        rest, explained = abs(self.unexplained - self.baseline), sum(map(abs, self.contributions.values()))
        return rest / (rest + explained) if explained else 1.0

    @property
    def warnings(self) -> list[str]:
        unexplained = (
            f"Most of this prediction ({self.unexplained_share:.0%}) is not explained by the concepts. "
            "The model goes by more than their values."
        )
        return [UNFAMILIAR] * self.prediction.unfamiliar + [unexplained] * (self.unexplained_share > 0.5)

    def to_dict(self) -> dict[str, Any]:
        """The explanation as `coachable explain --json` gives it.

        Returns:
            Plain data, ready for JSON. It holds no picture.
        """
        names = ["summary", "rival", "threshold", "total", "contributions", "unexplained", "baseline"]
        return {
            **{name: getattr(self, name) for name in (*names, "unexplained_share", "warnings", "first_guesses")},
            "prediction": asdict(self.prediction),
            "counterfactual": self.counterfactual and asdict(self.counterfactual),
            "overrides": self.overrides and asdict(self.overrides),
            "maps": [own.to_dict() for own in self.maps],
            "similar": [{"id": example.id, "label": example.label} for example in self.similar],
        }

    def __repr__(self) -> str:
        return cards.shown(self).as_text()

    def _repr_html_(self) -> str:
        return cards.shown(self).as_html()
