"""The order in which things are fitted after training."""

import numpy as np
import torch

from coachable.asking import policies
from coachable.asking.answers import Answers
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Choices, Fitted
from coachable.asking.simulated_experts import sample_amounts
from coachable.nn import ConceptNetwork
from coachable.nn.bottlenecks import LogitBottleneck
from coachable.posthoc.belief import count_outcomes, fit_answer_weights
from coachable.posthoc.networks import clone_skyline, fit_reference
from coachable.posthoc.policies import best_policy, search_coop, static_orders
from coachable.settings import Settings


def fit_posthoc(network: ConceptNetwork, settings: Settings, train: EncodedCases, val: EncodedCases) -> Fitted:
    """Training cases supply counts and examples. Validation cases make every choice."""
    schema = network.schema
    if isinstance(network.bottleneck, LogitBottleneck):
        network.bottleneck.set_anchors(torch.cat([chunk.encoding(network).scores for chunk in train.chunks(network)]))

    baseline = train.target.mean() if schema.target.is_numeric else np.bincount(train.target).argmax()
    has_clone = settings.cloning_epochs > 0 and network.predicts_concepts
    choices = Choices(baseline=float(baseline), amounts=sample_amounts(schema, train.answers), has_clone=has_clone)
    fitted = Fitted(network, choices).to(network.device)
    fitted.counts += count_outcomes(network, fitted, train)
    errors = Answers.of(val.predicted(network) - val.answers)
    fitted.spread.copy_(((errors.values.square().sum(0) + 1) / (errors.known.sum(0) + 1)).sqrt())

    fit_reference(fitted.reference, train, val)
    if fitted.clone is not None:
        clone_skyline(fitted.clone, network, fitted.plain(), train, settings.cloning_epochs)
    fitted.eval().requires_grad_(False)

    val = val.sample(_affordable_cases(network))
    if settings.evidence:
        fit_answer_weights(network, fitted, val)
    if network.predicts_concepts:
        fitted.choose(orders=static_orders(network, fitted, val))
        if policies.obstacle("coop", network, fitted) is None:
            fitted.choose(coop=search_coop(network, fitted, val))
        plain = best_policy(network, fitted, fitted.plain(), val)
        default = best_policy(network, fitted, fitted.belief(), val) if fitted.choices.answer_weights else plain
        fitted.choose(plain_policy=plain, default_policy=default)
    return fitted


def _affordable_cases(network: ConceptNetwork) -> int:
    """Look-ahead costs slots × first-layer units per case, so very wide models use fewer validation cases."""
    slots, _, width = network.head.first.weight.shape
    return int(np.clip(2**26 // (slots * width), 100, 2000))
