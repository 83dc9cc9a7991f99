"""Where in an input each guess comes from: how far the guess drops without each place."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief import Belief
from coachable.features.places import Places
from coachable.inputs.framing import Box
from coachable.inputs.previews import with_heat

FAITHFUL = 1.3
"""A concept's maps are shown if covering their hottest region moves it this many times as far as a random one does."""
_REGIONS = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))
_NOTES = {
    "image": "The map is a smoothed grid of {0} by {0} squares, so it shows a region and not an outline.",
    "text": "The text is read again without each of its {0} passages.",
    "measurements": "Each column in turn is set to its training mean, or to no category.",
}


@dataclass(frozen=True)
class Map:
    """Where the guesses come from, in one input.

    Attributes:
        input: Its column.
        kind: "image", "text" or "measurements".
        heat: By concept, an array with a number per place: [rows, columns] over an image, else one for each of `parts`.
            A positive one speaks for the model's own guess. They are in log-odds, or in deviations of a number.
        parts: The passages of a text, or the columns of measurements.
        box: The part of the image that the grid covers: left, top, right and bottom, as shares of its width and height.
        note: How coarse the map is, and which concepts have none.
    """

    input: str
    kind: str
    heat: dict[str, NDArray[np.float32]] = field(repr=False)
    parts: tuple[str, ...]
    box: Box | None
    note: str
    picture: Image.Image | None = field(default=None, repr=False)

    @classmethod
    def of(cls, places: Places, heat: dict[str, NDArray[np.float32]], remark: str = "") -> "Map":
        """From a number for each of the places, by concept."""
        heat = {name: array.reshape(places.shape) for name, array in heat.items()}
        note = _NOTES[places.kind].format(places.shape[0]) + remark
        return cls(places.input, places.kind, heat, places.parts, places.box, note, places.picture)

    def strength(self, concept: str) -> NDArray[np.float32]:
        """How much each place speaks for the guess, from 0 to 1."""
        heat = self.heat[concept]
        return np.asarray(heat.clip(min=0) / np.abs(heat).max(initial=1e-6), np.float32)

    def drawn(self, concept: str) -> str:
        """The map on its image, as a data URL. It is empty for other inputs."""
        return with_heat(self.picture, self.box, self.strength(concept)) if self.picture and self.box else ""

    def peak(self, concept: str) -> str:
        """The place that speaks most for the guess, in words."""
        heat = self.heat[concept]
        if heat.max() <= 0:
            return "nowhere in particular"
        if self.box is None:
            part = " ".join(self.parts[heat.argmax()].split())
            return part if len(part) <= 70 else f"{part[:69]}…"
        (row, column), (left, top, right, bottom) = divmod(int(heat.argmax()), heat.shape[1]), self.box
        down = top + (row + 0.5) / len(heat) * (bottom - top)
        across = left + (column + 0.5) / heat.shape[1] * (right - left)
        return _REGIONS[(down > 0.4) + (down > 0.6)][(across > 0.4) + (across > 0.6)]

    def to_dict(self) -> dict[str, Any]:
        """Without the picture."""
        heat = {name: array.tolist() for name, array in self.heat.items()}
        return {name: value for name, value in vars(self).items() if name != "picture"} | {"heat": heat}


def guess_drops(belief: Belief, features: NDArray[np.float32], altered: NDArray[np.float32]) -> Tensor:
    """How far each guess drops when a case's features, [F], are replaced by each altered row: [P, F] → [P, G]."""
    # A case without one of its places may well look unfamiliar, which would blur every guess alike.
    belief, outcomes, slots = replace(belief, novelty=None), belief.outcomes, belief.network.slots
    rows = np.concatenate([features[None], altered])
    guesses = EncodedCases.unlabelled([""] * len(rows), outcomes.schema, rows).guesses(belief)
    amounts, probabilities = (tensor.to(slots.concept_of.device) for tensor in guesses)
    padded = outcomes.padded(probabilities.clamp_min(1e-30))
    is_guess = torch.nn.functional.one_hot(padded[0].argmax(1), outcomes.widest)
    odds = ((padded * is_guess).sum(2) / (padded * (1 - is_guess)).sum(2)).log()
    by_value = outcomes.per_concept(odds) / outcomes.concept_of.bincount()
    is_number = slots.sum(slots.numeric.float().unsqueeze(0)) > 0
    scores = torch.where(is_number, slots.sum(amounts * amounts[:1].sign()), by_value)
    return (scores[0] - scores[1:]).cpu()


def map_of(
    belief: Belief, features: NDArray[np.float32], places: Places, unknown: list[str], ratios: dict[str, float]
) -> Map:
    """`ratios` are those of the covering check, for the concepts that have had it."""
    names, found = belief.network.schema.names, guess_drops(belief, features, places.features).numpy()
    failed = [name for name in names if places.is_estimate and ratios.get(name, FAITHFUL) < FAITHFUL]
    heat = {name: found[:, index] for index, name in enumerate(names) if name not in (*failed, *unknown)}
    remark = f" There is no map of {', '.join(failed)}: covering its peak mattered no more than chance." * bool(failed)
    if places.is_estimate and heat.keys() - ratios.keys():
        remark += " Not all of these maps have been checked by covering, as those of a newly trained model are."
    return Map.of(places, heat, remark)
