"""The order in which things are fitted after training. Each step takes what it needs, and returns a value."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from coachable.asking import policies
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Choices, Fitted
from coachable.asking.simulated_experts import sample_amounts
from coachable.belief.answers import Answers
from coachable.belief.novelty import Novelty
from coachable.belief.outcomes import Outcomes
from coachable.features.encoder import Encoder
from coachable.learning.belief import fit_joint, learnt_concepts
from coachable.learning.costs import with_costs
from coachable.learning.linear import Design, fit_baseline
from coachable.learning.networks import clone_skyline, fit_reference
from coachable.learning.novelty import fit_novelty
from coachable.learning.policies import best_policy, search_coop, static_orders
from coachable.nn import ConceptNetwork
from coachable.settings import Settings


def fit_posthoc(
    encoder: Encoder, network: ConceptNetwork, settings: Settings, train: EncodedCases, val: EncodedCases
) -> Fitted:
    """Training cases supply counts and examples. Validation cases make every choice."""
    schema, device = network.schema, network.device
    # The joint belief takes a textbook as its prior. All else takes it as labels, as the network did.
    rated_train, rated_val, train, val = train, val, train.with_textbook(schema), val.with_textbook(schema)
    outcomes, design = Outcomes(schema).to(device), Design.of(encoder, network, train)
    baseline = train.target.mean() if schema.target.is_numeric else np.bincount(train.target).argmax()
    errors = Answers.of(val.predicted(network) - val.answers)
    fitted = Fitted(
        network,
        outcomes,
        Choices(baseline=float(baseline), amounts=sample_amounts(schema, train.answers), seeds_by_content=True),
        counts=count_outcomes(network, outcomes, train),
        residual_std=((errors.values.square().sum(0) + 1) / (errors.known.sum(0) + 1)).sqrt().to(device),
        reference=fit_reference(schema, train, val).to(device),
        linear=fit_baseline(design, train, val, schema.outputs).to(device),
        novelty=fit_detector(encoder, train, val),
    )
    if settings.cloning_epochs and network.predicts_concepts:
        clone = clone_skyline(fitted.plain(), train, settings.cloning_epochs)
        fitted = replace(fitted, clone=clone).with_choices(has_clone=True)

    val, few_rated = (cases.sample(affordable_cases(network)) for cases in (val, rated_val))
    if settings.evidence and schema.concepts:
        joint, is_beaten = fit_joint(fitted, design, rated_train, few_rated, learnt_concepts(schema, train))
        fitted = fitted if is_beaten else replace(fitted, joint=joint)
    if not network.predicts_concepts:
        return with_costs(fitted, settings, rated_val)
    fitted = fitted.with_choices(orders=static_orders(fitted, val))
    if policies.obstacle("coop", network, fitted) is None:
        fitted = fitted.with_choices(coop=search_coop(fitted, val))
    plain = best_policy(fitted, fitted.plain(), val)
    default = best_policy(fitted, fitted.belief(), few_rated) if fitted.joint else plain
    return with_costs(fitted.with_choices(plain_policy=plain, default_policy=default), settings, rated_val)


def fit_detector(encoder: Encoder, train: EncodedCases, val: EncodedCases) -> Novelty:
    seen, held_out = (torch.tensor(cases.sample(20_000).features) for cases in (train, val))
    is_fixed, is_pooled = encoder.frozen or bool(encoder.passthrough), encoder.pretrained or bool(encoder.watched)
    is_pooled &= not encoder.backbone.architecture.branches  # The root of a missing input's mean would stand out.
    given = torch.from_numpy(encoder.stages_given(torch.cat([held_out, seen]).numpy()))
    return fit_novelty(encoder.stages, seen, held_out, is_fixed, is_pooled, given).to(encoder.device)


def count_outcomes(network: ConceptNetwork, outcomes: Outcomes, cases: EncodedCases) -> Tensor:
    """How often each outcome is given in each class, [K, O]. A numeric target has one class."""
    counts = torch.zeros(network.schema.outputs, len(outcomes), device=network.device)
    for chunk in cases.chunks(network):
        classes = np.zeros(len(chunk), dtype=np.int64) if network.schema.target.is_numeric else chunk.target
        settled = outcomes.certain(Answers.of(chunk.answers).to(network.device))
        counts.index_add_(0, torch.tensor(classes, device=network.device), settled)
    return counts


def affordable_cases(network: ConceptNetwork) -> int:
    """Look-ahead costs slots × first-layer units per case, so very wide models use fewer validation cases."""
    slots, _, width = network.head.first.weight.shape
    return int(np.clip(2**26 // max(slots * width, 1), 100, 2000))
