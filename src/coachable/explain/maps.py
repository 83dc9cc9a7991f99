"""Where in an input each guess comes from: how far the guess falls without each place."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.belief import Belief
from coachable.features.places import Places
from coachable.inputs.framing import Box

FAITHFUL = 1.3
"""A concept's maps are shown if covering their hottest region moves it this many times as far as a random one does."""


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

    def strength(self, concept: str) -> NDArray[np.float32]:
        """How much each place speaks for the guess, from 0 to 1."""
        heat = self.heat[concept]
        return np.asarray(heat.clip(min=0) / np.abs(heat).max(initial=1e-6), np.float32)


def falls(belief: Belief, features: NDArray[np.float32], altered: NDArray[np.float32]) -> Tensor:
    """How far each guess at a case, [F], falls under each of these altered features, [P, F] → [P, G]."""
    # A case without one of its places may well look unfamiliar, which would blur every guess alike.
    belief, outcomes, slots = replace(belief, novelty=None), belief.outcomes, belief.network.slots
    rows = np.concatenate([features[None], altered])
    guesses = EncodedCases.unlabelled([""] * len(rows), outcomes.schema, rows).guesses(belief)
    amounts, chances = (tensor.to(slots.concept_of.device) for tensor in guesses)
    padded = outcomes.padded(chances.clamp_min(1e-30))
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
    names, found = belief.network.schema.names, falls(belief, features, places.features).numpy()
    hidden = [name for name in names if places.is_estimate and ratios.get(name, FAITHFUL) < FAITHFUL]
    heat = {n: found[:, i].reshape(places.shape) for i, n in enumerate(names) if n not in (*hidden, *unknown)}
    notes = [places.note]
    if hidden:
        notes.append(
            f"There is no map of {', '.join(hidden)}: covering its hottest region mattered no more than chance."
        )
    if places.is_estimate and heat.keys() - ratios.keys():
        notes.append("Not all of these maps have been checked by covering, as those of a newly trained model are.")
    return Map(places.input, places.kind, heat, places.parts, places.box, " ".join(notes))
