"""`evaluate`: what a model achieves alone, and what each answer gains."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike

import numpy as np
import torch

from coachable._utils.console import log
from coachable._utils.text import counted
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.policies.simple import random
from coachable.asking.rollout import Oracle, Policy
from coachable.asking.simulated_experts import adversary
from coachable.asking.stopping import Expert, StoppingRule
from coachable.belief.answers import Answers
from coachable.belief.head import reference_inputs
from coachable.data.cases import Cases
from coachable.data.labels import is_rated, per_slot, with_blanks_filled
from coachable.errors import InputError, listed
from coachable.evaluation.experiment import Experiment
from coachable.evaluation.held_out import held_out_cases
from coachable.evaluation.leakage import reliance
from coachable.evaluation.replaying import estimated_belief, replayed
from coachable.evaluation.results import ClassCount, Evaluation
from coachable.model.model import Model, Reliability
from coachable.schema import Concept, Schema
from coachable.scoring.baselines import Baselines, answer_warnings, baseline_warnings, linear_outputs
from coachable.scoring.classes import class_scores, detection
from coachable.scoring.concepts import concept_scores
from coachable.scoring.intervals import Estimate, independent_groups
from coachable.scoring.metrics import metric_of, task_metric
from coachable.scoring.stopping import StoppingOutcome, stopping_outcome
from coachable.scoring.trace import Trace, decision_function, trace
from coachable.tables.load import TableSource

_SHOWN_BY_DEFAULT = ("learned", "information", "ucp", "random", "skyline")
_FEWEST_OF_A_CLASS = 10


@torch.no_grad()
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
) -> Evaluation:
    """The task metric after each question under each policy, and the quality of the concepts.

    Args:
        model: From `train` or `load`.
        cases: A split or a table. By default, the test split that the model was trained beside.
        images: The folder of the image files, if it is not the one that the model remembers.
        policies: Names, or a mapping from your own names to names or functions of a `State`.
        questions: Stop after this many. By default, ask every concept.
        wrong: The probability that a simulated answer is wrong.
        adversarial: Flip every slot of every answer, as IntCEM §6.9 does.
        answers: A table of real answers to replay in place of the labels.
        reliability: What the model is told of the expert. By default what it expects in `Model.open`; with `wrong`, the
            truth; with `answers`, what `update` has learnt, else an estimate from their rows about training and
            validation cases.
        evidence: False applies answers exactly as the papers do.
        draws: Repetitions, where the order or the answers are random.
        leakage: Also compute the Oracle Impurity Score.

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
    network, fitted, schema = model.network, model.fitted, model.schema
    chosen = _policies(model, policies, evidence)
    cases, about_cases = held_out_cases(model, cases, images)
    left_out = 0
    belief = model.belief(1 - wrong if reliability is None and wrong else reliability, evidence)

    if answers is None:
        labelled, about_ratings = _with_stand_ins(schema, model.encode(cases))
        encoded = replace(labelled, answers=adversary(schema, labelled.answers)) if adversarial else labelled
        encoded = replace(encoded, error_scale=model.error_scales(reliability, [""] * len(encoded)))
    else:
        ratings = model.ratings(answers)
        case_rows, rows = ratings.join(cases.ids)
        if not len(rows):
            firsts = f"Their first id is {ratings.ids[0]!r}, and the first case is {cases.ids[0]!r}."
            raise InputError(" ".join(["No row of the answers is about a case that is scored.", firsts, *about_cases]))
        labelled, encoded, left_out = replayed(model, cases, ratings)
        labelled = replace(labelled, answers=with_blanks_filled(schema, labelled.answers, encoded.answers))
        about_ratings = []
        if reliability is None:
            belief = (
                model.belief(None, evidence) if fitted.expert else estimated_belief(model, ratings, cases, evidence)
            )
        raters = [ratings.raters[row] if ratings.raters else "" for row in rows]
        encoded = replace(encoded, error_scale=model.error_scales(reliability, raters))
        cases = cases.take(case_rows)

    experiment = Experiment(
        model=model,
        cases=cases,
        groups=independent_groups(cases, model.layout.group),
        labelled=labelled,
        answered=encoded,
        expert="table" if answers is not None else "adversary" if adversarial else "simulated",
        wrong=wrong,
        belief=belief,
        told=dict(zip(schema.names, (1 - belief.error).tolist(), strict=True)),
        evidence=evidence,
        policies=chosen,
        questions=questions,
        draws=draws,
    )
    if leakage and not experiment.has_probabilities:
        log.warning("The Oracle Impurity Score needs concepts that are predicted as probabilities.")

    drawn: dict[str, list[Estimate]] = {}
    traces: dict[str, Trace] = {}
    for name in chosen:
        for draw in range(experiment.repeats(name)):
            traced = experiment.trace(name, draw)
            traces.setdefault(name, traced)
            drawn.setdefault(name, []).append(experiment.estimate(traced))
    estimates = {name: Estimate.mean(each) for name, each in drawn.items()}
    lead = experiment.leading_policy(model.default_policy(evidence))

    linear = linear_outputs(fitted, labelled)
    baselines = Baselines.of(schema.target, traces[lead], experiment.groups, fitted.choices.baseline, linear)
    true_concepts, rated_cases = _true_concepts(model, labelled)
    rarest = _rarest_class(schema.target, experiment)
    drift, positive = model.drift(labelled), 1 if fitted.positive is None and schema.outputs == 2 else fitted.positive
    warnings = [
        *about_cases,
        *filter(None, [model.unknown_concepts_warning, drift]),
        *about_ratings,
        *_sample_warnings(experiment, rarest),
        *baseline_warnings(estimates[lead], baselines),
        *answer_warnings(_with_true_answers(experiment, estimates[lead])),
    ]

    rule = fitted.choices.stopping
    expert: Expert = 1 - wrong if experiment.expert == "simulated" else experiment.expert
    return Evaluation(
        schema=schema,
        metric=metric_of(schema.target),
        cases=len(encoded),
        groups=len(np.unique(experiment.groups)),
        rarest_class=rarest,
        default_policy=model.default_policy(evidence),
        curves={name: estimate.values.tolist() for name, estimate in estimates.items()},
        intervals={name: estimate.intervals().tolist() for name, estimate in estimates.items()},
        deviations={name: _deviations(each) for name, each in drawn.items() if len(each) > 1},
        asked={name: _asked(traced, schema.names) for name, traced in traces.items()},
        baseline=baselines.constant.values.item(),
        linear=baselines.linear.values.item() if baselines.linear else None,
        true_concepts=true_concepts,
        rated_cases=rated_cases,
        warnings=warnings,
        concepts=concept_scores(fitted, experiment.guesses, labelled.answers) if network.predicts_concepts else [],
        reliance=reliance(network, labelled.sample(2000).encoding(network)),
        expert=_expert_in_words(wrong, adversarial, answers is not None, belief.uses_evidence),
        reliability=experiment.told,
        left_out=left_out,
        impurity=experiment.impurity if leakage else None,
        stopping_rule=rule,
        stopping=_stopping(experiment, rule, traces) if rule and evidence else None,
        caveat=rule.caveat([*experiment.told.values()], evidence, expert, has_drifted=bool(drift)) if rule else None,
        classes=[] if schema.target.is_numeric else class_scores(schema.target, traces[lead]),
        detection=None if positive is None else detection(schema.target, positive, traces[lead], experiment.groups),
        unfamiliar=float(traces[lead].unfamiliar.mean()) if fitted.novelty else None,
        drifted=bool(drift),
        traces=traces,
        estimates=estimates,
        experiment=experiment,
    )


def _policies(
    model: Model, wanted: Sequence[str] | Mapping[str, str | Policy] | None, evidence: bool
) -> dict[str, Policy | Oracle]:
    if not wanted:
        shown = (model.default_policy(evidence), *_SHOWN_BY_DEFAULT)
        wanted = [name for name in model.policies if name in shown]
    if not isinstance(wanted, Mapping):
        names = [wanted] if isinstance(wanted, str) else wanted
        wanted = {name: name for given in names for name in (model.policies if given == "all" else [given])}
    return {name: model.policy(policy) if isinstance(policy, str) else policy for name, policy in wanted.items()}


def _with_stand_ins(schema: Schema, cases: EncodedCases) -> tuple[EncodedCases, list[str]]:
    """A textbook answers for each concept that none of the cases has a rating of. Warnings say what that means."""
    rated, book = is_rated(schema, cases.answers), cases.with_textbook(schema).answers
    is_unrated = rated.sum(0) == 0
    remedy = "Rate some with `coachable serve DIR --rate-test`, and give their export in --answers."
    if names := [c.name for c, lacks in zip(schema.concepts, is_unrated, strict=True) if lacks and c.by_class]:
        from_book = per_slot(schema, is_unrated)
        warning = (
            f"These cases have no ratings of {listed(names, 3)}, so the textbook answers for each case's true class. "
            f"That flatters the figures wherever real cases depart from it. {remedy}"
        )
        return replace(cases, answers=np.where(from_book, book, cases.answers)), [warning]
    if schema.concepts and (count := int((~rated.any(1)).sum())) > len(cases) / 2:
        return cases, [f"{count:,} of these {len(cases):,} cases have no rating, so they get no answers. {remedy}"]
    return cases, []


def _stopping(experiment: Experiment, rule: StoppingRule, traces: Mapping[str, Trace]) -> StoppingOutcome:
    policy, traced = experiment.model.policy(rule.policy), traces.get(rule.policy)
    if traced is None or experiment.policies[rule.policy] is not policy or traced.order.shape[1] < rule.budget:
        traced = trace(experiment.network, experiment.belief, policy, experiment.drawn(), rule.budget)
    return stopping_outcome(traced, rule.threshold, rule.budget, experiment.model.fitted.positive)


def _with_true_answers(experiment: Experiment, evaluated: Estimate) -> Estimate:
    """The evaluated curve if its answers were true, else a further one in the cheapest order."""
    if experiment.expert == "simulated" and not experiment.wrong:
        return evaluated
    truthful = replace(experiment.simulating(0.0, 0.0), policies={"random": random})
    return truthful.estimate(truthful.trace("random"))


def _true_concepts(model: Model, encoded: EncodedCases) -> tuple[float, int]:
    """The metric of the network that reads only concept labels, on the cases that have any, and their number."""
    encoded, reference = encoded.rated(), model.fitted.reference
    if not len(encoded) or reference is None:
        return np.nan, 0
    outputs = [
        reference(reference_inputs(Answers.of(c.answers).to(model.network.device)))
        for c in encoded.chunks(model.network)
    ]
    decision_values = decision_function(torch.cat(outputs)).cpu().numpy()
    return task_metric(model.schema.target, decision_values[:, None], encoded.target).item(), len(encoded)


def _rarest_class(target: Concept, experiment: Experiment) -> ClassCount | None:
    """A case that was rated several times counts once."""
    if target.is_numeric:
        return None
    distinct = set(zip(experiment.cases.ids, experiment.labelled.target.tolist(), strict=True))
    counts = np.bincount([label for _, label in distinct], minlength=len(target.values))
    return ClassCount(target.values[counts.argmin()], int(counts.min()))


def _sample_warnings(experiment: Experiment, rarest: ClassCount | None) -> list[str]:
    model, warnings = experiment.model, []
    if rarest and rarest.cases < _FEWEST_OF_A_CLASS:
        count = f"only {counted(rarest.cases, 'case')}" if rarest.cases else "no case"
        if metric_of(model.schema.target) == "auc":
            effect = "the AUC is very uncertain" if rarest.cases else "there is no AUC"
        else:
            effect = f"these figures say {'little' if rarest.cases else 'nothing'} about that class"
        warnings.append(f"The class {rarest.name!r} has {count} here, so {effect}.")
    if model.layout.group and not experiment.cases.table.has(model.layout.group):
        warnings.append(
            f"These cases have no column {model.layout.group!r}, so the intervals take them as independent. "
            "They are too narrow if several cases belong to one group."
        )
    return warnings


def _deviations(draws: Sequence[Estimate]) -> list[float]:
    return list(map(float, np.std([draw.values for draw in draws], 0, ddof=1)))


def _asked(traced: Trace, names: Sequence[str]) -> list[dict[str, float]]:
    steps = (zip(*np.unique(step, return_counts=True), strict=True) for step in traced.order.T)
    return [{names[concept]: int(count) / len(traced.order) for concept, count in step} for step in steps]


def _expert_in_words(wrong: float, adversarial: bool, real: bool, as_evidence: bool) -> str:
    who = "come from the table" if real else "are all flipped" if adversarial else "are true"
    who = f"are wrong {wrong:.0%} of the time" if wrong else who
    return f"Answers {who}" + (" and also count as evidence." if as_evidence else ".")
