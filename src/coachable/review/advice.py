"""How certain a prediction is, and whether to go on asking."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from coachable.asking.dialogue import Dialogue
from coachable.asking.prediction import UNFAMILIAR, UNKNOWN_CLASS
from coachable.asking.state import State
from coachable.belief.decision import CONFIDENT, NONE_OF_THESE

SETTLED = 0.1
"""A number needs no more questions once they would move it by less than this many standard deviations."""

_NO_GUARANTEE = "This is the model's own estimate, not a guarantee."


@dataclass(frozen=True)
class Advice:
    status: Literal["ask", "enough", "refer"]
    """Go on asking; accept the prediction; or let a person decide."""
    text: str
    guaranteed: bool = False
    """Whether the model's bound on the error of accepted cases covers this one."""


def priority(state: State) -> Tensor:
    """The lower, the more a case needs a person, [B]. Unfamiliar cases come first."""
    if state.schema.target.is_numeric:
        # With numeric concepts every case has the same remaining deviation, so the less typical input goes first.
        novelty = 0 if state.posterior.novelty is None else state.posterior.novelty
        return -_remaining_std(state, state.asked) - 1000 * state.unfamiliar - novelty / 100
    if state.belief.costs:
        return state.decision[1]
    known = (-state.none_of_these).log1p().clamp_min(-100)  # Logarithms separate probabilities that round to 1.
    return state.outputs.log_softmax(1).amax(1) + known - 1000 * state.unfamiliar


def advise(dialogue: Dialogue) -> Advice:
    if (none := dialogue.prediction.none_of_these) >= NONE_OF_THESE:
        if none >= CONFIDENT or dialogue.exhausted or dialogue.status == "referred":
            return Advice("refer", f"{UNKNOWN_CLASS} Say so, or name its class.")
        return Advice("ask", f"{UNKNOWN_CLASS} Further answers can settle that.")
    if dialogue.procedure.rule is None and dialogue.procedure.mistake_cost is not None:
        advice = _by_price(dialogue)
    else:
        advice = _on_a_number(dialogue) if dialogue.state.schema.target.is_numeric else _on_a_class(dialogue)
    if not dialogue.prediction.unfamiliar:
        return advice
    if advice.status == "enough" and dialogue.state.answered.any():
        return Advice("enough", f"{UNFAMILIAR} This rests on your answers, and has no guarantee.")
    if advice.status == "refer" or dialogue.exhausted:
        return Advice("refer", f"{UNFAMILIAR} The answers have not settled it.")
    return Advice("ask", f"{UNFAMILIAR} It needs your answers.")


def _on_a_class(dialogue: Dialogue) -> Advice:
    rule = dialogue.procedure.rule
    if rule is None and dialogue.certainty >= CONFIDENT:
        weighed = ", with each mistake weighed by its cost" if dialogue.state.belief.costs else ""
        return Advice("enough", f"The model is at least {CONFIDENT:.0%} sure{weighed}. {_NO_GUARANTEE}")
    if rule and dialogue.status == "decided":
        if not dialogue.state.posterior.is_home:
            return Advice("enough", "The model is sure enough, but has no guarantee for this source.")
        if not dialogue.followed_rule:
            text = "The model is sure enough, but its guarantee holds only for plain answers to what it needed."
            return Advice("enough", text)
        text = f"With {100 * rule.guarantee.confidence:.3g}% confidence, {rule.guarantee.bounds}."
        return Advice("enough", text, guaranteed=True)
    if dialogue.exhausted:
        return Advice("refer", "Every question has been asked, and the model is still not sure.")
    if dialogue.status == "referred":
        return Advice("refer", "The questions allowed for a case are used up, and the model is not sure.")
    return Advice("ask", "The model is not sure yet.")


def _on_a_number(dialogue: Dialogue) -> Advice:
    state = dialogue.state
    if state.answered.all():
        return Advice("enough", "Every question has been answered. The number is still an estimate.")
    remaining = float(_remaining_std(state, state.answered))
    text = f"The remaining answers could move the number by about {remaining * state.schema.target.std:.2g}."
    if remaining < SETTLED and (state.answered.any() or not dialogue.exhausted):
        return Advice("enough", f"{text} {_NO_GUARANTEE}")
    if dialogue.exhausted or _remaining_std(state, state.asked) < SETTLED:
        return Advice("refer", "The questions that matter could not be answered, so the number is open.")
    return Advice("ask", text)


@torch.no_grad()
def _remaining_std(state: State, excluded: Tensor) -> Tensor:
    """How far answers about all but the `excluded` concepts would move a standardised number, [B]."""
    variances = state.posterior.information(state.sums)
    return variances.masked_fill(excluded, 0).sum(1).sqrt()


def _by_price(dialogue: Dialogue) -> Advice:
    if dialogue.status == "open":
        return Advice("ask", "The next answer is worth its price, given what a mistake costs.")
    text = "No further answer is worth its price, given what a mistake costs."
    if dialogue.status == "referred" or (dialogue.replies and not dialogue.state.answered.any()):
        return Advice("refer", f"{text} Nothing has settled the case.")
    return Advice("enough", f"{text} {_NO_GUARANTEE}")
