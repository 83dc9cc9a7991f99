"""One case's explanation, as data and in words."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from coachable._utils.notebook import Block, Pictures, as_html
from coachable._utils.text import aligned, counted
from coachable.asking.prediction import UNFAMILIAR, Prediction, in_words, percent
from coachable.explain.counterfactual import MOST_ANSWERS, Counterfactual
from coachable.explain.gallery import Example
from coachable.explain.maps import Map
from coachable.inputs.previews import with_heat

_REGIONS = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))


@dataclass(frozen=True)
class Row:
    """One part of the prediction, as it is shown."""

    name: str
    value: str
    share: float
    text: str
    is_concept: bool = True


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why a case has its prediction. Get one from `Case.explain`. It prints as text.

    Attributes:
        prediction: The one that is explained.
        rival: The likeliest other class. None for a number.
        total: What the parts add up to: the label's probability less its rival's, or the predicted number.
        contributions: By concept, its signed share in `total`, the largest first.
        unexplained: The rest of `total`. It includes `baseline`.
        baseline: What `total` is for an average training case.
        unexplained_share: How much of the way from `baseline` to `total` the concepts leave unexplained, from 0 to 1.
        counterfactual: The fewest plausible `answers` that give another `label`. None for a number, or if none do.
        overrides: Where no answers do, the fewest that give another label with `override=True`. Otherwise None.
        maps: For each input, where the guesses at the concepts come from.
        similar: The most similar training cases, if any were asked for.
    """

    prediction: Prediction
    rival: str | None
    total: float
    contributions: dict[str, float]
    unexplained: float
    baseline: float
    counterfactual: Counterfactual | None
    overrides: Counterfactual | None
    maps: list[Map]
    similar: list[Example]
    guesses: dict[str, str] = field(default_factory=dict)
    """The model's own at each concept before any answer, which are what the maps are of."""
    pictures: dict[str, Image.Image] = field(default_factory=dict)
    """By input, to draw the maps on."""

    @property
    def unexplained_share(self) -> float:
        rest, explained = abs(self.unexplained - self.baseline), sum(map(abs, self.contributions.values()))
        return rest / (rest + explained) if explained else 1.0

    @property
    def lead(self) -> str:
        """What the parts add up to, in a sentence."""
        if self.rival is None:
            return f"The parts add up to the predicted {in_words(self.total)}."
        points = f"{100 * self.total:.1f} points of probability"
        return f"{self.prediction.label} leads {self.rival} by {points}, which the parts add up to."

    @property
    def warnings(self) -> list[str]:
        unexplained = (
            f"Most of this prediction ({self.unexplained_share:.0%}) is not explained by the concepts. "
            "The model goes by more than their values."
        )
        return [UNFAMILIAR] * self.prediction.unfamiliar + [unexplained] * (self.unexplained_share > 0.5)

    @property
    def rows(self) -> list[Row]:
        def text(share: float) -> str:
            digits = max(2 - int(np.log10(max(map(abs, parts)) or 1) // 1), 0)
            return f"{100 * share:+z.1f}" if self.rival else f"{share:+z,.{digits}f}"

        rest, held = self.unexplained - self.baseline, self.prediction.concepts
        parts = [rest, *self.contributions.values()]
        average = Row("An average case", "", self.baseline * bool(self.rival), text(self.baseline), is_concept=False)
        return [
            *(Row(name, str(held.get(name, "")), share, text(share)) for name, share in self.contributions.items()),
            Row("Not explained by the concepts", "", rest, text(rest), is_concept=False),
            *[average] * bool(self.contributions or self.baseline),
        ]

    @property
    def change(self) -> str:
        """What would change the label, in a sentence."""
        if self.rival is None or not self.contributions:
            return ""
        if (found := self.counterfactual or self.overrides) is None:
            return f"No plausible answers were found that give another label, among sets of up to {MOST_ANSWERS}."
        answers = "; ".join(f"{name} is {in_words(value)}" for name, value in found.answers.items())
        outcome = f"{found.label} ({percent(found.probability)})"
        given = counted(len(found.answers), "override" if self.overrides else "answer")
        why = " Plain answers would not outweigh the model's own guesses." if self.overrides else ""
        return f"With {given}, it would be {outcome}: {answers}.{why}"

    def to_dict(self) -> dict[str, Any]:
        """The explanation as `coachable explain --json` gives it.

        Returns:
            Plain data, ready for JSON. It holds no picture.
        """
        names = ("rival", "total", "contributions", "unexplained", "baseline", "unexplained_share", "warnings")
        return {
            "prediction": asdict(self.prediction),
            **{name: getattr(self, name) for name in names},
            "counterfactual": self.counterfactual and asdict(self.counterfactual),
            "overrides": self.overrides and asdict(self.overrides),
            "maps": [
                vars(own) | {"heat": {name: heat.tolist() for name, heat in own.heat.items()}} for own in self.maps
            ],
            "similar": [{"id": example.id, "label": example.label} for example in self.similar],
        }

    def __repr__(self) -> str:
        parts = [[row.name, row.value, row.text] for row in self.rows]
        sections = ["\n".join([self.prediction.headline, *self.warnings]), f"{self.lead}\n{aligned(parts, (0, 1))}"]
        sections.append(self.change)
        for own in self.maps:
            rows = [[f"{name}: {self.guesses[name]}", _hottest(own, name)] for name in own.heat]
            sections.append(
                f"Where each guess comes from most, in {own.input}. {own.note}\n{aligned(rows, (0, 1)) if rows else ''}"
            )
        if self.similar:
            sections.append(
                f"The most similar training cases: {', '.join(f'{e.id} ({e.label})' for e in self.similar)}."
            )
        return "\n\n".join(section.strip() for section in sections if section)

    def _repr_html_(self) -> str:
        parts = [["Part", "Value", "Share"], *([row.name, row.value, row.text] for row in self.rows)]
        blocks: list[Block] = [self.prediction.headline, *self.warnings, self.lead, parts, self.change]
        for own in self.maps:
            captions = {name: f"{name}: {self.guesses[name]}" for name in own.heat}
            drawn = Pictures({caption: self.picture(own, name) for name, caption in captions.items() if own.box})
            rows = [[caption, _hottest(own, name)] for name, caption in captions.items()]
            blocks += [drawn or [["Guess", "Comes most from"], *rows], own.note]
        similar = {f"{example.id}: {example.label}": example.preview.picture for example in self.similar}
        listed = [["Similar training cases"], *([caption] for caption in similar)]
        return as_html([*blocks, Pictures(similar) if all(similar.values()) else listed])

    def picture(self, found: Map, concept: str) -> str:
        """A concept's map drawn on its image, as a data URL. It is empty for other inputs."""
        return with_heat(self.pictures[found.input], found.box, found.strength(concept)) if found.box else ""


def _hottest(found: Map, concept: str) -> str:
    heat = found.heat[concept]
    if heat.max() <= 0:
        return "nowhere in particular"
    if found.box is None:
        passage = " ".join(found.parts[heat.argmax()].split())
        return passage if len(passage) <= 70 else f"{passage[:69]}…"
    (row, column), (left, top, right, bottom) = divmod(int(heat.argmax()), heat.shape[1]), found.box
    down, across = (
        top + (row + 0.5) / len(heat) * (bottom - top),
        left + (column + 0.5) / heat.shape[1] * (right - left),
    )
    return _REGIONS[(down > 0.4) + (down > 0.6)][(across > 0.4) + (across > 0.6)]
