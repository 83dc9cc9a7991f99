"""Running an experiment, and gathering its figures and warnings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
import torch

from coachable._utils.text import counted
from coachable.asking.questions import question_of
from coachable.asking.stopping import Expert
from coachable.belief import Guesses
from coachable.belief.answers import Answers
from coachable.belief.decision import NONE_OF_THESE
from coachable.belief.head import reference_inputs
from coachable.evaluation.experiment import Experiment
from coachable.evaluation.leakage import reliance
from coachable.evaluation.results import ClassCount, Evaluation, FoldScore
from coachable.schema import Schema
from coachable.scoring.baselines import Baselines, answer_warnings, baseline_warnings, linear_outputs
from coachable.scoring.classes import class_scores, detection
from coachable.scoring.concepts import ConceptScore, concept_scores
from coachable.scoring.intervals import Estimate
from coachable.scoring.metrics import metric_of, task_metric
from coachable.scoring.stopping import StoppingOutcome, stopping_outcome
from coachable.scoring.trace import Trace, decision_function, trace

_FEWEST_OF_A_CLASS = 10
_MOST_FROM_NEW_SOURCES = 0.05
"""With a larger share of cases from sources that were learnt later, a guarantee is not claimed."""


@torch.no_grad()
def measured(experiment: Experiment, warnings: list[str], leakage: bool) -> Evaluation:
    model, trials, lead = experiment.model, experiment.trials, experiment.policy
    schema, fitted, target = model.schema, model.fitted, model.schema.target
    traces = {name: experiment.trace(name) for name in experiment.policies}
    drawn = {
        name: [experiment.estimate(experiment.trace(name, n) if n else first) for n in range(experiment.repeats(name))]
        for name, first in traces.items()
    }
    estimates, traced = {name: Estimate.mean(each) for name, each in drawn.items()}, traces[lead]
    baselines, rarest = _baselines(experiment, traced), _rarest_class(experiment)
    true_concepts, rated_cases = _true_concepts(experiment)
    drift = next(filter(None, (trial.model.drift(trial.labelled) for trial in trials)), None)
    positive = 1 if fitted.positive is None and schema.outputs == 2 else fitted.positive
    has_none = target.kind == "categorical" and schema.outputs > 2 and trials[0].belief.uses_evidence
    first_network = trials[0].model.network
    return Evaluation(
        schema=schema,
        metric=metric_of(target),
        cases=len(traced.truth),
        groups=len(np.unique(experiment.groups)),
        rarest_class=rarest,
        default_policy=model.default_policy(experiment.evidence),
        curves={name: estimate.values.tolist() for name, estimate in estimates.items()},
        intervals={name: estimate.intervals().tolist() for name, estimate in estimates.items()},
        deviations={name: _deviations(each) for name, each in drawn.items() if len(each) > 1},
        asked={name: _asked(each, schema) for name, each in traces.items()},
        baselines=baselines,
        true_concepts=true_concepts,
        rated_cases=rated_cases,
        warnings=[
            *warnings,
            *filter(None, [model.unknown_concepts_warning, drift]),
            *_sample_warnings(experiment, rarest),
            *baseline_warnings(estimates[lead], baselines),
            *answer_warnings(_with_true_answers(experiment, estimates[lead])),
        ],
        concepts=_concept_scores(experiment) if model.network.predicts_concepts else [],
        reliance=reliance(first_network, trials[0].labelled.sample(2000).encoding(first_network)),
        expert=_expert_in_words(experiment),
        reliability=experiment.reliabilities,
        left_out=sum(trial.left_out for trial in trials),
        impurity=experiment.impurity if leakage else None,
        stopping_rule=fitted.choices.stopping,
        stopping=_stopping(experiment) if fitted.choices.stopping and experiment.evidence else None,
        caveat=_caveat(experiment, bool(drift)),
        classes=[] if target.is_numeric else class_scores(target, traced),
        detection=None if positive is None else detection(target, positive, traced, experiment.groups),
        unfamiliar=float(traced.unfamiliar.mean()) if fitted.novelty else None,
        drifted=bool(drift),
        none_of_these=(traced.none_of_these >= NONE_OF_THESE).sum(0).tolist() if has_none else [],
        folds=list(_fold_scores(experiment, traced, positive)) if experiment.folds else [],
        traces=traces,
        estimates=estimates,
        experiment=experiment,
    )


def _concept_scores(experiment: Experiment) -> list[ConceptScore]:
    each = [trial.labelled.guesses(trial.belief) for trial in experiment.trials]
    return concept_scores(experiment.model.fitted, Guesses(*map(torch.cat, zip(*each, strict=True))), experiment.labels)


def _baselines(experiment: Experiment, traced: Trace) -> Baselines:
    target, trials = experiment.model.schema.target, experiment.trials
    each = (linear_outputs(trial.model.fitted, trial.labelled) for trial in trials)
    linear = [outputs for outputs in each if outputs is not None]
    constant = np.array([trial.model.fitted.choices.baseline for trial in trials])[experiment.trial_of]
    constant *= metric_of(target) != "auc"  # Folds whose majorities differ would seem to rank the cases.
    return Baselines.of(target, traced, experiment.groups, constant, torch.cat(linear) if linear else None)


def _fold_scores(experiment: Experiment, traced: Trace, positive: int | None) -> Iterator[FoldScore]:
    target, by = experiment.model.schema.target, experiment.folds
    for index, trial in enumerate(experiment.trials):
        part, groups = traced.take(experiment.trial_of == index), experiment.groups[experiment.trial_of == index]
        estimate = Estimate.of(target, part.decision_values, part.truth, groups)
        found = None if positive is None else detection(target, positive, part, groups)
        name = trial.cases.table.text(by).cells()[0] if isinstance(by, str) else str(index + 1)
        yield FoldScore(name, len(groups), estimate.values.tolist(), estimate.intervals().tolist(), found)


def _stopping(experiment: Experiment) -> StoppingOutcome:
    """Each trial stops by its own model's rule."""
    outcomes = []
    for trial in experiment.trials:
        model, rule = trial.model, trial.model.fitted.choices.stopping
        assert rule
        cases = trial.drawn(experiment.wrong)
        traced = trace(model.network, trial.belief, model.policy(rule.policy), cases, rule.budget)
        outcomes.append(stopping_outcome(traced, rule.threshold, rule.budget, model.fitted.positive))
    return StoppingOutcome.pooled(outcomes)


def _caveat(experiment: Experiment, has_drifted: bool) -> str | None:
    if (rule := experiment.model.fitted.choices.stopping) is None:
        return None
    states = (state for trial in experiment.trials for state, _, _ in trial.labelled.batches(trial.belief))
    from_new = float(torch.cat([~state.posterior.is_home for state in states]).float().mean())
    expert: Expert = 1 - experiment.wrong if experiment.expert == "simulated" else experiment.expert
    reliabilities = [*experiment.reliabilities.values()]
    return rule.caveat(reliabilities, experiment.evidence, expert, has_drifted, from_new > _MOST_FROM_NEW_SOURCES)


def _with_true_answers(experiment: Experiment, evaluated: Estimate) -> Estimate:
    """The evaluated curve if it had true answers. Otherwise a new one, in a random order since that is quickest."""
    if experiment.expert == "simulated" and not experiment.wrong:
        return evaluated
    truthful = experiment.simulating(0.0, 0.0).at_random()
    return truthful.estimate(truthful.trace(truthful.policy))


def _true_concepts(experiment: Experiment) -> tuple[float, int]:
    """The metric of the network that reads only concept labels, on the cases that have any, and their number."""
    outputs, truths = [], []
    for trial in experiment.trials:
        if reference := trial.model.fitted.reference:
            for chunk in trial.labelled.rated().chunks(trial.model.network):
                outputs.append(reference(reference_inputs(Answers.of(chunk.answers).to(trial.model.network.device))))
                truths.append(chunk.target)
    if not outputs:
        return np.nan, 0
    values, truth = decision_function(torch.cat(outputs)).cpu().numpy(), np.concatenate(truths)
    return task_metric(experiment.model.schema.target, values[:, None], truth).item(), len(truth)


def _rarest_class(experiment: Experiment) -> ClassCount | None:
    """A case that was rated several times counts once."""
    if (target := experiment.model.schema.target).is_numeric:
        return None
    each = (set(zip(trial.cases.ids, trial.labelled.target.tolist(), strict=True)) for trial in experiment.trials)
    counts = np.bincount([label for distinct in each for _, label in distinct], minlength=len(target.values))
    return ClassCount(target.values[counts.argmin()], int(counts.min()))


def _sample_warnings(experiment: Experiment, rarest: ClassCount | None) -> Iterator[str]:
    model = experiment.model
    if rarest and rarest.cases < _FEWEST_OF_A_CLASS:
        count = f"only {counted(rarest.cases, 'case')}" if rarest.cases else "no case"
        if metric_of(model.schema.target) == "auc":
            effect = "the AUC is very uncertain" if rarest.cases else "there is no AUC"
        else:
            effect = f"these figures say {'little' if rarest.cases else 'nothing'} about that class"
        yield f"The class {rarest.name!r} has {count} here, so {effect}."
    if model.layout.group and not experiment.trials[0].cases.table.has(model.layout.group):
        yield (
            f"These cases have no column {model.layout.group!r}, so the intervals take them as independent. "
            "They are too narrow if several cases belong to one group."
        )


def _deviations(draws: Sequence[Estimate]) -> list[float]:
    return list(map(float, np.std([draw.values for draw in draws], 0, ddof=1)))


def _asked(traced: Trace, schema: Schema) -> list[dict[str, float]]:
    names = [question_of(schema, concept).name for concept in range(len(schema.concepts))]
    steps = (Counter(names[concept] for concept in sorted(step)) for step in traced.order.T.tolist())
    return [{name: count / len(traced.order) for name, count in step.items()} for step in steps]


def _expert_in_words(experiment: Experiment) -> str:
    who = {"table": "come from the table", "adversary": "are all flipped", "simulated": "are true"}[experiment.expert]
    who = f"are wrong {experiment.wrong:.0%} of the time" if experiment.wrong else who
    if not experiment.trials[0].belief.uses_evidence:
        return f"Answers {who}. Each overwrites the model's own guess."
    shares = experiment.reliabilities.values()
    on_average = " on average" * (max(shares) - min(shares) > 0.005)
    return f"Answers {who}. The model assumes that {fmean(shares):.0%} of them are right{on_average}."
