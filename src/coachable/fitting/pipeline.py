"""The order in which things are fitted after training."""

import numpy as np
import torch

from coachable.asking import policies
from coachable.asking.answers import Answers
from coachable.asking.experts import sample_amounts
from coachable.asking.tuning import Choices, Tuning
from coachable.evaluation.trial import Trial
from coachable.fitting.evidence import count_outcomes, fit_answer_weights
from coachable.fitting.networks import clone_skyline, fit_reference
from coachable.fitting.policies import best_policy, search_coop, static_orders
from coachable.nn import ConceptNetwork
from coachable.nn.bottlenecks import LogitBottleneck
from coachable.settings import Settings


def fit_tuning(network: ConceptNetwork, settings: Settings, train: Trial, val: Trial) -> Tuning:
    """Training cases supply counts and examples. Validation cases make every choice."""
    schema = network.schema
    if isinstance(network.bottleneck, LogitBottleneck):
        network.bottleneck.set_anchors(torch.cat([chunk.encoding(network).scores for chunk in train.chunks(network)]))

    baseline = train.target.mean() if schema.target.is_numeric else np.bincount(train.target).argmax()
    has_clone = settings.cloning_epochs > 0 and network.predicts_concepts
    choices = Choices(baseline=float(baseline), amounts=sample_amounts(schema, train.answers), has_clone=has_clone)
    tuning = Tuning(network, choices).to(network.device)
    tuning.counts += count_outcomes(network, tuning, train)
    errors = Answers.of(val.predicted(network) - val.answers)
    tuning.spread.copy_(((errors.values.square().sum(0) + 1) / (errors.known.sum(0) + 1)).sqrt())

    fit_reference(tuning.reference, train, val)
    if tuning.clone is not None:
        clone_skyline(tuning.clone, network, tuning.plain(), train, settings.cloning_epochs)
    tuning.eval().requires_grad_(False)

    val = val.sample(_affordable_cases(network))
    if settings.evidence:
        fit_answer_weights(network, tuning, val)
    if network.predicts_concepts:
        tuning.choose(orders=static_orders(network, tuning, val))
        if policies.obstacle("coop", network, tuning) is None:
            tuning.choose(coop=search_coop(network, tuning, val))
        plain = best_policy(network, tuning, tuning.plain(), val)
        default = best_policy(network, tuning, tuning.weighing(), val) if tuning.choices.answer_weights else plain
        tuning.choose(plain_policy=plain, default_policy=default)
    return tuning


def _affordable_cases(network: ConceptNetwork) -> int:
    """Look-ahead costs slots × first-layer units per case, so very wide models use fewer validation cases."""
    slots, _, width = network.head.first.weight.shape
    return int(np.clip(2**26 // (slots * width), 100, 2000))
