"""How certain a prediction is, and whether to go on asking."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from coachable.asking.dialogue import Dialogue
from coachable.asking.prediction import UNFAMILIAR, UNKNOWN_CLASS
from coachable.asking.state import State
from coachable.belief.decision import CONFIDENT, NONE_OF_THESE
from coachable.model.model import Model

SETTLED = 0.1
"""A number needs no more questions once its leeway is below this share of the target's standard deviation."""

_NO_GUARANTEE = "This is the model's own estimate, not a guarantee."


@dataclass(frozen=True)
class Advice:
    status: Literal["ask", "enough", "refer"]
    """Go on asking; accept the prediction; or let a person decide."""
    guaranteed: bool
    """Whether the model's bound on the error of accepted cases covers this one."""
    text: str


class Adviser:
    def __init__(self, model: Model) -> None:
        self._target = model.schema.target

    def certainty(self, state: State) -> Tensor:
        """The lower, the more a case needs a person, [B]. Unfamiliar cases come first."""
        if self._target.is_numeric:
            # With numeric concepts every case has the same leeway, so the less typical input goes first.
            novelty = state.posterior.novelty
            return (
                -self._leeway(state, state.asked) - 1000 * state.unfamiliar - (0 if novelty is None else novelty / 100)
            )
        if state.belief.costs:
            return state.decision[1]
        known = (-state.none_of_these).log1p().clamp_min(-100)  # Logs tell apart what rounds to 1.
        return state.outputs.log_softmax(1).amax(1) + known - 1000 * state.unfamiliar

    def __call__(self, dialogue: Dialogue) -> Advice:
        if (none := dialogue.prediction.none_of_these) >= NONE_OF_THESE:
            if none >= CONFIDENT or dialogue.exhausted or dialogue.status == "referred":
                return Advice("refer", False, f"{UNKNOWN_CLASS} Say so, or name its class.")
            return Advice("ask", False, f"{UNKNOWN_CLASS} Further answers can settle that.")
        if dialogue.procedure.rule is None and dialogue.procedure.mistake_cost is not None:
            advice = _by_price(dialogue)
        else:
            advice = self._on_a_number(dialogue) if self._target.is_numeric else self._on_a_class(dialogue)
        if not dialogue.prediction.unfamiliar:
            return advice
        if advice.status == "enough" and dialogue.state.answered.any():
            return Advice("enough", False, f"{UNFAMILIAR} This rests on your answers, and has no guarantee.")
        if advice.status == "refer" or dialogue.exhausted:
            return Advice("refer", False, f"{UNFAMILIAR} The answers have not settled it.")
        return Advice("ask", False, f"{UNFAMILIAR} It needs your answers.")

    def _on_a_class(self, dialogue: Dialogue) -> Advice:
        rule = dialogue.procedure.rule
        if rule is None and dialogue.certainty >= CONFIDENT:
            weighed = ", with each mistake weighed by its cost" if dialogue.state.belief.costs else ""
            return Advice("enough", False, f"The model is at least {CONFIDENT:.0%} sure{weighed}. {_NO_GUARANTEE}")
        if rule and dialogue.status == "decided":
            if not dialogue.state.posterior.is_home:
                return Advice("enough", False, "The model is sure enough, but has no guarantee for this source.")
            if not dialogue.followed_rule:
                text = "The model is sure enough, but its guarantee holds only for plain answers to what it needed."
                return Advice("enough", False, text)
            text = f"With {100 * rule.guarantee.confidence:.3g}% confidence, {rule.guarantee.bounds}."
            return Advice("enough", True, text)
        if dialogue.exhausted:
            return Advice("refer", False, "Every question has been asked, and the model is still not sure.")
        if dialogue.status == "referred":
            return Advice("refer", False, "The questions allowed for a case are used up, and the model is not sure.")
        return Advice("ask", False, "The model is not sure yet.")

    def _on_a_number(self, dialogue: Dialogue) -> Advice:
        state = dialogue.state
        if state.answered.all():
            return Advice("enough", False, "Every question has been answered. The number is still an estimate.")
        leeway = float(self._leeway(state, state.answered))
        text = f"The remaining answers could move the number by about {leeway * self._target.std:.2g}."
        if leeway < SETTLED and (state.answered.any() or not dialogue.exhausted):
            return Advice("enough", False, f"{text} {_NO_GUARANTEE}")
        if dialogue.exhausted or self._leeway(state, state.asked) < SETTLED:
            return Advice("refer", False, "The questions that matter could not be answered, so the number is open.")
        return Advice("ask", False, text)

    @torch.no_grad()
    def _leeway(self, state: State, without: Tensor) -> Tensor:
        """The deviation that answers about the other concepts would give a standardised number, [B]."""
        variances = state.posterior.information(state.sums)
        return variances.masked_fill(without, 0).sum(1).sqrt()


def _by_price(dialogue: Dialogue) -> Advice:
    if dialogue.status == "open":
        return Advice("ask", False, "The next answer is worth its price, given what a mistake costs.")
    text = "No further answer is worth its price, given what a mistake costs."
    if dialogue.status == "referred" or (dialogue.replies and not dialogue.state.answered.any()):
        return Advice("refer", False, f"{text} Nothing has settled the case.")
    return Advice("enough", False, f"{text} {_NO_GUARANTEE}")
