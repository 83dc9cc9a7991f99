"""`evaluate`: what a model achieves alone, and what each answer gains."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike

import numpy as np
import torch
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable.asking.answers import Answers
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.rollout import Oracle, Policy
from coachable.asking.simulated_experts import adversary
from coachable.data import splits
from coachable.data.cases import Cases
from coachable.data.new_cases import layout_for
from coachable.data.read import check_labels, labelled_cases
from coachable.errors import InputError
from coachable.evaluation.experiment import Experiment
from coachable.evaluation.leakage import reliance
from coachable.evaluation.results import Evaluation
from coachable.model.model import Model, Reliability
from coachable.posthoc.networks import reference_outputs
from coachable.posthoc.reliability import estimated_belief, rated
from coachable.scoring.concepts import concept_scores
from coachable.scoring.metrics import metric_of, task_metric
from coachable.scoring.stopping import stopping_outcome
from coachable.scoring.trace import Trace, decision_function, trace
from coachable.tables.load import TableSource, load_table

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
    network, fitted, schema = model.network, model.fitted, model.schema
    chosen = _policies(model, policies, evidence)
    cases, left_out = _cases(model, cases, images), 0
    belief = model.belief(1 - wrong if reliability is None else reliability, evidence)

    if answers is None:
        labelled = model.encode(cases)
        encoded = replace(labelled, answers=adversary(schema, labelled.answers)) if adversarial else labelled
    else:
        ratings = model.ratings(answers)
        labelled, encoded, left_out = rated(model, cases, ratings)
        if reliability is None:
            belief = estimated_belief(model, ratings, cases, evidence)
        cases = cases.take(ratings.join(cases.ids)[0])

    experiment = Experiment(
        model_name=model.name,
        network=network,
        fitted=fitted,
        cases=cases,
        labelled=labelled,
        answered=encoded,
        expert="table" if answers is not None else "adversary" if adversarial else "simulated",
        wrong=wrong,
        belief=belief,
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

    rule, stopping = fitted.choices.stopping if evidence else None, None
    if rule:
        policy = model.policy(rule.policy)
        if chosen.get(rule.policy) is policy and (questions is None or questions >= rule.budget):
            traced = traces[rule.policy]
        else:
            traced = trace(network, belief, policy, experiment.drawn(), rule.budget)
        stopping = stopping_outcome(traced, rule.threshold, rule.budget)

    baseline, true_concepts = _baselines(model, labelled)
    predicted = labelled.predicted(network) if network.predicts_concepts else None
    return Evaluation(
        schema=schema,
        metric=metric_of(schema.target),
        cases=len(encoded),
        default_policy=model.default_policy(evidence),
        curves={name: np.mean(drawn, 0).tolist() for name, drawn in curves.items()},
        deviations={name: np.std(drawn, 0, ddof=1).tolist() for name, drawn in curves.items() if len(drawn) > 1},
        asked={name: _asked(traced, schema.names) for name, traced in traces.items()},
        baseline=baseline,
        true_concepts=true_concepts,
        concepts=[] if predicted is None else concept_scores(schema, fitted, predicted, labelled.answers),
        reliance=reliance(network, labelled.sample(2000).encoding(network)),
        expert=_expert_in_words(wrong, adversarial, answers is not None, belief.evidence is not None),
        reliability=dict(zip(schema.names, (1 - belief.error).tolist(), strict=True)),
        left_out=left_out,
        impurity=experiment.impurity if leakage else None,
        stopping_rule=rule,
        stopping=stopping,
        traces=traces,
        experiment=experiment,
    )


def _cases(model: Model, source: Cases | TableSource | None, images: str | PathLike[str] | None) -> Cases:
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
    model: Model, wanted: Sequence[str] | Mapping[str, str | Policy] | None, evidence: bool
) -> dict[str, Policy | Oracle]:
    if not wanted:
        shown = (model.default_policy(evidence), *_SHOWN_BY_DEFAULT)
        wanted = [name for name in model.policies if name in shown]
    if not isinstance(wanted, Mapping):
        names = [wanted] if isinstance(wanted, str) else wanted
        wanted = {name: name for given in names for name in (model.policies if given == "all" else [given])}
    return {name: model.policy(policy) if isinstance(policy, str) else policy for name, policy in wanted.items()}


def _baselines(model: Model, encoded: EncodedCases) -> tuple[float, float]:
    constant = np.full(len(encoded), model.fitted.choices.baseline)
    outputs = (reference_outputs(model.fitted.reference, Answers.of(c.answers)) for c in encoded.chunks(model.network))
    from_concepts = np.concatenate([decision_function(chunk).cpu().numpy() for chunk in outputs])
    baseline, true_concepts = task_metric(model.schema.target, np.stack([constant, from_concepts], 1), encoded.target)
    return float(baseline), float(true_concepts)


def _asked(traced: Trace, names: Sequence[str]) -> list[dict[str, float]]:
    steps = (zip(*np.unique(step, return_counts=True), strict=True) for step in traced.order.T)
    return [{names[concept]: int(count) / len(traced.order) for concept, count in step} for step in steps]


def _expert_in_words(wrong: float, adversarial: bool, real: bool, as_evidence: bool) -> str:
    who = "come from the table" if real else "are all flipped" if adversarial else "are true"
    who = f"are wrong {wrong:.0%} of the time" if wrong else who
    return f"Answers {who}" + (" and also count as evidence." if as_evidence else ".")
