"""Whether asking pays, in plain words."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from coachable.asking.rollout import Oracle
from coachable.evaluation.diagnostics import change_interval, leading_policy
from coachable.evaluation.results import Evaluation
from coachable.scoring.numbers import counted, format_change

_MOST = 0.8
"""The share of the whole gain that counts as most of it."""


@dataclass(frozen=True)
class Summary:
    tone: Literal["good", "bad", "unclear"]
    headline: str
    finding: str
    details: list[str]


def metric_in_words(evaluation: Evaluation) -> str:
    return {"accuracy": "accuracy", "auc": "the AUC", "rmse": "the error (RMSE)"}[evaluation.metric]


def summarise(evaluation: Evaluation) -> Summary:
    """The verdict rests on the last question alone, since a step picked on these cases would flatter the model."""
    policy, figure, metric = leading_policy(evaluation), evaluation.figure, metric_in_words(evaluation)
    curve = evaluation.curves[policy]
    if math.isnan(curve[0]):
        return Summary("unclear", "These cases cannot tell", "They are all of one class, so there is no AUC.", [])
    if not evaluation.experiment.takes_answers:
        finding = f"On its own, {metric} is {figure(curve[0])}, and no answer can change that."
        return Summary("unclear", "A black box takes no answers", finding, ["The sections on asking are left out."])
    if len(curve) == 1:
        return Summary("unclear", "No question was asked", f"On its own, {metric} is {figure(curve[0])}.", [])

    sign = -1 if evaluation.metric == "rmse" else 1
    gains, interval = sign * (np.array(curve) - curve[0]), change_interval(evaluation)
    moved = f"stays at {figure(curve[0])}"
    if figure(curve[-1]) != figure(curve[0]):
        moved = f"{'rises' if curve[-1] > curve[0] else 'falls'} from {figure(curve[0])} to {figure(curve[-1])}"
    finding = f"With {counted(len(curve) - 1, 'question')} a case, {metric} {moved}."
    if interval is None:
        return Summary("unclear", "Too few cases to tell whether asking pays", finding, [])

    change, low, high = (
        format_change(evaluation.metric, value, curve[0]) for value in (curve[-1] - curve[0], *interval)
    )
    unit = "" if evaluation.metric == "rmse" else " points"
    details = [f"That is a change of {change}{unit}, with a 95% interval from {low} to {high}."]
    least, most = sorted(sign * bound for bound in interval)
    if least > 0:
        details += _how_soon(evaluation, gains.tolist())
    best = int(gains.argmax())
    if least <= 0 and figure(curve[best]) not in (figure(curve[0]), figure(curve[-1])):
        details.append(
            f"It is best after {counted(best, 'question')}, at {figure(curve[best])}; "
            "but that point is picked on these very cases, so check it on others."
        )
    if isinstance(evaluation.experiment.policies[policy], Oracle):
        details.append(f"The policy {policy} knows the true label, so no real dialogue can follow its order.")
    if least > 0:
        return Summary("good", "Asking pays", finding, details)
    if most < 0:
        return Summary("bad", "These answers make the model worse", finding, details)
    return Summary("unclear", "Asking shows no clear gain", finding, details)


def enough_questions(gains: list[float]) -> int:
    """The fewest that bring most of the last step's gain."""
    return next(step for step, gain in enumerate(gains) if gain >= _MOST * gains[-1])


def _how_soon(evaluation: Evaluation, gains: list[float]) -> list[str]:
    policy, enough = leading_policy(evaluation), enough_questions(gains)
    if enough == len(gains) - 1:
        return []
    first = "first question brings" if enough == 1 else f"first {enough} questions bring"
    share = "all" if gains[enough] >= gains[-1] else f"{math.floor(100 * gains[enough] / gains[-1])}%"
    sentence = f"The {first} {share} of the gain and reach{'es' * (enough == 1)} "
    sentence += evaluation.figure(evaluation.curves[policy][enough])
    if policy != "random" and "random" in evaluation.curves:
        sentence += f", against {evaluation.figure(evaluation.curves['random'][enough])} in a random order"
    return [f"{sentence}."]
