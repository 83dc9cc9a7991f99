"""Whether asking pays, in plain words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from coachable._utils.text import counted
from coachable.asking.rollout import Oracle
from coachable.evaluation.diagnostics import WEAK, WrongAnswers, change_interval, leading_policy, skills
from coachable.evaluation.results import Evaluation, share
from coachable.scoring.numbers import format_change

_MOST = 0.9
"""The share of the whole gain that counts as most of it."""


@dataclass(frozen=True)
class Summary:
    tone: Literal["good", "bad", "unclear"]
    headline: str
    finding: str
    details: list[str]
    worth_asking: int | None = None
    """Where asking pays, the fewest questions that bring most of the gain."""
    weaknesses: tuple[str, ...] = ()
    """The weak concepts, and the worst results on the page."""


def metric_in_words(evaluation: Evaluation) -> str:
    return {"accuracy": "accuracy", "auc": "the AUC", "rmse": "the error (RMSE)"}[evaluation.metric]


def summarise(evaluation: Evaluation, wrong_answers: WrongAnswers | None = None) -> Summary:
    return replace(_verdict(evaluation), weaknesses=tuple(_weaknesses(evaluation, wrong_answers)))


def _weaknesses(evaluation: Evaluation, wrong_answers: WrongAnswers | None) -> Iterator[str]:
    known = {name: skill for name, skill in skills(evaluation).items() if skill is not None}
    if weak := [name for name, skill in known.items() if skill < WEAK]:
        names = ", ".join(weak[:6]) + f" and {len(weak) - 6} more" * (len(weak) > 6)
        yield f"The model guesses {names} little better than by always giving the commonest value or the mean."
    elif known:
        yield f"No concept is weak. The model is least good at guessing {next(iter(known))}."

    results = {
        f"after {counted(step, 'question')}" if step else "without asking": value
        for step, value in enumerate(evaluation.curves[leading_policy(evaluation)])
    }
    if wrong_answers:
        results |= {
            f"when {100 * rate:.3g}% of the answers are wrong": end for rate, end in wrong_answers.ends.items() if rate
        }
        trusting = {rate: end for rate, end in wrong_answers.trusting_ends.items() if rate}
        results |= {
            f"when {100 * rate:.3g}% of the answers are wrong and the model is not told": end
            for rate, end in trusting.items()
        }
    for row in evaluation.robustness[1:]:
        results[f"with {row.change} in the pictures"] = (max if evaluation.metric == "rmse" else min)(row.curve)
    if defined := [name for name, value in results.items() if not math.isnan(value)]:
        worst = (max if evaluation.metric == "rmse" else min)(defined, key=results.__getitem__)
        yield f"At worst, {metric_in_words(evaluation)} is {evaluation.figure(results[worst])}: {worst}."
    if present := [score for score in evaluation.classes if score.cases]:
        missed = min(present, key=lambda score: score.recall[0])
        after = f", and {share(missed.recall[-1])} after all questions" * (len(missed.recall) > 1)
        found = f"{share(missed.recall[0])} of its {counted(missed.cases, 'case')} are found without asking"
        yield f"The class missed most is {missed.name}: {found}{after}."


def _verdict(evaluation: Evaluation) -> Summary:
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
    best = int(gains.argmax())
    if least <= 0 and figure(curve[best]) not in (figure(curve[0]), figure(curve[-1])):
        details.append(
            f"It is best after {counted(best, 'question')}, at {figure(curve[best])}; "
            "but that point is picked on these very cases, so check it on others."
        )
    if isinstance(evaluation.experiment.policies[policy], Oracle):
        details.append(
            f"The policy {policy} picks questions by knowing the true label, so no real dialogue can follow it."
        )
    if least > 0:
        enough = enough_questions(gains.tolist())
        worth = f"{counted(enough, 'question')} a case {'is' if enough == 1 else 'are'} worth asking."
        soon = _how_soon(evaluation, gains.tolist())
        return Summary(
            "good", "Asking pays", " ".join([worth, *(soon or [finding])]), [finding] * bool(soon) + details, enough
        )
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
    part = "all" if gains[enough] >= gains[-1] else f"{math.floor(100 * gains[enough] / gains[-1])}%"
    sentence = f"The {first} {part} of the gain and reach{'es' * (enough == 1)} "
    sentence += evaluation.figure(evaluation.curves[policy][enough])
    if policy != "random" and "random" in evaluation.curves:
        sentence += f", against {evaluation.figure(evaluation.curves['random'][enough])} in a random order"
    return [f"{sentence}."]
