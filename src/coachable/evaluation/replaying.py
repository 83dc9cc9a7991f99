"""Evaluating with a table of real answers in place of the labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.rollout import Oracle, Policy
from coachable.belief import Belief
from coachable.data.cases import Cases
from coachable.data.labels import with_blanks_filled
from coachable.data.ratings import Ratings
from coachable.errors import InputError
from coachable.evaluation.experiment import Trial
from coachable.learning.matching import by_id
from coachable.learning.raters import learn_raters
from coachable.model.model import Model, Reliability
from coachable.model.records import Reports
from coachable.tables.load import TableSource


def replay_trial(
    model: Model,
    cases: Cases,
    policies: Mapping[str, Policy | Oracle],
    answers: TableSource,
    reliability: Reliability | None,
    evidence: bool,
    warnings: list[str],
) -> Trial:
    """`warnings` may explain why no answer is about these cases."""
    ratings = model.ratings(answers)
    case_rows, rows = ratings.join(cases.ids)
    if not len(rows):
        firsts = f"Their first id is {ratings.ids[0]!r}, and the first case is {cases.ids[0]!r}."
        raise InputError(" ".join(["No row of the answers is about a case that is scored.", firsts, *warnings]))
    labelled, answered, left_out = replayed(model, cases, ratings)
    labelled = replace(labelled, answers=with_blanks_filled(model.schema, labelled.answers, answered.answers))
    is_known = reliability is not None or model.fitted.expert
    belief = model.belief(reliability, evidence) if is_known else _estimated_belief(model, ratings, cases, evidence)
    raters = [ratings.raters[row] if ratings.raters else "" for row in rows]
    answered = replace(answered, error_scale=model.error_scales(reliability, raters))
    return Trial(model, cases.take(case_rows), labelled, answered, belief, policies, left_out)


def replayed(model: Model, cases: Cases, ratings: Ratings) -> tuple[EncodedCases, EncodedCases, int]:
    """A case per rating, with its labels and with that rating as answers; and how many cases have no rating."""
    case_rows, rows = ratings.join(cases.ids)
    distinct, case_of = np.unique(case_rows, return_inverse=True)
    if left_out := len(cases) - len(distinct):
        log.warning("Left out %s of %s cases that have no row of answers.", f"{left_out:,}", f"{len(cases):,}")
    labelled = model.encode(cases.take(distinct)).take(case_of)
    return labelled, replace(labelled, answers=ratings.slots[rows]), left_out


def _estimated_belief(model: Model, ratings: Ratings, evaluated: Cases, evidence: bool) -> Belief:
    """With the raters' reliability estimated on training and validation cases, never on the evaluated ones."""
    try:
        records = model.full_records
    except InputError as problem:
        log.warning("The raters cannot be measured, so the default reliability holds. %s", problem)
        return model.belief(None, evidence)
    case = by_id(records, ratings)
    case[ratings.join(evaluated.ids)[1]] = -1
    reports = Reports.unlabelled(case, ratings.slots).take(case >= 0)
    # A belief that was taught by earlier ratings would check these against themselves.
    independent = None if len(records.reports) else model.fitted
    raters = learn_raters(model.fitted, independent, replace(records, reports=reports))
    if raters is None:
        log.warning("No answer about a training or validation case can be checked, so the default reliability holds.")
        return model.belief(None, evidence)
    return model.fitted.belief_for(raters.expert) if evidence else model.fitted.plain(raters.expert.error)
