"""Learning a real expert from a table of answers, to keep in a model or to use in one evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.asking.answers import Answers
from coachable.asking.belief import Belief
from coachable.asking.belief.joint.expert import Expert
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted, Raters
from coachable.asking.outcomes import INTERVALS, Outcomes
from coachable.data.cases import Cases
from coachable.data.new_cases import many_inputs
from coachable.data.ratings import Ratings
from coachable.errors import InputError
from coachable.inputs.base import Digests
from coachable.model.model import Model
from coachable.model.provenance import Origin, packed
from coachable.posthoc import version1
from coachable.posthoc.belief import MOST_NORMAL_SLOTS, fit_expert_weights
from coachable.posthoc.pipeline import affordable_cases
from coachable.posthoc.policies import best_policy
from coachable.posthoc.raters import class_answers, dawid_skene, linear_errors
from coachable.tables.load import TableSource
from coachable.tables.table import Rows

_ENOUGH_RATINGS = 50
"""Of training and of validation cases each, to learn what raters say of each class and how much that counts."""


@dataclass(frozen=True)
class Rated:
    """Some cases, with their labels as the answers, and the ratings that are about them."""

    cases: EncodedCases
    case_of: Rows  # [N] for each of those ratings
    rows: Rows  # [N] its position among all ratings
    digests: Digests

    def answered(self, ratings: Ratings, scales: np.ndarray | None = None) -> EncodedCases:
        """A case per rating, with that rating as its answers."""
        scale = None if scales is None else scales[self.rows]
        return replace(self.cases.take(self.case_of), answers=ratings.slots[self.rows], error_scale=scale)


def with_raters(model: Model, answers: TableSource, rater: str | None) -> Model:
    """With what these answers show of the people who gave them. The model must have a joint belief."""
    ratings = model.ratings(answers, rater)
    if rater and not ratings.raters:
        raise InputError(f"The table of answers has no column {rater!r} to name the raters.")
    by_content = _by_content(model, answers, ratings)
    parts = dict(_by_id(model, ratings) if by_content is None else by_content)
    if not any(np.isfinite(ratings.slots[part.rows]).any() for part in parts.values()):
        raise InputError(
            "None of the answers can be used. They must be about training or validation cases, or about new cases "
            "whose inputs the table holds. Test and calibration cases stay held out."
        )
    if left_out := len(ratings.ids) - sum(len(part.rows) for part in parts.values()):
        log.info("Left out %s ratings of test, calibration or unknown cases.", f"{left_out:,}")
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


def _splits(model: Model, names: tuple[str, ...]) -> Iterator[tuple[str, Cases]]:
    for name in names:
        try:
            if name != "calibration" or model.fitted.choices.stopping:
                yield name, model.split(name)
        except InputError as problem:
            log.warning("Going on without the %s split. %s", name, str(problem).partition(" Give")[0])


def _rated(model: Model, cases: Cases, case_rows: Rows, rows: Rows) -> Rated:
    distinct, case_of = np.unique(case_rows, return_inverse=True)
    rated = cases.take(distinct)
    return Rated(model.encode(rated), case_of, rows, rated.digests)


def _by_id(model: Model, ratings: Ratings, without: frozenset[str] = frozenset()) -> Iterator[tuple[str, Rated]]:
    for name, cases in _splits(model, ("train", "val")):
        cases = cases.take(np.flatnonzero([case_id not in without for case_id in cases.ids]))
        if len((joined := ratings.join(cases.ids))[0]):
            yield name, _rated(model, cases, *joined)


def _by_content(model: Model, answers: TableSource, ratings: Ratings) -> list[tuple[str, Rated]] | None:
    """None where the table does not hold the inputs."""
    try:
        inputs = many_inputs(answers, model.layout, None)[1]
    except InputError:
        return None
    digests, parts = inputs.digests(), []
    is_new = np.ones(len(digests), dtype=bool)
    for name, cases in _splits(model, ("test", "calibration", "val", "train")):
        position = {digest: row for row, digest in enumerate(cases.digests.tolist())}
        found = np.array([position.get(digest, -1) for digest in digests.tolist()])
        rows, is_new = np.flatnonzero(is_new & (found >= 0)), is_new & (found < 0)
        if name in ("train", "val") and len(rows):
            parts.append((name, _rated(model, cases, found[rows], rows)))
    if len(rows := np.flatnonzero(is_new)):
        _, first, case_of = np.unique(digests[rows], return_index=True, return_inverse=True)
        features = model.encoder.features(inputs.take(rows[first]))
        cases_ = EncodedCases.unlabelled([ratings.ids[row] for row in rows[first]], model.schema, features)
        parts.append(("new", Rated(cases_, case_of, rows, digests[rows[first]])))
    return parts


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
    if not len(rows):
        raise InputError(
            f"No row of the answers belongs to any of these cases. Its first id is {ratings.ids[0]!r}, "
            f"and the first case is {cases.ids[0]!r}."
        )
    rated = _rated(model, cases, case_rows, rows)
    if left_out := len(cases) - len(rated.cases):
        log.warning("Left out %s of %s cases that have no row of answers.", f"{left_out:,}", f"{len(cases):,}")
    return rated.cases.take(rated.case_of), rated.answered(ratings), left_out


def estimated_belief(model: Model, ratings: Ratings, evaluated: Cases, evidence: bool) -> Belief:
    """From the ratings of training and validation cases. Those of the cases under evaluation take no part."""
    fitted, parts = model.fitted, dict(_by_id(model, ratings, frozenset(evaluated.ids)))
    if not parts:
        log.warning("Taking the answers as reliable: none is about a training or validation case. See --reliability.")
        return model.belief(1.0, evidence)
    if fitted.joint:
        expert, _ = _learnt(fitted, replace(ratings, raters=None), parts)
        return fitted.belief_for(expert) if evidence else fitted.plain(expert.error)
    labelled = np.concatenate([part.cases.answers[part.case_of] for part in parts.values()])
    answered = {name: part.answered(ratings) for name, part in parts.items()}
    return version1.estimated_belief(fitted, labelled, answered, evidence)
