"""The order in which things are fitted once the network's weights are fixed. `train` and `update` share it."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch

from coachable.asking.copula import fit_copula
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Choices, Fitted
from coachable.asking.stopping import Guarantee
from coachable.belief.answers import Answers
from coachable.belief.joint import JointPosterior
from coachable.belief.novelty import Novelty, fit_novelty
from coachable.belief.outcomes import Outcomes
from coachable.features.encoder import Encoder
from coachable.learning.belief import CrossFit, fit_belief
from coachable.learning.costs import with_costs, with_sensitivity
from coachable.learning.folds import Folds
from coachable.learning.linear import Design, fit_baseline
from coachable.learning.members import fit_reference
from coachable.model.model import Model
from coachable.model.records import Records
from coachable.nn import ConceptNetwork
from coachable.scoring.choosing import best_policy, static_orders, with_baseline_policy
from coachable.scoring.guarantee import with_stopping_rule


@torch.no_grad()
def first_fitted(encoder: Encoder, network: ConceptNetwork, records: Records) -> Fitted:
    """What no later rating changes. Answers so far follow the papers' rule."""
    schema, train, val = network.schema, records.known["train"].encoded, records.known["val"].encoded
    baseline = train.target.mean() if schema.target.is_numeric else np.bincount(train.target).argmax()
    errors, outcomes = Answers.of(val.predicted(network) - val.with_textbook(schema).answers), Outcomes(schema)
    return Fitted(
        counts=torch.zeros(schema.outputs, len(outcomes), device=network.device),
        residual_std=((errors.values.square().sum(0) + 1) / (errors.known.sum(0) + 1)).sqrt().to(network.device),
        novelty=fit_detector(encoder, records),
        network=network,
        outcomes=outcomes.to(network.device),
        choices=Choices(baseline=float(baseline)),
    )


def fit_detector(encoder: Encoder, records: Records) -> Novelty:
    seen, held_out = (torch.tensor(records.known[name].encoded.sample(20_000).features) for name in ("train", "val"))
    # In a mix, a missing input has mean features, which are no activations.
    is_pooled = (encoder.pretrained or bool(encoder.watched)) and not encoder.backbone.architecture.branches
    given = torch.from_numpy(encoder.stages_given(torch.cat([held_out, seen]).numpy()))
    return fit_novelty(encoder.stages, seen, held_out, encoder.is_fixed, is_pooled, given).to(encoder.device)


def cross_fit(model: Model, records: Records) -> CrossFit:
    """The joint belief from the ratings in these records."""
    train, val = (records.taught(name, model.schema) for name in ("train", "val"))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(model.settings.seed)
        folds = Folds.of(train, val, model.is_seen, records.copies, records.rated_new_cases(model.schema))
        return fit_belief(model.fitted, Design.of(model.encoder, train), folds)


@torch.no_grad()
def with_belief(model: Model, has_joint: bool) -> tuple[Model, CrossFit | None]:
    """With all that follows from the ratings in its records."""
    schema, device, fit = model.schema, model.network.device, None
    train, val = (model.known(name) for name in ("train", "val"))
    if has_joint:
        fit = cross_fit(model, model.full_records)
        joint = fit.joints[-1].to(device)
        fitted = replace(model.fitted, joint=joint, linear=joint.members.linear)
    else:
        design = Design.of(model.encoder, train)
        fitted = replace(
            model.fitted, linear=fit_baseline(design, train.sample(20_000), val, schema.outputs).to(device)
        )
    train = EncodedCases.joined([train, model.full_records.rated_new_cases(schema)]).with_textbook(schema)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(model.settings.seed)
        reference = fit_reference(Outcomes(schema), train.rated(), val.with_textbook(schema).rated())
    fitted = replace(fitted, counts=_counts(fitted, train), reference=reference and reference.to(device))
    if fitted.joint and len(rated := train.rated().sample(5000)) and fitted.outcomes.is_continuous.any():
        state, answers, target = rated.opened(fitted.belief())
        fitted = replace(fitted, copula=fit_copula(cast(JointPosterior, state.posterior), answers, target))
    return replace(model, fitted=fitted), fit


def with_policies(model: Model) -> Model:
    """The orders of the simple policies, the papers' other baselines if the settings ask for them, and the default."""
    if not model.network.predicts_concepts:
        return model
    settings, (train, val) = model.settings, (model.known(name) for name in ("train", "val"))
    fitted = model.fitted.with_choices(orders=static_orders(model.fitted, val))
    for name, is_asked in (("cloned-skyline", settings.cloning_epochs), ("coop", settings.search_coop)):
        fitted = with_baseline_policy(fitted, name, train, val, settings) if is_asked else fitted
    default = best_policy(fitted, val)
    return replace(
        model,
        fitted=fitted.with_choices(default_policy=default, plain_policy="information" if fitted.joint else default),
    )


def with_promises(model: Model, fit: CrossFit | None, guarantee: Guarantee | None) -> Model:
    """With the costs of mistakes, the sensitivity and the stopping rule, for the experts that the model expects."""
    fitted = with_costs(model.fitted, model.settings)
    if sensitivity := model.settings.min_sensitivity:
        fit = fit or (cross_fit(model, model.full_records) if fitted.joint else None)
        fitted = with_sensitivity(fitted, sensitivity, model.known("val"), fit, guarantee)
    if guarantee:
        fitted = with_stopping_rule(fitted, model.known("val"), model.known("calibration"), guarantee)
    return replace(model, fitted=fitted)


def _counts(fitted: Fitted, cases: EncodedCases) -> torch.Tensor:
    """How often each outcome is given in each class, [K, O]. A numeric target has one class."""
    counts, network = torch.zeros_like(fitted.counts), fitted.network
    for chunk in cases.chunks(network):
        classes = np.zeros(len(chunk), dtype=np.int64) if network.schema.target.is_numeric else chunk.target
        settled = fitted.outcomes.certain(Answers.of(chunk.answers).to(network.device))
        counts.index_add_(0, torch.tensor(classes, device=network.device), settled)
    return counts
