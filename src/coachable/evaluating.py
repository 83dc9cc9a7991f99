"""`evaluate`: what a model achieves alone, and what each answer gains."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike

import numpy as np
import torch
from numpy.typing import NDArray

from coachable.asking.answers import Answers
from coachable.asking.experts import adversary
from coachable.asking.rollout import Oracle, Policy
from coachable.console import log
from coachable.data import splits
from coachable.data.assembly import check_labels, labelled_cases
from coachable.data.cases import Cases
from coachable.data.formats import TableSource, load_table
from coachable.data.unlabelled import layout_for
from coachable.errors import InputError
from coachable.evaluation.concepts import concept_scores
from coachable.evaluation.experiment import Experiment
from coachable.evaluation.metrics import metric_of, task_metric
from coachable.evaluation.reliance import reliance
from coachable.evaluation.results import Evaluation
from coachable.evaluation.stopping import stopping_outcome
from coachable.evaluation.trial import Trace, Trial, trace, verdict
from coachable.fitting.networks import reference_outputs
from coachable.model import Model, parts
from coachable.replaying import estimated_weighing, rated
from coachable.trained import Reliability, Trained

_SHOWN_BY_DEFAULT = ("learned", "information", "ucp", "random", "skyline")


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
        cases: A split or a table. By default, the test split that the model was trained beside.
        policies: Names, or a mapping from your own names to names or functions of a `State`.
        questions: Stop after this many. By default, ask every concept.
        wrong: The probability that a simulated answer is wrong.
        adversarial: Flip every slot of every answer, as IntCEM §6.9 does.
        answers: A table of real answers to replay in place of the labels.
        reliability: What the model is told of the expert. By default the truth, or an estimate from `answers`.
        evidence: False applies answers exactly as the papers do.
        draws: Repetitions, where the order or the answers are random.
        leakage: Also compute the Oracle Impurity Score.
    """
    if not 0 <= wrong <= 1 or draws < 1 or (questions is not None and questions < 0):
        raise InputError("wrong is a probability, draws is at least 1, and questions is at least 0.")
    if bool(wrong) + adversarial + (answers is not None) > 1:
        raise InputError("Choose one kind of expert: --wrong, --adversarial or --answers.")
    trained = parts(model)
    network, tuning, schema = trained.network, trained.tuning, trained.schema
    chosen = _policies(trained, policies, evidence)
    cases, left_out = _cases(trained, cases, images), 0
    weighing = trained.weighing(1 - wrong if reliability is None else reliability, evidence)

    if answers is None:
        labelled = trained.trial(cases)
        trial = replace(labelled, answers=adversary(schema, labelled.answers)) if adversarial else labelled
    else:
        ratings = trained.ratings(answers)
        labelled, trial, left_out = rated(trained, cases, ratings)
        if reliability is None:
            weighing = estimated_weighing(trained, ratings, cases, evidence)
        cases = cases.take(ratings.join(cases.ids)[0])

    experiment = Experiment(
        model_name=trained.name,
        network=network,
        tuning=tuning,
        cases=cases,
        labelled=labelled,
        answered=trial,
        expert="table" if answers is not None else "adversary" if adversarial else "simulated",
        wrong=wrong,
        weighing=weighing,
        evidence=evidence,
        policies=chosen,
        questions=questions,
        draws=draws,
    )
    if leakage and not experiment.has_probabilities:
        log.warning("The Oracle Impurity Score needs concepts that are predicted as probabilities.")

    curves: dict[str, list[NDArray[np.float64]]] = {}
    traces: dict[str, Trace] = {}
    for name in chosen:
        for draw in range(experiment.repeats(name)):
            traced = experiment.trace(name, draw)
            traces.setdefault(name, traced)
            curves.setdefault(name, []).append(traced.curve(schema.target))

    rule, stopping = tuning.choices.stopping if evidence else None, None
    if rule:
        policy = trained.policy(rule.policy)
        if chosen.get(rule.policy) is policy and (questions is None or questions >= rule.budget):
            traced = traces[rule.policy]
        else:
            traced = trace(network, weighing, policy, experiment.drawn(), rule.budget)
        stopping = stopping_outcome(traced, rule.threshold, rule.budget)

    baseline, true_concepts = _baselines(trained, labelled)
    predicted = labelled.predicted(network) if network.predicts_concepts else None
    return Evaluation(
        schema=schema,
        metric=metric_of(schema.target),
        cases=len(trial),
        default_policy=trained.default_policy(evidence),
        curves={name: np.mean(drawn, 0).tolist() for name, drawn in curves.items()},
        deviations={name: np.std(drawn, 0, ddof=1).tolist() for name, drawn in curves.items() if len(drawn) > 1},
        asked={name: _asked(traced, schema.names) for name, traced in traces.items()},
        baseline=baseline,
        true_concepts=true_concepts,
        concepts=[] if predicted is None else concept_scores(schema, tuning, predicted, labelled.answers),
        reliance=reliance(network, labelled.sample(2000).encoding(network)),
        expert=_expert_in_words(wrong, adversarial, answers is not None, weighing.evidence is not None),
        reliability=dict(zip(schema.names, (1 - weighing.error).tolist(), strict=True)),
        left_out=left_out,
        impurity=experiment.impurity if leakage else None,
        stopping_rule=rule,
        stopping=stopping,
        traces=traces,
        experiment=experiment,
    )


def _cases(model: Trained, source: Cases | TableSource | None, images: str | PathLike[str] | None) -> Cases:
    if source is None and images is not None:
        model = replace(model, layout=model.layout.model_copy(update={"images": str(images)}))
    if source is None or isinstance(source, Cases):
        cases = model.split("test") if source is None else source
    else:
        table, column = load_table(source, model.layout.missing), model.layout.split
        parts = splits.by_column(table, column) if column and table.has(column) else {}
        if "test" in parts and len(parts) > 1:
            log.warning("Using the %s test rows of %s.", f"{len(parts['test']):,}", table.name)
            table = table.take(parts["test"])
        cases = labelled_cases(table, layout_for(table, model.layout, images), model.schema.target.name)
    check_labels(cases.table, model.schema)
    return cases


def _policies(
    model: Trained, wanted: Sequence[str] | Mapping[str, str | Policy] | None, evidence: bool
) -> dict[str, Policy | Oracle]:
    if not wanted:
        shown = (model.default_policy(evidence), *_SHOWN_BY_DEFAULT)
        wanted = [name for name in model.policies if name in shown]
    if not isinstance(wanted, Mapping):
        names = [wanted] if isinstance(wanted, str) else wanted
        wanted = {name: name for given in names for name in (model.policies if given == "all" else [given])}
    return {name: model.policy(policy) if isinstance(policy, str) else policy for name, policy in wanted.items()}


def _baselines(model: Trained, trial: Trial) -> tuple[float, float]:
    constant = np.full(len(trial), model.tuning.choices.baseline)
    outputs = (reference_outputs(model.tuning.reference, Answers.of(c.answers)) for c in trial.chunks(model.network))
    from_concepts = np.concatenate([verdict(chunk).cpu().numpy() for chunk in outputs])
    baseline, true_concepts = task_metric(model.schema.target, np.stack([constant, from_concepts], 1), trial.target)
    return float(baseline), float(true_concepts)


def _asked(traced: Trace, names: Sequence[str]) -> list[dict[str, float]]:
    steps = (zip(*np.unique(step, return_counts=True), strict=True) for step in traced.order.T)
    return [{names[concept]: int(count) / len(traced.order) for concept, count in step} for step in steps]


def _expert_in_words(wrong: float, adversarial: bool, real: bool, as_evidence: bool) -> str:
    who = "come from the table" if real else "are all flipped" if adversarial else "are true"
    who = f"are wrong {wrong:.0%} of the time" if wrong else who
    return f"Answers {who}" + (" and also count as evidence." if as_evidence else ".")
