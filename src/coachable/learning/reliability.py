"""Learning a real expert from a table of answers, to keep in a model or to use in one evaluation."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted, Raters
from coachable.belief import Belief
from coachable.belief.answers import Answers
from coachable.belief.joint.expert import Expert
from coachable.belief.outcomes import INTERVALS, Outcomes
from coachable.data.cases import Cases
from coachable.data.ratings import Ratings
from coachable.learning import version1
from coachable.learning.belief import MOST_NORMAL_SLOTS, fit_expert_weights
from coachable.learning.matching import Rated, by_id, rated_cases
from coachable.learning.pipeline import affordable_cases
from coachable.learning.policies import best_policy
from coachable.learning.raters import class_answers, dawid_skene, linear_errors
from coachable.model.model import Model
from coachable.model.provenance import Origin, packed
from coachable.tables.table import Rows

_ENOUGH_RATINGS = 50
"""Of training and of validation cases each, to learn what raters say of each class and how much that counts."""


def with_raters(model: Model, ratings: Ratings, parts: dict[str, Rated], rater: str | None) -> Model:
    """With what these answers show of the people who gave them. The model must have a joint belief."""
    expert, raters = _learnt(model.fitted, ratings, parts)
    column = rater or model.fitted.choices.raters.column
    fitted = replace(model.fitted, expert=expert).with_choices(raters=Raters(column=column, error_scales=raters))
    if (
        "val" in parts
        and len(parts["val"].rows) >= _ENOUGH_RATINGS
        and model.network.predicts_concepts
        and not fitted.costs
    ):
        val = parts["val"].answered(ratings, fitted.choices.raters.scales(ratings.raters))
        policy = best_policy(fitted, fitted.belief_for(expert), val.sample(affordable_cases(model.network)))
        fitted = fitted.with_choices(default_policy=policy)
    origins = dict(model.origins)
    if "new" in parts:  # So that `evaluate` never takes them for cases that the model has not met.
        origins["update"] = Origin(digests=packed(parts["new"].digests))
    return replace(model, fitted=fitted, origins=origins)


@torch.no_grad()
def _learnt(fitted: Fitted, ratings: Ratings, parts: dict[str, Rated]) -> tuple[Expert, dict[str, float]]:
    """The group of raters, and each person's multiple of its errors."""
    assert fitted.joint
    schema, device, gaussian = fitted.network.schema, fitted.network.device, fitted.joint.gaussian
    outcomes, rows = Outcomes(schema), np.concatenate([part.rows for part in parts.values()])
    offsets = np.cumsum([0, *(len(part.cases) for part in parts.values())])
    case_of = torch.tensor(
        np.concatenate([p.case_of + start for p, start in zip(parts.values(), offsets, strict=False)])
    )
    names = [ratings.raters[row] if ratings.raters else "" for row in rows]
    spelling = {folded(name): name for name in reversed(names)}
    keys, rater_of = np.unique([folded(name) for name in names], return_inverse=True)

    said = Answers.of(ratings.slots[rows])
    prior, truth, uncertainty = map(torch.cat, zip(*(_truth(fitted, p.cases) for p in parts.values()), strict=True))
    errors = dawid_skene(outcomes, prior, outcomes.certain(said), case_of, torch.tensor(rater_of))
    at_random = Expert.simulated(outcomes, errors.rate, truth.mean(0), torch.ones(schema.slots))
    offset, gain, noise, correlation = linear_errors(said, truth[case_of], uncertainty[case_of], at_random.gain)
    slots = gaussian.slots.cpu() if gaussian else None
    correlation_ = None if slots is None else correlation[slots][:, slots]
    expert = Expert(errors.rate, errors.confusion, offset, gain, noise, correlation_).to(device)
    raters = {spelling[key]: scale for key, scale in zip(keys.tolist(), errors.scales.tolist(), strict=True) if key}
    log.info(
        "Estimated from %s ratings: %.1f%% of answers are right.", f"{len(rows):,}", 100 - 100 * errors.rate.mean()
    )
    if any(concept.kind == "continuous" for concept in schema.concepts):
        log.info("A number counts as right if it falls in the true one of %d intervals.", INTERVALS)

    if all(name in parts and len(parts[name].rows) >= _ENOUGH_RATINGS for name in ("train", "val")):
        if not schema.target.is_numeric:
            train = parts["train"].answered(ratings)
            classes = torch.tensor(train.target)
            by_class = class_answers(outcomes, Answers.of(train.answers), classes, schema.outputs, MOST_NORMAL_SLOTS)
            expert = replace(expert, by_class=by_class.to(device))
        val = parts["val"].answered(ratings, Raters(error_scales=raters).scales(ratings.raters))
        val = val.sample(2 * affordable_cases(fitted.network))
        expert = replace(expert, weights=fit_expert_weights(fitted.belief_for(expert), val).to(device))
    return expert, raters


@torch.no_grad()
def rater_reliabilities(
    fitted: Fitted, cases: EncodedCases, case_of: Rows, slots: np.ndarray, names: list[str]
) -> dict[str, float]:
    """How often each person is right, by `update`'s estimate. Each rating has its case, its slots and its rater."""
    outcomes, (raters, rater_of) = Outcomes(fitted.network.schema), np.unique(names, return_inverse=True)
    said = outcomes.certain(Answers.of(slots))
    errors = dawid_skene(outcomes, _truth(fitted, cases)[0], said, torch.tensor(case_of), torch.tensor(rater_of))
    return dict(zip(raters.tolist(), (1 - errors.scales * errors.rate.mean()).clamp_min(0).tolist(), strict=True))


def _truth(fitted: Fitted, cases: EncodedCases) -> tuple[Tensor, Tensor, Tensor]:
    """The outcomes' probabilities, and the slots' means and variances: from the labels, or else from the input."""
    parts, outcomes, numeric = [], fitted.outcomes, fitted.network.slots.numeric
    for state, labels, _ in cases.batches(fitted.belief()):
        slots, chances = state.guesses
        variances = torch.where(numeric, fitted.residual_std.square(), slots * (1 - slots)) * (1 - labels.known)
        chances = outcomes.normalised(chances.clamp_min(1e-3) * outcomes.possible(labels))
        parts.append((chances.cpu(), slots.lerp(labels.values, labels.known).cpu(), variances.cpu()))
    chances, means, variances = map(torch.cat, zip(*parts, strict=True))
    return chances, means, variances


def replayed(model: Model, cases: Cases, ratings: Ratings) -> tuple[EncodedCases, EncodedCases, int]:
    """A case per rating, with its labels and with that rating as answers; and how many cases have no rating."""
    case_rows, rows = ratings.join(cases.ids)
    rated = rated_cases(model, cases, case_rows, rows)
    if left_out := len(cases) - len(rated.cases):
        log.warning("Left out %s of %s cases that have no row of answers.", f"{left_out:,}", f"{len(cases):,}")
    return rated.cases.take(rated.case_of), rated.answered(ratings), left_out


def estimated_belief(model: Model, ratings: Ratings, evaluated: Cases, evidence: bool) -> Belief:
    """From the ratings of training and validation cases. Those of the cases under evaluation take no part."""
    fitted, parts = model.fitted, dict(by_id(model, ratings, frozenset(evaluated.ids)))
    if not parts:
        log.warning("Taking the answers as reliable: none is about a training or validation case. See --reliability.")
        return model.belief(1.0, evidence)
    if fitted.joint:
        expert, _ = _learnt(fitted, replace(ratings, raters=None), parts)
        return fitted.belief_for(expert) if evidence else fitted.plain(expert.error)
    labelled = np.concatenate([part.cases.answers[part.case_of] for part in parts.values()])
    answered = {name: part.answered(ratings) for name, part in parts.items()}
    return version1.estimated_belief(fitted, labelled, answered, evidence)
