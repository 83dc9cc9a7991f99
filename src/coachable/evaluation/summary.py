"""Whether asking pays, in plain words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from coachable._utils.text import counted
from coachable.asking.questions import is_priced, questions_of
from coachable.asking.rollout import Oracle
from coachable.evaluation.results import Evaluation
from coachable.evaluation.spending import advised_point
from coachable.evaluation.wrong_answers import WrongAnswers
from coachable.scoring.numbers import format_change, format_price, share

FEWEST_CASES = 30
"""With fewer, no verdict is given."""
WEAK = 0.25
"""A concept with a lower skill is called weak."""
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
    """The weak concepts, what wrong answers do, and the class that is missed most."""
    plan: tuple[str, ...] = ()
    """What to ask first, and where to stop."""


def metric_in_words(evaluation: Evaluation) -> str:
    return {"accuracy": "accuracy", "auc": "the AUC", "rmse": "the error (RMSE)"}[evaluation.metric]


def change_interval(evaluation: Evaluation) -> tuple[float, float] | None:
    """The 95% interval of the metric after the last question minus that before the first, if there are enough cases."""
    if evaluation.experiment.distinct_cases < FEWEST_CASES:
        return None
    return evaluation.leading_estimate.at(-1).change_from(evaluation.leading_estimate.at(0))


def summarise(evaluation: Evaluation, wrong_answers: WrongAnswers | None = None) -> Summary:
    verdict = _verdict(evaluation)
    plan = _plan(evaluation) if verdict.tone == "good" or evaluation.experiment.model.settings.mistake_cost else ()
    return replace(verdict, weaknesses=tuple(_weaknesses(evaluation, wrong_answers)), plan=tuple(plan))


def _plan(evaluation: Evaluation) -> Iterator[str]:
    own_cost, schema = evaluation.experiment.model.settings.mistake_cost, evaluation.schema
    if (point := advised_point(evaluation.spend, own_cost, evaluation.metric == "rmse")) is None:
        return
    if point.first:
        name, asked = next(iter(point.first.items()))
        none = 1 - sum(point.first.values())
        unasked = f", and {none:.0%} need no question" * (none >= 0.005)
        if asked > (1 - none) / 2:
            yield f"Ask {name} first: the model starts with it in {asked:.0%} of the cases{unasked}."
        else:
            yield f"The first question depends on the case. It is {name} in {asked:.0%} of them{unasked}."
    mistake = "a squared error of 1" if schema.target.is_numeric else "a mistake"
    cost = format_price(point.mistake_cost)
    whole = format_price(sum(question.cost for question in questions_of(schema)))
    reached = f"{metric_in_words(evaluation)} is {evaluation.figure(point.value)}"
    if is_priced(schema):
        reached += f" at a mean spend of {format_price(point.spend)}, where all questions cost {whole}"
    else:
        cost, reached = f"{cost} questions", f"{reached} with {point.spend:.1f} questions a case, out of {whole}"
    reached += f", on a sample of {counted(point.cases, 'case')}" * (point.cases < evaluation.cases)
    picked = "" if own_cost else " Spending more gains little on these cases; check that on others."
    yield f"Stop when no question is worth its price. If {mistake} costs {cost}, {reached}.{picked}"


def _weaknesses(evaluation: Evaluation, wrong_answers: WrongAnswers | None) -> Iterator[str]:
    known = {score.name: score.skill for score in evaluation.concepts_by_skill if score.skill is not None}
    if weak := [name for name, skill in known.items() if skill < WEAK]:
        names = ", ".join(weak[:6]) + f" and {len(weak) - 6} more" * (len(weak) > 6)
        yield f"The model guesses {names} little better than by always giving the commonest value or the mean."
    elif known:
        yield f"No concept is weak. The model is least good at guessing {next(iter(known))}."

    if wrong_answers and not math.isnan(end := wrong_answers.ends[rate := max(wrong_answers.ends)]):
        told = " and the model knows it" * bool(wrong_answers.trusting_ends)
        ends = f"{metric_in_words(evaluation)} ends at {evaluation.figure(end)}"
        yield f"If {100 * rate:.3g}% of the answers are wrong{told}, {ends}."
    if present := [score for score in evaluation.classes if score.cases]:
        missed = min(present, key=lambda score: score.recall[0])
        after = f", and {share(missed.recall[-1])} after all questions" * (len(missed.recall) > 1)
        found = f"{share(missed.recall[0])} of its {counted(missed.cases, 'case')} are found without asking"
        yield f"The class missed most is {missed.name}: {found}{after}."


def _verdict(evaluation: Evaluation) -> Summary:
    """The verdict rests on the last question alone, since a step picked on these cases would flatter the model."""
    policy, figure, metric = evaluation.experiment.policy, evaluation.figure, metric_in_words(evaluation)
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
        enough = int((gains >= _MOST * gains[-1]).argmax())
        return Summary("good", "Asking pays", finding, details + _how_soon(evaluation, gains.tolist(), enough), enough)
    if most < 0:
        return Summary("bad", "These answers make the model worse", finding, details)
    return Summary("unclear", "Asking shows no clear gain", finding, details)


def _how_soon(evaluation: Evaluation, gains: list[float], enough: int) -> list[str]:
    """What the first `enough` questions reach."""
    policy = evaluation.experiment.policy
    if enough == len(gains) - 1:
        return []
    first = "first question brings" if enough == 1 else f"first {enough} questions bring"
    part = "all" if gains[enough] >= gains[-1] else f"{math.floor(100 * gains[enough] / gains[-1])}%"
    sentence = f"The {first} {part} of the gain and reach{'es' * (enough == 1)} "
    sentence += evaluation.figure(evaluation.curves[policy][enough])
    if policy != "random" and "random" in evaluation.curves:
        sentence += f", against {evaluation.figure(evaluation.curves['random'][enough])} in a random order"
    return [f"{sentence}."]
