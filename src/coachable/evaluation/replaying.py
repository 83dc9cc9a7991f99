"""Evaluating with a table of real answers in place of the labels."""

from dataclasses import replace

import numpy as np

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.belief import Belief
from coachable.data.cases import Cases
from coachable.data.ratings import Ratings
from coachable.errors import InputError
from coachable.learning.matching import by_id
from coachable.learning.raters import learn_raters
from coachable.model.model import Model
from coachable.model.records import Reports


def replayed(model: Model, cases: Cases, ratings: Ratings) -> tuple[EncodedCases, EncodedCases, int]:
    """A case per rating, with its labels and with that rating as answers; and how many cases have no rating."""
    case_rows, rows = ratings.join(cases.ids)
    distinct, case_of = np.unique(case_rows, return_inverse=True)
    if left_out := len(cases) - len(distinct):
        log.warning("Left out %s of %s cases that have no row of answers.", f"{left_out:,}", f"{len(cases):,}")
    labelled = model.encode(cases.take(distinct)).take(case_of)
    return labelled, replace(labelled, answers=ratings.slots[rows]), left_out


def estimated_belief(model: Model, ratings: Ratings, evaluated: Cases, evidence: bool) -> Belief:
    """From the ratings of training and validation cases. Those of the cases under evaluation take no part."""
    try:
        records = model.full_records
    except InputError as problem:
        log.warning("The raters cannot be measured, so the default reliability holds. %s", problem)
        return model.belief(None, evidence)
    case = by_id(records, ratings)
    case[ratings.join(evaluated.ids)[1]] = -1
    reports = Reports.unlabelled(case, ratings.slots).take(case >= 0)
    # A belief that was taught by earlier ratings would check these against themselves.
    raters = learn_raters(
        model.fitted, None if len(records.reports) else model.fitted, replace(records, reports=reports)
    )
    if raters is None:
        log.warning("No answer about a training or validation case can be checked, so the default reliability holds.")
        return model.belief(None, evidence)
    return model.fitted.belief_for(raters.expert) if evidence else model.fitted.plain(raters.expert.error)
