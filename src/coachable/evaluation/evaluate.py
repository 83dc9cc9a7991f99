"""`evaluate`: what a model achieves alone, and what each answer gains."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable.asking.rollout import Policy
from coachable.asking.simulated_experts import adversary
from coachable.data.cases import Cases
from coachable.data.labels import is_rated, per_slot
from coachable.errors import InputError, listed
from coachable.evaluation.experiment import Experiment, Trial
from coachable.evaluation.held_out import held_out_cases
from coachable.evaluation.measuring import measured
from coachable.evaluation.replaying import replay_trial
from coachable.evaluation.results import Evaluation
from coachable.model.model import Model, Reliability
from coachable.model.provenance import Origin
from coachable.schema import Schema
from coachable.scoring.intervals import small_split_warning
from coachable.tables.load import TableSource

_HOW_TO_RATE = "Rate some with `coachable serve DIR --rate-test`, and give their export in --answers."


def evaluate(
    model: Model,
    cases: Cases | TableSource | None = None,
    *,
    images: str | PathLike[str] | None = None,
    policies: Sequence[str] | Mapping[str, str | Policy] | None = None,
    questions: int | None = None,
    wrong: float = 0.0,
    adversarial: bool = False,
    answers: TableSource | None = None,
    reliability: Reliability | None = None,
    evidence: bool = True,
    draws: int = 5,
    leakage: bool = False,
    folds: int | str | None = None,
) -> Evaluation:
    """The task metric after each question under each policy, and the quality of the concepts.

    Args:
        model: From `train` or `load`.
        cases: A split or a table. By default, the test split that the model was trained beside.
        images: The folder of the image files, if it is not the one that the model remembers.
        policies: Names, or a mapping from your own names to names or functions of a `State`. By default, the
            model's own and "random".
        questions: Stop after this many. A panel is one. By default all are asked, or none if no case is rated.
        wrong: The probability that a simulated answer is wrong.
        adversarial: Flip every slot of every answer, as IntCEM §6.9 does.
        answers: A table of real answers to replay in place of the labels.
        reliability: What the model is told of the expert. By default what it expects in `Model.open`; with `wrong`, the
            truth; with `answers`, what `update` has learnt, else an estimate from their rows about training and
            validation cases.
        evidence: False applies answers exactly as the papers do.
        draws: Repetitions, where the order or the answers are random.
        leakage: Also compute the Oracle Impurity Score.
        folds: Cross-validate over this many folds, or over the values of this column. The model's settings are trained
            again for each, and all cases are scored together: those of `cases`, or else of all the model's splits.

    Returns:
        The curves with their 95% intervals, the baselines, the concepts' scores and any warnings.

    Raises:
        InputError: If an option is out of range, more than one kind of expert is chosen, a policy is unknown, or
            the cases or answers cannot be read or do not fit the model.

    Example:
        >>> import coachable
        >>> evaluation = coachable.evaluate(model, data.test, policies=["learned"], questions=2)
        >>> before, after_one, after_two = evaluation.curves["learned"]
        >>> *_, (low, high) = evaluation.intervals["learned"]
        >>> low <= after_two <= high
        True
    """
    if not 0 <= wrong <= 1 or draws < 1 or (questions is not None and questions < 0):
        raise InputError("wrong is a probability, draws is at least 1, and questions is at least 0.")
    if bool(wrong) + adversarial + (answers is not None) > 1:
        raise InputError("Choose one kind of expert: --wrong, --adversarial or --answers.")
    names = _policies(model, policies, evidence)
    pairs: Iterable[tuple[Model, Cases]]
    if folds is None:
        scored, warnings = held_out_cases(model, cases, images)
        pairs = [(model, scored)]
        if cases is None or (not isinstance(cases, Cases) and model.origins.get("test", Origin()).holds(scored).all()):
            warnings[:0] = filter(None, [small_split_warning(scored, model.layout.group)])
    else:
        from coachable.evaluation.cross_validation import fold_models

        pairs, warnings = fold_models(model, cases, images, folds), []
        if model.records and len(model.records.reports):
            warnings.append("The folds learn from the table alone, without what `update` has taught the model.")

    trials, assumed = [], 1 - wrong if reliability is None and wrong else reliability
    for fold, scored in pairs:
        chosen = {name: fold.policy(policy) if isinstance(policy, str) else policy for name, policy in names.items()}
        with torch.no_grad():
            if answers is not None:
                trials.append(replay_trial(fold, scored, chosen, answers, reliability, evidence, warnings))
                continue
            labelled = fold.encode(scored)
            answered = replace(labelled, error_scale=fold.error_scales(reliability, [""] * len(labelled)))
            trials.append(Trial(fold, scored, labelled, answered, fold.belief(assumed, evidence), chosen))
    if answers is None:
        trials, about_ratings = _with_textbook_answers(model.schema, trials)
        warnings += about_ratings
        if questions is None and not any(len(trial.answered.rated()) for trial in trials):
            questions = 0
    if adversarial:
        trials = [_with_answers(t, t.labelled.answers, adversary(model.schema, t.labelled.answers)) for t in trials]

    expert: Literal["simulated", "adversary", "table"]
    expert = "table" if answers is not None else "adversary" if adversarial else "simulated"
    experiment = Experiment(model, tuple(trials), expert, wrong, evidence, questions, draws, folds)
    if leakage and not experiment.has_probabilities:
        log.warning("The Oracle Impurity Score needs concepts that are predicted as probabilities.")
    return measured(experiment, warnings, leakage)


def _policies(
    model: Model, wanted: Sequence[str] | Mapping[str, str | Policy] | None, evidence: bool
) -> Mapping[str, str | Policy]:
    """A wrong name is refused before any slow work."""
    wanted = wanted or [model.default_policy(evidence), "random"]
    if not isinstance(wanted, Mapping):
        names = [wanted] if isinstance(wanted, str) else wanted
        wanted = {name: name for given in names for name in (model.policies if given == "all" else [given])}
    for policy in wanted.values():
        if isinstance(policy, str):
            model.policy(policy)
    return wanted


def _with_answers(trial: Trial, labels: NDArray[np.float32], answers: NDArray[np.float32]) -> Trial:
    labelled, answered = replace(trial.labelled, answers=labels), replace(trial.answered, answers=answers)
    return replace(trial, labelled=labelled, answered=answered)


def _with_textbook_answers(schema: Schema, trials: list[Trial]) -> tuple[list[Trial], list[str]]:
    """Fill the concepts that no case has a rating of from the textbook, if any. Also return warnings about ratings."""
    if not schema.concepts:
        return trials, []
    rated = np.concatenate([is_rated(schema, trial.labelled.answers) for trial in trials])
    is_unrated, unrated = rated.sum(0) == 0, int((~rated.any(1)).sum())
    if names := [c.name for c, lacks in zip(schema.concepts, is_unrated, strict=True) if lacks and c.by_class]:
        warning = (
            f"These cases have no ratings of {listed(names, 3)}, so the textbook answers for each case's true class. "
            f"That flatters the figures wherever real cases depart from it. {_HOW_TO_RATE}"
        )
        slots, each = per_slot(schema, is_unrated), [trial.labelled for trial in trials]
        filled = [np.where(slots, cases.with_textbook(schema).answers, cases.answers) for cases in each]
        return [*map(_with_answers, trials, filled, filled)], [warning]
    if unrated == len(rated):
        return trials, [f"Here no case is rated, so only the labels without answers are scored. {_HOW_TO_RATE}"]
    if unrated > len(rated) / 2:
        warning = f"{unrated:,} of these {len(rated):,} cases have no rating, so they get no answers."
        return trials, [f"{warning} {_HOW_TO_RATE}"]
    return trials, []
