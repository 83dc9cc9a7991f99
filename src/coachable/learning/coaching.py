"""Learning from what people have told a model: quickly from their decisions, and in full from their ratings too."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from coachable._utils.console import log
from coachable._utils.text import counted
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.belief.answers import Answers
from coachable.belief.mixture import allowed_outcomes, with_classes
from coachable.belief.outcomes import Outcomes
from coachable.learning.belief import CrossFit
from coachable.learning.figures import with_figures
from coachable.learning.linear import Design, as_columns
from coachable.learning.matching import Told, with_told
from coachable.learning.pipeline import cross_fit, fit_detector, with_belief, with_policies, with_promises
from coachable.learning.raters import learn_raters
from coachable.learning.sources import Decided, fit_sources
from coachable.learning.widening import widened, wider_schema
from coachable.model.model import Model
from coachable.model.records import Records
from coachable.schema import Concept, Schema
from coachable.tables.table import Table

_IMPLIED, _IMPLIED_WEIGHT = 0.95, 0.5
"""Ratings that make the model so sure of a class stand for a label, of this weight."""


def widen(
    model: Model, classes: Sequence[str] = (), concepts: Sequence[Concept] = (), textbook: Table | None = None
) -> Model:
    """The model, ready to learn cases of these classes and ratings of these concepts. New concepts take a fit."""
    schema = wider_schema(model.schema, classes, concepts, textbook)
    if schema == model.schema and model.fitted.joint and model.fitted.novelty:
        return model
    records, wider, fit = model.full_records, widened(model, schema), None
    wider = replace(
        wider, fitted=replace(wider.fitted, novelty=model.fitted.novelty or fit_detector(model.encoder, records))
    )
    if not (wider.fitted.joint and wider.fitted.linear):
        wider, fit = _refitted(wider)
    if model.fitted.expert and not wider.fitted.expert:
        wider = _with_raters(wider, None, had_reports=False)
    return with_promises(_with_decisions(wider), fit, model.guarantee)


def coached(model: Model, told: Told) -> Model:
    """With what the labels teach, and the inputs of cases without one. It takes a moment."""
    model = widen(model)
    model = _with_decisions(replace(model, records=with_told(model, model.full_records, told)))
    changes_home = model.fitted.sources and model.fitted.sources.corrects_home
    return with_promises(model, None, model.guarantee) if changes_home else model


def taught(model: Model, *tables: Told) -> Model:
    """With all that these tables teach: their labels, the concepts, and how the raters err."""
    model = widen(model)
    earlier = records = model.full_records
    for told in tables:
        records = with_told(model, records, told)
    untaught = replace(records, reports=records.reports.take(np.arange(0)))
    updated, independent, fit = replace(model, records=records), model.fitted, None
    if _ratings_differ(model.schema, records, earlier):
        updated, fit = _refitted(updated)
    if _ratings_differ(model.schema, earlier, untaught):
        independent = replace(independent, joint=cross_fit(model, untaught).joints[-1].to(model.network.device))
    updated = _with_raters(_with_decisions(updated), replace(independent, sources=None), bool(len(earlier.reports)))
    guarantee = model.guarantee
    if guarantee and updated.fitted.expert:  # It is now for the raters who were measured.
        guarantee = guarantee.model_copy(update={"reliability": None})
    return with_figures(with_promises(updated, fit, guarantee))


def _refitted(model: Model) -> tuple[Model, CrossFit | None]:
    model, fit = with_belief(replace(model, fitted=replace(model.fitted, sources=None)), has_joint=True)
    return with_policies(model), fit


def _ratings_differ(schema: Schema, one: Records, other: Records) -> bool:
    """Whether the belief would learn other ratings from them."""

    def ratings(records: Records) -> list[np.ndarray]:
        lent = records.rated_new_cases(schema)
        return [*(records.taught(name, schema).answers for name in ("train", "val")), lent.answers, lent.target]

    return not all(np.array_equal(*pair, equal_nan=True) for pair in zip(ratings(one), ratings(other), strict=True))


def _with_raters(model: Model, independent: Fitted | None, had_reports: bool) -> Model:
    """They are measured anew on all reports. What came from no reports stays until some can be checked."""
    records = model.full_records
    if raters := learn_raters(model.fitted, independent, records):
        log.info("Measured the raters on %s.", counted(raters.answers, "answer"))
        fitted = replace(model.fitted, expert=raters.expert).with_choices(measured=raters.measured)
        return replace(model, fitted=fitted, records=replace(records, error_scales=raters.error_scales))
    if np.isfinite(records.reports.slots).any():
        log.info("No rating has a label or a second rating to check it, so the raters' reliability is not measured.")
    if not had_reports:
        return model
    fitted = replace(model.fitted, expert=None).with_choices(measured=())
    return replace(model, fitted=fitted, records=replace(records, error_scales={}))


def _with_decisions(model: Model) -> Model:
    """With a correction for each source of new cases, and with the concepts of new classes."""
    records, fitted = model.full_records, replace(model.fitted, sources=None).with_choices(gains=None)
    cases, weights = records.decided(model.schema)
    if not model.schema.target.is_numeric:
        fitted = _with_new_classes(fitted, cases.take(np.flatnonzero(weights > 0)))
    if not len(cases):
        return replace(model, fitted=fitted)
    if not model.schema.target.is_numeric:
        cases, weights = _with_implied_labels(fitted, cases, weights)
    train, val = (records.known[name].encoded for name in ("train", "val"))
    design = Design.of(model.encoder, train.sample(1000)).reaching(cases)
    design = (
        design.with_splines(EncodedCases.joined([train.sample(len(cases)), cases]))
        if design.are_measurements
        else design
    )
    sources, gains = fit_sources(fitted, design, train, val, Decided(cases, torch.tensor(weights), records.batches))
    return replace(model, fitted=replace(fitted, sources=sources).with_choices(gains=gains))


@torch.no_grad()
def _with_implied_labels(fitted: Fitted, cases: EncodedCases, weights: np.ndarray) -> tuple[EncodedCases, np.ndarray]:
    rows = np.flatnonzero((weights == 0) & np.isfinite(cases.answers).any(1))
    if not len(rows):
        return cases, weights
    ends = [state.after_all(state.impact(said)) for state, said, _ in cases.take(rows).batches(fitted.expected())]
    found = torch.cat([end.outputs.softmax(1) * (1 - end.none_of_these.unsqueeze(1)) for end in ends]).cpu().numpy()
    target, weights = cases.target.copy(), weights.copy()
    target[rows], weights[rows] = found.argmax(1), _IMPLIED_WEIGHT * (found.max(1) >= _IMPLIED)
    return replace(cases, target=target), weights


def _with_new_classes(fitted: Fitted, labelled: EncodedCases) -> Fitted:
    """A class that training lacked takes its concepts from the answers about its cases, and from any textbook."""
    assert fitted.joint
    members, outcomes, device = fitted.joint.members, Outcomes(fitted.network.schema), fitted.network.device
    if not (members.mixture and members.has_new_classes and outcomes.concepts):
        return fitted
    is_new = ~members.is_trained.cpu()
    said = as_columns(torch.tensor(labelled.target), len(is_new)).T @ outcomes.certain(Answers.of(labelled.answers))
    counts = said.where(is_new.unsqueeze(1), fitted.counts.cpu())
    mixture = with_classes(members.mixture.to(counts.device), is_new, outcomes, counts, allowed_outcomes(outcomes))
    joint = replace(fitted.joint, members=replace(members, mixture=mixture.to(device)))
    return replace(fitted, joint=joint, counts=counts.to(device))
