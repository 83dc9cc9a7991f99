"""What `suggest` finds, as data and in words."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coachable._utils.notebook import Block, Pictures, as_html
from coachable._utils.text import aligned
from coachable.data.new_cases import InputSource, many_inputs
from coachable.model.model import Model
from coachable.suggesting.pairs import End, Pair
from coachable.suggesting.ridge import Floats


@dataclass(frozen=True, repr=False)
class Finding:
    """Something that the model sees in its inputs: a suggestion, or a latent unit.

    Attributes:
        title: What it is, in a few words.
        remarks: Sentences on what it gains and what else it follows.
        shortcuts: The columns that it follows although they may be no property of the case, or the picture's border.
        pairs: Training cases with the same ratings that lie at its two ends.
    """

    title: str
    remarks: list[str]
    shortcuts: list[str]
    pairs: list[Pair]
    of_features: Callable[[Floats], Floats] = field(compare=False)
    """The scores, from the encoder's features."""
    model: Model = field(compare=False)

    def score(self, source: InputSource, *, images: str | PathLike[str] | None = None) -> NDArray[np.float32]:
        """Say where cases lie along it. They need no ratings.

        Args:
            source: As in `Model.predict`.
            images: The folder of the image files that a table names.

        Returns:
            A number per case, in standard deviations from the mean of the training cases.

        Raises:
            InputError: If the cases cannot be read.
        """
        ids, inputs = many_inputs(source, self.model.layout, images)
        return self.of_features(self.model.encoder.features(inputs, cache=len(ids) > 1)).astype(np.float32)

    def to_dict(self) -> dict[str, Any]:
        """As `coachable suggest --json` gives it.

        Returns:
            Plain data, ready for JSON. It holds the ids of training cases, but not their inputs.
        """

        def plain(end: End) -> dict[str, Any]:
            return {"id": end.id, "label": end.label, "score": end.score, "peaks": [own.peak for own in end.maps]}

        fields = {name: value for name, value in vars(self).items() if name not in ("of_features", "model", "to_rate")}
        pairs = [{"low": plain(pair.low), "high": plain(pair.high), "differs": pair.differs} for pair in self.pairs]
        return fields | {"pairs": pairs}

    def _table(self) -> list[list[str]]:
        rows = [
            [f"{number} {side}", end.id, end.label, f"{end.score:+.1f}", "; ".join(own.peak for own in end.maps)]
            for number, pair in enumerate(self.pairs, 1)
            for side, end in (("low", pair.low), ("high", pair.high))
        ]
        return rows and [["Pair", "Case", "Label", "Score", "Comes most from"], *rows]

    def _blocks(self) -> list[Block]:
        ends = {f"{end.id}: {end.label}": end.preview.picture for p in self.pairs for end in (p.low, p.high)}
        return [self.title, *self.remarks, self._table(), Pictures({name: url for name, url in ends.items() if url})]

    def __repr__(self) -> str:
        return "\n".join([self.title, *self.remarks, *([aligned(self._table(), (0, 1, 2, 4))] if self.pairs else [])])

    def _repr_html_(self) -> str:
        return as_html(self._blocks())


@dataclass(frozen=True, repr=False)
class Suggestion(Finding):
    """A direction in the features that may be a missing concept. Get some from `suggest`. It prints as text.

    Attributes:
        classes: The classes that it separates, that of its high end first. A numeric target has none.
        gain: The share that it removes of the squared error that the true concepts leave, on held-out cases.
        before: The held-out accuracy, or the RMSE of a number, from the true concepts and any earlier suggestions.
        after: The same with this suggestion too.
        depends_on: The known concept together with which it matters, if there is one.
        to_rate: The ids of up to 200 training cases, those most worth rating for it first.
        pairs: Training cases with the same ratings that lie at its `low` and `high` ends.
        shortcuts: The columns that it follows although they may be no property of the case, or the picture's border.
    """

    classes: tuple[str, ...]
    gain: float
    before: float
    after: float
    depends_on: str | None
    to_rate: list[str]


class Suggestions(list[Suggestion]):
    """The suggestions as a list, the most telling first. It prints as text.

    Attributes:
        summary: What was found, and on how many cases.
        latent_units: For a model that has them, what the four units that vary most beyond the concepts respond to.
    """

    def __init__(self, found: Iterable[Suggestion], summary: str, latent_units: list[Finding]) -> None:
        super().__init__(found)
        self.summary, self.latent_units = summary, latent_units

    @property
    def findings(self) -> list[Finding]:
        return [*self, *self.latent_units]

    def to_dict(self) -> dict[str, Any]:
        """As `coachable suggest --json` gives them.

        Returns:
            Plain data, ready for JSON.
        """
        found, units = ([own.to_dict() for own in each] for each in (self, self.latent_units))
        return {"summary": self.summary, "suggestions": found, "latent_units": units}

    def __repr__(self) -> str:
        return "\n\n".join([self.summary, *map(repr, self.findings)])

    def _repr_html_(self) -> str:
        return as_html([self.summary, *(block for own in self.findings for block in own._blocks())])
